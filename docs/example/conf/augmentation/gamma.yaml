_target_: gamma.RandomGamma
log_std: 0.3

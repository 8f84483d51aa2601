wandb: # the keys under the top-level `wandb` configure its run
  _target_: facelab.reporting.lightning_logger.JobWandbLogger

"""The Context-UNet DDPM: schedules, preconditioning, the network, samplers and stored generators."""

# Daly, Khemakhem and Ltifi (2025), §4 and Table 2.
defaults:
  - schedule: linear
  - preconditioning: noise
  - network: context_unet
  - _self_

network:
  features: 64
  multipliers: [1, 1, 2]
  patch: 1
  context_size: 5
epochs: 50
batch_size: 100
min_steps_per_epoch: 10
learning_rate: 0.001
muon_learning_rate: null
warmup: 0.0
decay: 1.0
ema: false
balance: 0.0
context_dropout: 0.1
warp_chance: null
size: [16, 16]
validation_fraction: 0.0
conditioning: label
finetune: false
sampling:
  use_network: true
  sampler: ddpm
  steps: 500
  guidance: 1.0
  autoguidance: 1.0

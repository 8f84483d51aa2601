# Samples recognizable faces after a few minutes on two cores.
defaults:
  - schedule: lognormal
  - preconditioning: gaussian
  - network: compact_unet
  - _self_

epochs: 50
batch_size: 16
min_steps_per_epoch: 60
learning_rate: 0.003
muon_learning_rate: 0.01
warmup: 0.05
decay: 0.6
ema: true
balance: 0.5
context_dropout: 0.05
warp_chance: 0.5
size: null # the data's
validation_fraction: 0.0
conditioning: label
finetune: false
sampling:
  use_network: true
  sampler: dpmpp
  steps: 6
  guidance: 1.0
  autoguidance: 1.7

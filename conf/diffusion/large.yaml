# For a GPU.
defaults:
  - compact
  - override network: context_unet
  - _self_

network:
  features: 96
  multipliers: [1, 2, 3, 4]
  patch: 1
  context_size: 128
epochs: 200
batch_size: 128
learning_rate: 0.001
muon_learning_rate: 0.005
sampling:
  steps: 20

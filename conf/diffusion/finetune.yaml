# The prior, trained further on the experiment's images.
defaults:
  - prior
  - _self_

finetune: true
epochs: 20
batch_size: 16
min_steps_per_epoch: 60
learning_rate: 0.001
muon_learning_rate: 0.004
balance: 0.5
sampling:
  guidance: 1.0
  autoguidance: 1.7

# @package _global_
defaults:
  - default@callbacks
  - _self_

diffusion:
  validation_fraction: 0.1
callbacks:
  early_stopping:
    _target_: lightning.pytorch.callbacks.EarlyStopping
    monitor: val/loss
    patience: 5

tensorboard:
  _target_: lightning.pytorch.loggers.TensorBoardLogger
  save_dir: . # relative to the directory of the job
  name: tensorboard
  default_hp_metric: false

ema:
  _target_: facelab.training.callbacks.EMA
  enabled: ${diffusion.ema}
sample_grid:
  _target_: facelab.reporting.sample_grid.SampleGrid
  grid_count: 5
  sampling: ${diffusion.sampling}
model_checkpoint:
  _target_: lightning.pytorch.callbacks.ModelCheckpoint
  dirpath: checkpoints # relative to the directory of the job
  filename: last
  save_on_train_epoch_end: true
  enable_version_counter: false
progress_bar:
  _target_: facelab.training.callbacks.StderrProgressBar
  label: Training the generator

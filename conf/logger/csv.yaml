csv:
  _target_: lightning.pytorch.loggers.CSVLogger
  save_dir: . # relative to the directory of the job
  name: csv

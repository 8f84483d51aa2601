# wandb sweep docs/example/wandb_sweep.yaml, then wandb agent SWEEP_ID
program: evaluate.py
method: bayes
metric:
  name: validation_accuracy # never the test accuracy
  goal: maximize
parameters:
  classifier.C:
    distribution: log_uniform_values
    min: 0.1
    max: 100
  extractor.orientations:
    values: [6, 9, 12]
command:
  - ${env}
  - ${interpreter}
  - ${program}
  - data=orl
  - tune=false
  - ${args_no_hyphens}

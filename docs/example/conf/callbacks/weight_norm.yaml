defaults:
  - default

weight_norm:
  _target_: weight_norm.WeightNorm

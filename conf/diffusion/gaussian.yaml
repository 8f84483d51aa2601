# The control for the prior: its linear Gaussian model alone, which knows the embedding too.
defaults:
  - prior
  - _self_

sampling:
  guidance: 1.0
  use_network: false

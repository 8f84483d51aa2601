# @package _global_
defaults:
  - /augmentation/diffusion@augmentation
  - override /diffusion: prior

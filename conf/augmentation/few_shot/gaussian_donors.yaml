# @package _global_
defaults:
  - /augmentation/few_shot/gaussian

augmentation:
  base: donors

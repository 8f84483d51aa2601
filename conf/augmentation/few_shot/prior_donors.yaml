# @package _global_
defaults:
  - /augmentation/few_shot/prior

augmentation:
  base: donors

# @package _global_
# Daly, Khemakhem and Ltifi (2025), Tables 3 to 8. Each job reports its untuned and its tuned scores.
defaults:
  - override /diffusion: paper
  - override /grid: paper

seed: 42
data:
  crop: fixed
  size: [50, 37]
  stratify: false
classifier:
  class_weight: null
augmentation:
  use: samples
  strength: 0.0
  amount: 0.5
  min_per_person: 0

hydra:
  sweeper:
    params:
      extractor: hog,lbp,pca
      augment: false,true

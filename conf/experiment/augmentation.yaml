# @package _global_
# Does borrowing variation from the prior's samples beat its controls? 60 jobs on LFW's 62 identities at 5 shots.
defaults:
  - override /diffusion: prior
  - override /grid: small

data:
  min_faces: 20
  shots: 5
augment: true
augmentation:
  use: borrow
recognizer: false

hydra:
  sweeper:
    params:
      seed: 0,1,2,3,4
      augmentation: none,geometric,donors,diffusion
      extractor: hog,lbp,pca

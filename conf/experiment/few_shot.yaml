# @package _global_
# The prior against all its controls, on LFW's 62 identities with 1, 2, 5 and 10 images each: 420 jobs.
defaults:
  - override /classifier: lssvm

data:
  min_faces: 20
augment: true
tune: false # one shot allows no folds, and every job gets the same classifier
recognizer: false
assess: false

hydra:
  sweeper:
    params:
      seed: 0,1,2,3,4
      data.shots: 1,2,5,10
      augmentation: none,geometric,donors,few_shot/gaussian,few_shot/prior,few_shot/gaussian_donors,few_shot/prior_donors
      extractor: hog,lbp,pca

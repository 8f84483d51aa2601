# @package _global_
# Rosebrock (2021): Eigenfaces on a directory of uncropped images. Give data.root.
defaults:
  - override /data: folder
  - override /extractor: pca
  - override /grid: paper

seed: 42
data:
  min_faces: 20
  crop: box
  size: [62, 47]
tune: false
classifier:
  C: 10.0
  gamma: 0.001
  class_weight: null

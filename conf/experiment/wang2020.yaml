# @package _global_
# Wang, Li, Xue and Wu (2020): Eigenfaces on ORL under six classifiers.
defaults:
  - override /data: orl
  - override /extractor: pca
  - override /grid: paper

seed: 7
data:
  size: [64, 64]
  test_size: 0.2
  stratify: false
extractor:
  n_components: 195
  whiten: false
cv:
  folds: 10
  stratify: false

hydra:
  sweeper:
    params:
      classifier: logistic,lda,svm,knn,bayes,adaboost

# @package _global_
# Nagendrudu et al. (2025): a CNN alone and with an SVM, with and without pretraining, on ORL.
defaults:
  - override /data: orl
  - override /extractor: cnn
  - override /grid: small

recognizer: false

hydra:
  sweeper:
    params:
      extractor.pretrain: true,false
      classifier: head,svm

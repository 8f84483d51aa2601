# @package _global_
# The network's own decision. For extractor=cnn, or resnet with epochs.
classifier:
  _target_: facelab.recognition.matchers.Head
extractor:
  output: scores

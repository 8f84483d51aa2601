defaults:
  - _self_
  - optional /adjustment@_here_: ${experiment}/svm # an experiment's keys that only the SVM has

_target_: facelab.classifiers.svm.estimator.SVM
multiclass: ovr # one-vs-rest; ovo is one-vs-one
C: 1.0
kernel: rbf
gamma: scale
degree: 3
class_weight: balanced
break_ties: true # of one-vs-one votes
grid: ${grid}

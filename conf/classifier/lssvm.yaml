# The least-squares SVM: kernel ridge regression onto one-hot targets, with a ridge of 1/C.
_target_: facelab.classifiers.lssvm.estimator.LSSVM
C: 10.0
kernel: rbf
gamma: distance
degree: 3
class_weight: balanced
device: cpu # or a torch device, such as cuda
grid: ${grid}

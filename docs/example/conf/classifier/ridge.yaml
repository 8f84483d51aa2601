_target_: sklearn.linear_model.RidgeClassifier
alpha: 1.0
class_weight: balanced
grid:
  alpha: [0.1, 1, 10]

_target_: sklearn.linear_model.LogisticRegression
alpha: 1.0
class_weight: balanced
max_iter: 300
grid:
  alpha: [10, 1, 0.1, 0.01]

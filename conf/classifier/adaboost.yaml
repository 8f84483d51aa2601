_target_: sklearn.ensemble.AdaBoostClassifier
estimator:
  _target_: sklearn.tree.DecisionTreeClassifier
  max_depth: 4
  max_features: sqrt
n_estimators: 100
learning_rate: 1.0
random_state: ${seed}
grid:
  estimator__max_depth: [4, 8]

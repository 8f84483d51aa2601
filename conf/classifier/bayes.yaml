_target_: sklearn.naive_bayes.GaussianNB
var_smoothing: 1.0e-9
grid:
  var_smoothing: [1.0e-9, 1.0e-3, 0.1, 1]

_target_: sklearn.discriminant_analysis.LinearDiscriminantAnalysis
tol: 1.0e-4
grid:
  tol: [1.0e-4, 0.3, 0.9] # dropping weak directions regularizes it

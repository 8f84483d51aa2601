_target_: sklearn.neighbors.KNeighborsClassifier
n_neighbors: 5
weights: uniform
metric: euclidean
grid:
  n_neighbors: [1, 3, 5, 9]
  weights: [distance]
  metric: [euclidean, cosine]

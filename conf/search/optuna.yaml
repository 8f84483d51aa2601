_target_: facelab.recognition.optuna_search.OptunaSearch
trials: 30
spaces: # by class; a list of choices, or a range, which is of whole numbers if both its ends are
  HOG:
    orientations: { low: 6, high: 12 }
    pixels_per_cell: { low: 4, high: 10 }
    cells_per_block: [1, 2, 3]
  LBP:
    radius: { low: 1, high: 4 }
    pixels_per_cell: { low: 6, high: 16 }
  Eigenfaces:
    n_components: { low: 20, high: 300, log: true }
    whiten: [true, false]
  SVM:
    C: { low: 0.1, high: 1000.0, log: true }
    kernel: [linear, rbf, poly]
    gamma: [distance, scale, auto]
  LSSVM:
    C: { low: 0.1, high: 1000.0, log: true }
    kernel: [linear, rbf, poly]
    gamma: [distance, scale, auto]

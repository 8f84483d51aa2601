_target_: facelab.features.Fusion
alphas: [0.03, 0.1, 0.3, 1.0]

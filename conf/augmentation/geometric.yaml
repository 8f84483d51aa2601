_target_: facelab.augmentation.geometric.Geometric

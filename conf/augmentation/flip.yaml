_target_: facelab.augmentation.geometric.Flip

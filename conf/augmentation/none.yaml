_target_: facelab.augmentation.geometric.NoAugmentation

_target_: facelab.augmentation.imported.Imported

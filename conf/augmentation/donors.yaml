_target_: facelab.augmentation.donors.Donors

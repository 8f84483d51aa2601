_target_: facelab.augmentation.diffusion.Diffusion

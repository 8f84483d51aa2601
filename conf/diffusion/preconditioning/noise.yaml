_target_: facelab.diffusion.preconditioning.Noise

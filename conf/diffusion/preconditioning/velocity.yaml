_target_: facelab.diffusion.preconditioning.Velocity

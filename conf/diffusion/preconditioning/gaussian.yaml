_target_: facelab.diffusion.gaussian.Gaussian
components: 64

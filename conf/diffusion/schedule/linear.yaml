_target_: facelab.diffusion.schedules.Linear
timesteps: 500
betas: [1.0e-4, 0.02]

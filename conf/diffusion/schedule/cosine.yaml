_target_: facelab.diffusion.schedules.Cosine
timesteps: 500

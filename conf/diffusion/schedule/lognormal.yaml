_target_: facelab.diffusion.schedules.LogNormal
mean: -1.6 # of ln σ, where pixels run from -1 to 1
deviation: 1.1
lowest: 0.02 # the first and last σ in sampling
highest: 3.0

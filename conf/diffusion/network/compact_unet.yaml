_target_: facelab.diffusion.unet.CompactUNet
features: 32
multipliers: [1, 2, 2]
patch: 2
context_size: 32

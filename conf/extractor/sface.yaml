_target_: facelab.features.SFace
mirror: true
precision: float32 # int8 is faster on a CPU; fit, verify, find and group use it, without the mirror

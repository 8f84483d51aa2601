_target_: facelab.features.Dlib
mirror: true

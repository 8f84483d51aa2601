_target_: facelab.features.ResNet
epochs: 0 # frozen; more fine-tunes it
learning_rate: 0.001
weight_decay: 0.05
seed: ${seed}

_target_: facelab.features.CNN
epochs: 20
pretrain: true
pretrain_epochs: 60
learning_rate: 0.002
dropout: 0.3
weight_decay: 0.1
seed: ${seed}

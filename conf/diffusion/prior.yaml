# Conditioned on a face embedding and pretrained on other identities, so that it samples anyone.
# As it stands, it selects the shipped weights. Changing how it is trained pretrains it anew.
defaults:
  - compact
  - override network: context_unet
  - _self_

conditioning: embedding
schedule:
  mean: -1.2
  deviation: 1.2
preconditioning:
  components: 128
network:
  multipliers: [1, 2, 4]
  context_size: 192
epochs: 30
batch_size: 32
min_steps_per_epoch: 30
balance: 0.0
context_dropout: 0.1
warp_chance: 0.0
sampling:
  steps: 8
  guidance: 1.5
  autoguidance: 1.0

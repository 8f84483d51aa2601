"""A callback: log the norm of the network's weights after each epoch."""

import torch
from lightning import Callback


class WeightNorm(Callback):
    def on_train_epoch_end(self, trainer, module):
        module.log("train/weight_norm", torch.nn.utils.get_total_norm(module.network.parameters()))

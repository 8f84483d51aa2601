"""A small residual network, pretrained on other identities and fine-tuned (after Nagendrudu et al., 2025)."""

from typing import Any, Self

import numpy as np
import torch.nn.functional as F
from torch import Tensor, nn

from facelab.data.faces import Faces
from facelab.errors import require_choice, require_count, require_number
from facelab.features.base import as_images
from facelab.features.network import NetworkEmbedder, TrainingStage, Weights
from facelab.storage.archive import Archive
from facelab.training.devices import DeviceConfig
from facelab.vision.geometry import resize_images

_INPUT_SIZE = (64, 48)
_EMBEDDING_SIZE = 256
_PRETRAINING_LEARNING_RATE = 3e-3
_PRETRAINING_SEED = 0  # whatever the split's, so that all splits share the pretraining


class CNN(NetworkEmbedder):
    """With `pretrain` and `auxiliary` faces it starts from a cached network that was trained on those."""

    min_steps_per_epoch = 12
    compares_by_cosine = True

    def __init__(
        self,
        epochs: int = 20,
        pretrain: bool = True,
        pretrain_epochs: int = 60,
        learning_rate: float = 2e-3,
        dropout: float = 0.3,
        weight_decay: float = 0.1,
        output: str = "embedding",
        seed: int = 0,
        auxiliary: Faces | None = None,
        devices: DeviceConfig | None = None,
    ) -> None:
        self.epochs = epochs
        self.pretrain = pretrain
        self.pretrain_epochs = pretrain_epochs
        self.learning_rate = learning_rate
        self.dropout = dropout
        self.weight_decay = weight_decay
        self.output = output
        self.seed = seed
        self.auxiliary = auxiliary
        self.devices = devices

    def check_params(self) -> None:
        super().check_params()
        require_choice("extractor.pretrain", self.pretrain, (True, False))
        require_count("extractor.pretrain_epochs", self.pretrain_epochs)
        require_number("extractor.dropout", self.dropout, 0, 0.95)

    @property
    def needs(self) -> frozenset[str]:
        return super().needs | {"auxiliary"} if self.pretrain else super().needs

    @property
    def regularization(self) -> tuple[float, ...]:
        return self.weight_decay, self.dropout

    def prepare_images(self, X: Any) -> np.ndarray:
        return resize_images(as_images(X), _INPUT_SIZE)

    def build_network(self) -> nn.Module:
        return nn.Sequential(
            _Standardize(),
            nn.Conv2d(1, 32, 5, stride=2, padding=2, bias=False),
            nn.BatchNorm2d(32),
            nn.ReLU(),
            _ResidualBlock(32, 32),
            _ResidualBlock(32, 64),
            _ResidualBlock(64, 64),
            _ResidualBlock(64, 128),
            _ResidualBlock(128, 128),
            nn.Flatten(),  # not pooled: on an aligned face, the position of a feature matters
            nn.Dropout(self.dropout),
            nn.Linear(128 * (_INPUT_SIZE[0] // 8) * (_INPUT_SIZE[1] // 8), _EMBEDDING_SIZE, bias=False),
            nn.BatchNorm1d(_EMBEDDING_SIZE),
        )

    def get_initial_weights(self) -> Weights | None:
        if not self.pretrain or self.auxiliary is None:
            return None
        return self._pretrain_network(self.auxiliary, _PRETRAINING_SEED).get_arrays("network")

    def fit_auxiliary(self, faces: Faces) -> Self:
        """Pretrain on `faces`, with no fine-tuning. Nothing else is random then, so this uses `seed`."""
        if not self.pretrain:
            return super().fit_auxiliary(faces)
        self.reset_state()
        self.load_state(self._pretrain_network(faces, self.seed))
        return self

    def _pretrain_network(self, faces: Faces, seed: int) -> Archive:
        stage = TrainingStage("Pretraining", self.pretrain_epochs, _PRETRAINING_LEARNING_RATE, seed)
        archive = self.train_network(stage, self.prepare_images(faces.images), faces.labels, None)
        self.seconds_["pretraining"] = archive.header["seconds"]
        return archive


class _Standardize(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return F.layer_norm(images, (1, *_INPUT_SIZE))


class _ResidualBlock(nn.Module):
    """Two convolutions and a shortcut. Doubling the channels halves the resolution."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        stride = out_channels // in_channels
        self.path = nn.Sequential(
            nn.Conv2d(in_channels, out_channels, 3, stride, padding=1, bias=False),
            nn.BatchNorm2d(out_channels),
            nn.ReLU(inplace=True),
            nn.Conv2d(out_channels, out_channels, 3, padding=1, bias=False),
            nn.BatchNorm2d(out_channels),
        )
        downsampling = nn.Sequential(nn.AvgPool2d(2), nn.Conv2d(in_channels, out_channels, 1, bias=False))
        self.shortcut = nn.Identity() if stride == 1 else downsampling

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.path(x) + self.shortcut(x))

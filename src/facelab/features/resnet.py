"""ResNet-18 with ImageNet weights (Wightman et al., 2021), frozen or fine-tuned."""

from typing import Any, ClassVar

import torch
from safetensors.numpy import load_file
from torch import Tensor, nn

from facelab.features.network import NetworkEmbedder, Weights
from facelab.storage.pretrained import RESNET
from facelab.training.devices import DeviceConfig
from facelab.vision.geometry import Box


class ResNet(NetworkEmbedder):
    """Frozen with `epochs=0`, and otherwise fine-tuned on the training identities."""

    view: ClassVar[dict[str, Any]] = {"size": RESNET.input.size, "color": True, "window": Box(0, 0, 112, 112)}

    def __init__(
        self,
        epochs: int = 0,
        learning_rate: float = 1e-3,
        weight_decay: float = 0.05,
        output: str = "embedding",
        seed: int = 0,
        devices: DeviceConfig | None = None,
    ) -> None:
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.output = output
        self.seed = seed
        self.devices = devices

    def build_network(self) -> nn.Module:
        from torchvision.models import resnet18

        network = resnet18()
        network.fc = nn.Identity()
        network.register_forward_pre_hook(_normalize_for_imagenet)
        return network

    def get_initial_weights(self) -> Weights:
        return {
            name: array for name, array in load_file(RESNET.get_path()).items() if not name.startswith("fc.")
        }


def _normalize_for_imagenet(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    """Convert a batch in [-1, 1] to the normalization that the weights were trained with."""
    mean, scale = torch.tensor([RESNET.input.mean, RESNET.input.scale]).to(inputs[0])[..., None, None]
    return ((inputs[0] + 1) * 127.5 - mean) / scale

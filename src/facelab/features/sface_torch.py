"""SFace as a torch module, for GPUs."""

from functools import cache

import numpy as np
import torch
from torch import nn

from facelab.features.sface_network import EMBEDDING_SIZE, SFaceWeights, read_weights
from facelab.storage.pretrained import SFACE

_BATCH_SIZE = 256  # the largest feature map then takes 0.8 GB


def compute_raw_embeddings(images: np.ndarray, mirror: bool, device: torch.device) -> np.ndarray:
    """Return float32 (N, 128) for uint8 RGB `images` (N, 112, 112, 3). See `SFace` for `mirror`."""
    network, outputs = _load_network(device), []
    mean, scale = torch.tensor([SFACE.input.mean, SFACE.input.scale], device=device)
    # TensorFloat-32 would make the result differ from the CPU's in the third decimal.
    with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        for start in range(0, len(images), _BATCH_SIZE):
            pixels = torch.tensor(images[start : start + _BATCH_SIZE], device=device).permute(0, 3, 1, 2)
            faces = (pixels - mean) / scale
            outputs.append((network(faces) + network(faces.flip(-1))) / 2 if mirror else network(faces))
    return torch.cat(outputs).cpu().numpy()


@cache
def _load_network(device: torch.device) -> nn.Sequential:
    return _build_network(read_weights(SFACE.get_path().read_bytes())).to(device)


def _build_network(weights: SFaceWeights) -> nn.Sequential:
    modules: list[nn.Module] = []
    tensors = []
    with torch.device("meta"):  # so that no random initialization advances the job's generator
        for layer in weights.layers:
            out_channels, group_channels, kernel_side, _ = layer.weight.shape
            in_channels = group_channels * layer.groups
            modules += [
                nn.Conv2d(
                    in_channels, out_channels, kernel_side, layer.stride, layer.padding, groups=layer.groups
                ),
                nn.PReLU(out_channels),
            ]
            tensors += [layer.weight, layer.bias, layer.slope]
        network = nn.Sequential(
            *modules, nn.Flatten(), nn.Linear(weights.head_weight.shape[1], EMBEDDING_SIZE)
        )
    tensors += [weights.head_weight, weights.head_bias]
    network.load_state_dict(
        dict(zip(network.state_dict(), map(torch.tensor, tensors), strict=True)), assign=True
    )
    return network.eval()

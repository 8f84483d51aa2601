"""Seeded initialization, and conversion of weights to and from NumPy arrays."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn


def build_with_seed[Network: nn.Module](seed: int, build: Callable[[], Network]) -> Network:
    """Return `build()` under `seed`, and leave the caller's random state unchanged."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return build()


def export_weights(network: nn.Module) -> dict[str, np.ndarray]:
    """Return a copy of the state dict as contiguous arrays."""
    return {
        name: value.detach().cpu().contiguous().numpy().copy() for name, value in network.state_dict().items()
    }


def load_weights[Network: nn.Module](network: Network, weights: dict[str, np.ndarray]) -> Network:
    """Load the output of `export_weights` into `network`, and return it."""
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    return network

"""How a noisy image becomes the network's input, and its output a clean image (Karras et al., 2022, §5)."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np
from torch import Tensor, nn

from facelab.diffusion.conditioning import Context

type Shape = tuple[int, int, int]  # channels, height, width


class Preconditioned(NamedTuple):
    """The denoised image is `skip + scale · network(inputs)`."""

    inputs: Tensor
    skip: Tensor
    scale: Tensor


class Preconditioning(nn.Module):
    """`forward(noisy, sigma, context)` maps images (N, C, H, W) and σ (N, 1, 1, 1) to a `Preconditioned`.

    `people` is the number of identity labels, or 0 for a prior.
    """

    n_inputs: ClassVar[int] = 1  # images that are concatenated along the channels of `inputs`

    def __init__(self, shape: Shape, people: int) -> None:
        super().__init__()

    def fit(self, images: np.ndarray, labels: np.ndarray) -> None:
        """Fit what needs no gradient to uint8 `images` (N, H, W) or (N, H, W, 3), with `labels` (N,)."""

    def start(self, noise: Callable[[], Tensor], sigma: float, context: Context) -> Tensor:
        """Return the noisy images (N, C, H, W) at level `sigma` from which sampling starts."""
        return (1 + sigma**2) ** 0.5 * noise()


class Noise(Preconditioning):
    """The network predicts the noise (Ho et al., 2020)."""

    def forward(self, noisy: Tensor, sigma: Tensor, context: Context) -> Preconditioned:
        return Preconditioned(noisy * (1 + sigma**2).rsqrt(), noisy, -sigma)


class Velocity(Preconditioning):
    """The network predicts the velocity (Salimans and Ho, 2022, appendix D)."""

    def forward(self, noisy: Tensor, sigma: Tensor, context: Context) -> Preconditioned:
        signal = (1 + sigma**2).rsqrt()
        return Preconditioned(noisy * signal, noisy * signal**2, -sigma * signal)

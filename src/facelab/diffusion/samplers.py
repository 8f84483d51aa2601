"""Samplers, named by their values of `diffusion.sampling.sampler`. All have one signature:

denoise: Maps noisy images and their σ to an estimate of the clean images.
x: Noisy images at `sigmas[0]`, shape (N, C, H, W).
sigmas: Decreasing noise levels, the last of which is 0.
noise: Returns fresh standard normal noise of the shape of `x`.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import log, sqrt

from torch import Tensor

type Denoise = Callable[[Tensor, float], Tensor]
type Noise = Callable[[], Tensor]


def ddpm(denoise: Denoise, x: Tensor, sigmas: Sequence[float], noise: Noise) -> Tensor:
    """Sample ancestrally (Ho et al., 2020, algorithm 2)."""
    for sigma, next_sigma in pairwise(sigmas):
        variance_ratio = (next_sigma / sigma) ** 2
        x = denoise(x, sigma).lerp(x, variance_ratio) + next_sigma * sqrt(1 - variance_ratio) * noise()
    return x


def ddim(denoise: Denoise, x: Tensor, sigmas: Sequence[float], noise: Noise) -> Tensor:
    """Sample deterministically, to first order (Song et al., 2021, equation 12)."""
    for sigma, next_sigma in pairwise(sigmas):
        x = denoise(x, sigma).lerp(x, next_sigma / sigma)
    return x


def dpmpp(denoise: Denoise, x: Tensor, sigmas: Sequence[float], noise: Noise) -> Tensor:
    """Sample deterministically, to second order: DPM-Solver++(2M) (Lu et al., 2022, algorithm 2)."""
    previous_clean, previous_sigma = None, 0.0
    for sigma, next_sigma in pairwise(sigmas):
        clean = estimate = denoise(x, sigma)
        if previous_clean is not None and next_sigma:
            step_ratio = log(sigma / next_sigma) / log(previous_sigma / sigma)
            estimate = clean + step_ratio / 2 * (clean - previous_clean)
        x, previous_clean, previous_sigma = estimate.lerp(x, next_sigma / sigma), clean, sigma
    return x

"""The noise levels of training and sampling. A noisy image is always image + σ · noise."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import inf

import numpy as np
import torch
from torch import Tensor, nn

from facelab.errors import require, require_count, require_number

_RHO = 7
_MAX_ERF = 0.9998  # truncates the normal distribution at 3.7 standard deviations


class Schedule(nn.Module, ABC):
    """The interface that a user's schedule implements."""

    @abstractmethod
    def training_sigmas(self, quantiles: Tensor) -> Tensor:
        """Map `quantiles` (N,), uniform in [0, 1), to noise levels (N,)."""

    @abstractmethod
    def sampling_sigmas(self, steps: int, start: float = inf) -> list[float]:
        """Return `steps` decreasing levels, none above `start`, followed by 0."""

    @abstractmethod
    def time(self, sigma: Tensor) -> Tensor:
        """Map `sigma` (N,) to the network's time input (N,): about 0 for a clean image and 1 for noise."""


class LogNormal(Schedule):
    """Karras et al. (2022): ln σ is normal in training, and σ^(1/7) evenly spaced in sampling."""

    def __init__(self, mean: float, deviation: float, lowest: float, highest: float) -> None:
        super().__init__()
        require_number("diffusion.schedule.mean", mean, -10, 10)
        require_number("diffusion.schedule.deviation", deviation, 0.01, 5)
        require_number("diffusion.schedule.lowest", lowest, 1e-4)
        require_number("diffusion.schedule.highest", highest, 2 * lowest)
        self.mean, self.deviation, self.lowest, self.highest = mean, deviation, lowest, highest

    def training_sigmas(self, quantiles: Tensor) -> Tensor:
        normal = 2**0.5 * torch.erfinv((2 * quantiles - 1).clamp(-_MAX_ERF, _MAX_ERF))
        return (self.mean + self.deviation * normal).exp()

    def sampling_sigmas(self, steps: int, start: float = inf) -> list[float]:
        if start <= self.lowest:
            return [start, 0.0]
        roots = np.linspace(min(start, self.highest) ** (1 / _RHO), self.lowest ** (1 / _RHO), steps)
        return [*(roots**_RHO).tolist(), 0.0]

    def time(self, sigma: Tensor) -> Tensor:
        return (sigma.log() + 5) / 9


class _Discrete(Schedule):
    """A DDPM's timesteps. `alpha_bars` is the fraction of the image's variance that remains at each."""

    sigmas: Tensor

    def __init__(self, alpha_bars: np.ndarray) -> None:
        super().__init__()
        self.levels = np.sqrt(1 / alpha_bars - 1)
        self.register_buffer("sigmas", torch.tensor(self.levels, dtype=torch.float32), persistent=False)

    def training_sigmas(self, quantiles: Tensor) -> Tensor:
        return self.sigmas[(quantiles * len(self.sigmas)).long().clamp(max=len(self.sigmas) - 1)]

    def sampling_sigmas(self, steps: int, start: float = inf) -> list[float]:
        level_count = max(1, int((self.levels <= start).sum()))
        timesteps = (
            np.linspace(level_count, 0, min(steps, level_count), endpoint=False).round().astype(int) - 1
        )
        return [*self.levels[timesteps].tolist(), 0.0]

    def time(self, sigma: Tensor) -> Tensor:
        return (self.sigmas < sigma[:, None]).float().mean(dim=1)


class Linear(_Discrete):
    """Ho et al. (2020), §4."""

    def __init__(self, timesteps: int, betas: Sequence[float]) -> None:
        require_count("diffusion.schedule.timesteps", timesteps, minimum=2)
        require(
            isinstance(betas, list | tuple) and len(betas) == 2,
            "diffusion.schedule.betas must be [first,last]",
        )
        for beta in betas:
            require_number("each of diffusion.schedule.betas", beta, 1e-8, 0.999)
        super().__init__(np.cumprod(1 - np.linspace(betas[0], betas[1], timesteps)))


class Cosine(_Discrete):
    """Nichol and Dhariwal (2021), equation 17."""

    def __init__(self, timesteps: int) -> None:
        require_count("diffusion.schedule.timesteps", timesteps, minimum=2)
        curve = np.cos((np.linspace(0, 1, timesteps + 1) + 0.008) / 1.008 * np.pi / 2) ** 2
        super().__init__(np.cumprod(np.maximum(curve[1:] / curve[:-1], 0.001)))

"""Preconditioning by the exact denoiser of a Gaussian model, so that the network learns only the rest."""

from collections.abc import Callable
from math import prod

import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor

from facelab.data.tensors import convert_to_tensor
from facelab.diffusion.conditioning import Context
from facelab.diffusion.preconditioning import Preconditioned, Preconditioning, Shape
from facelab.errors import require_count
from facelab.training.transforms import sample_warp_params, warp_batch

_MAX_FIT_VALUES = 2**24  # pixels from which the covariance is estimated
_WARPS_PER_IMAGE = 4
_SVD_OVERSAMPLING = 16


class Gaussian(Preconditioning):
    """Model a face as its identity's mean, plus principal components, plus independent DCT coefficients.

    The network receives this model's estimate of the clean image, the noise that it implies, and the mean.
    The network's output corrects the estimate, in units of the estimate's expected error.
    """

    n_inputs = 3
    means: Tensor  # (people + 1, C, H, W); the last is over all identities
    components: Tensor  # (components, C·H·W)
    variances: Tensor  # (components,)
    spectrum: Tensor  # (C, H, W): the variance of each DCT coefficient of the remainder
    pixel_std: Tensor
    dct_y: Tensor
    dct_x: Tensor

    def __init__(self, shape: Shape, people: int, components: int) -> None:
        super().__init__(shape, people)
        require_count("diffusion.preconditioning.components", components)
        self.register_buffer("means", torch.zeros(people + 1, *shape))
        self.register_buffer("components", torch.zeros(components, prod(shape)))
        self.register_buffer("variances", torch.zeros(components))
        self.register_buffer("spectrum", torch.ones(shape))
        self.register_buffer("pixel_std", torch.ones(()))
        for name, side_length in (("dct_y", shape[1]), ("dct_x", shape[2])):
            basis = torch.tensor(dct(np.eye(side_length), axis=0, norm="ortho"), dtype=torch.float32)
            self.register_buffer(name, basis, persistent=False)

    def fit(self, images: np.ndarray, labels: np.ndarray) -> None:
        identity_count = len(self.means) - 1
        selections = [*(labels == label for label in range(identity_count)), slice(None)]
        means = convert_to_tensor(
            np.stack([images[rows].mean(axis=0, dtype=np.float32) for rows in selections])
        )
        self.means.copy_((means + means.flip(3)) / 2)

        # Flipped and warped copies let a few images span more of the variation.
        indices = np.tile(np.arange(len(images)), _WARPS_PER_IMAGE)
        indices = indices[torch.randperm(len(indices)).numpy()[: _MAX_FIT_VALUES // images[0].size]]
        params = sample_warp_params(len(indices), self.means.device, probability=0.5)
        faces = warp_batch(convert_to_tensor(images[indices]), params)
        self.pixel_std.copy_(faces.std().clamp(min=0.01))
        self.fit_covariance(faces - self.means[labels[indices] if identity_count else [-1]])

    def fit_covariance(self, residuals: Tensor) -> None:
        """Estimate the components and the spectrum from `residuals` (N, C, H, W) around the means."""
        flat = residuals.flatten(1)
        rank = max(1, min(len(self.components), len(flat) // _WARPS_PER_IMAGE, flat.shape[1] // 2))
        _, singular_values, directions = torch.svd_lowrank(
            flat, min(rank + _SVD_OVERSAMPLING, *flat.shape), niter=3
        )
        self.components[:rank] = directions.T[:rank]
        self.variances[:rank] = singular_values[:rank] ** 2 / len(flat)
        remainder = flat - flat @ self.components.T @ self.components
        self.spectrum.copy_(self._apply_dct(remainder.reshape(residuals.shape)).square().mean(dim=0) + 1e-5)

    def forward(self, noisy: Tensor, sigma: Tensor, context: Context) -> Preconditioned:
        mean, noise_variance = self._get_mean(context), sigma**2
        residuals = (noisy - mean).flatten(1)
        coordinates = residuals @ self.components.T
        coefficients = self._apply_dct((residuals - coordinates @ self.components).reshape(noisy.shape))
        # The Wiener filter shrinks each coefficient by λ / (λ + σ²).
        component_gains = self.variances / (self.variances + noise_variance.view(-1, 1))
        spectrum_gains = self.spectrum / (self.spectrum + noise_variance)
        estimate = mean + ((coordinates * component_gains) @ self.components).view(noisy.shape)
        estimate += self.dct_y.T @ (coefficients * spectrum_gains) @ self.dct_x
        mean_gain = (component_gains.sum(dim=1) + spectrum_gains.sum(dim=(1, 2, 3))) / residuals.shape[1]
        inputs = torch.cat(
            [estimate / self.pixel_std, (noisy - estimate) / sigma, mean / self.pixel_std], dim=1
        )
        return Preconditioned(inputs, estimate, sigma * mean_gain.sqrt().view(-1, 1, 1, 1))

    def start(self, noise: Callable[[], Tensor], sigma: float, context: Context) -> Tensor:
        """Return a noisy sample of the Gaussian model, which is accurate enough above `sigma`."""
        white_noise = noise()
        coordinates = (
            white_noise.flatten(1) @ self.components.T * ((self.variances + sigma**2).sqrt() - sigma)
        )
        return (
            self._get_mean(context)
            + sigma * white_noise
            + (coordinates @ self.components).view(white_noise.shape)
        )

    def _get_mean(self, context: Context) -> Tensor:
        overall_index = len(self.means) - 1
        if context.embeddings is not None:
            return self.means[overall_index].lerp(context.references, context.given.view(-1, 1, 1, 1))
        return self.means[
            torch.where(context.given > 0, context.labels, overall_index).clamp(max=overall_index)
        ]

    def _apply_dct(self, images: Tensor) -> Tensor:
        return self.dct_y @ images @ self.dct_x.T

"""A schedule, a preconditioning and a network, combined into a function from noisy to clean images."""

from copy import deepcopy
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from facelab.diffusion.conditioning import Context
from facelab.diffusion.config import GeneratorConfig, SamplingConfig, instantiate_component
from facelab.diffusion.gaussian import Gaussian
from facelab.diffusion.identity_encoder import CONDITION_SIZE, IdentityEncoder
from facelab.diffusion.preconditioning import Preconditioned, Preconditioning, Shape
from facelab.diffusion.schedules import Schedule
from facelab.training.precision import disable_autocast


class Denoiser(nn.Module):
    """Everything that sampling needs.

    Attributes:
        guide: A copy of `network` from early in its training, which autoguidance steers away from.
        encoder: Present if the model is conditioned on face embeddings.
    """

    def __init__(
        self,
        schedule: Schedule,
        preconditioning: Preconditioning,
        network: nn.Module,
        shape: Shape,
        encoder: IdentityEncoder | None = None,
    ) -> None:
        super().__init__()
        self.schedule, self.preconditioning, self.shape, self.encoder = (
            schedule,
            preconditioning,
            shape,
            encoder,
        )
        self.network, self.guide = network, deepcopy(network)

    @classmethod
    def from_config(cls, config: GeneratorConfig, shape: Shape, identity_count: int) -> Self:
        """Build an untrained denoiser for images of `shape` (C, H, W)."""
        encoder = IdentityEncoder(shape) if config.conditioning == "embedding" else None
        sizes = {"shape": shape, "people": identity_count if config.conditioning == "label" else 0}
        preconditioning = instantiate_component(config, "preconditioning", **sizes)
        sizes |= {"n_inputs": preconditioning.n_inputs} | (
            {"embedding_size": CONDITION_SIZE} if encoder else {}
        )
        network = instantiate_component(config, "network", **sizes)
        return cls(instantiate_component(config, "schedule"), preconditioning, network, shape, encoder)

    def fit_statistics(self, images: np.ndarray, labels: np.ndarray, embeddings: np.ndarray | None) -> None:
        """Fit the parts that need no gradient to uint8 `images`, with labels (N,) and embeddings (N, D)."""
        self.preconditioning.fit(images, labels)
        if self.encoder and embeddings is not None:
            residuals = self.encoder.fit(images, labels, embeddings)
            if isinstance(self.preconditioning, Gaussian):
                self.preconditioning.fit_covariance(residuals)

    def compute_loss(self, network: nn.Module, clean_images: Tensor, context: Context) -> Tensor:
        """Return the scalar denoising MSE of `network` on `clean_images` (N, C, H, W)."""
        count, device = len(clean_images), clean_images.device
        # Stratified noise levels reduce the variance of a small batch's gradient.
        quantiles = (torch.arange(count, device=device) + torch.rand(1, device=device)) / count
        sigma = self.schedule.training_sigmas(quantiles)
        noisy = clean_images + sigma.view(-1, 1, 1, 1) * torch.randn_like(clean_images)
        inputs, skip, scale = self._precondition_inputs(noisy, sigma, context)
        return F.mse_loss(network(inputs, self.schedule.time(sigma), context), (clean_images - skip) / scale)

    def forward(
        self, noisy: Tensor, noise_level: float, context: Context, sampling: SamplingConfig
    ) -> Tensor:
        """Return the guided estimate of the clean images behind `noisy` (N, C, H, W)."""
        sigma = noisy.new_full((len(noisy),), noise_level)
        time = self.schedule.time(sigma)

        def estimate_clean(network: nn.Module, preconditioned: Preconditioned, context: Context) -> Tensor:
            inputs, skip, scale = preconditioned
            return skip + scale * network(inputs, time, context) if sampling.use_network else skip

        preconditioned = self._precondition_inputs(noisy, sigma, context)
        unguided = clean = estimate_clean(self.network, preconditioned, context)
        if sampling.autoguidance != 1:  # Karras et al. (2024)
            clean = clean + (sampling.autoguidance - 1) * (
                unguided - estimate_clean(self.guide, preconditioned, context)
            )
        if sampling.guidance != 1:  # Ho and Salimans (2022)
            context = context._replace(given=torch.zeros_like(context.given))
            unconditional = estimate_clean(
                self.network, self._precondition_inputs(noisy, sigma, context), context
            )
            clean = clean + (sampling.guidance - 1) * (unguided - unconditional)
        return clean

    def _precondition_inputs(self, noisy: Tensor, sigma: Tensor, context: Context) -> Preconditioned:
        with disable_autocast(noisy.device):  # the lowest noise levels are finer than bfloat16
            return self.preconditioning(noisy, sigma.view(-1, 1, 1, 1), context)

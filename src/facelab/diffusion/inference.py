"""Sampling images from a trained denoiser."""

from collections.abc import Callable, Sequence
from math import inf, prod

import numpy as np
import torch
from torch import Tensor

from facelab.components import import_object
from facelab.console import track_progress
from facelab.data.tensors import convert_to_pixels, convert_to_tensor
from facelab.diffusion import samplers
from facelab.diffusion.conditioning import Context
from facelab.diffusion.config import SAMPLERS, SamplingConfig
from facelab.diffusion.denoiser import Denoiser
from facelab.diffusion.identity_encoder import assemble_condition
from facelab.diffusion.request import SampleRequest
from facelab.training.devices import DeviceAllocation
from facelab.training.precision import disable_autocast
from facelab.training.transforms import WARP_PARAM_COUNT

_CPU_BATCH_PIXELS = 32 * 64 * 48  # small enough to stay in the CPU's cache
_GPU_BATCH_PIXELS = 1024 * 64 * 48
_SAMPLING_STREAM = 3  # separates this use of the seed from the others
_CODE_NOISE_LEVEL = 0.35  # what the network is told of the uncertainty in a requested identity


def sample_images(
    denoiser: Denoiser, config: SamplingConfig, allocation: DeviceAllocation, request: SampleRequest
) -> np.ndarray:
    """Return the requested images as uint8, shape (N, H, W) or (N, H, W, 3).

    Each sample has its own random stream, so it does not depend on how many others are requested.
    """
    device, count = allocation.device, len(request.labels)
    denoiser.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    batch_pixels = _CPU_BATCH_PIXELS if device.type == "cpu" else _GPU_BATCH_PIXELS
    batch_size, batches = max(1, batch_pixels // prod(denoiser.shape[1:])), []
    with allocation.inference_mode(), track_progress(None, "Sampling", total=count, unit=" images") as bar:
        for start in range(0, count, batch_size):
            rows = slice(start, start + batch_size)
            batch = request.select_rows(rows)
            noise = _create_noise_source(
                request.seed,
                range(request.first_index, request.first_index + count)[rows],
                denoiser.shape,
                device,
            )
            context, images = (
                _create_context(denoiser, batch, device),
                _convert_images(batch, denoiser, device),
            )
            batches.append(
                convert_to_pixels(sample_batch(denoiser, config, context, noise, images, batch.redraw_sigma))
            )
            bar.update(len(batch.labels))
    return np.concatenate(batches)


def sample_batch(
    denoiser: Denoiser,
    config: SamplingConfig,
    context: Context,
    noise: Callable[[], Tensor],
    images: Tensor,
    redraw_sigma: float | None = None,
) -> Tensor:
    """Return samples (N, C, H, W), from noise or, with `redraw_sigma`, from noised `images`."""
    sigmas = denoiser.schedule.sampling_sigmas(config.steps, redraw_sigma or inf)
    with disable_autocast(images.device):
        if redraw_sigma:  # Meng et al. (2022)
            x = images + sigmas[0] * noise()
        else:
            x = denoiser.preconditioning.start(noise, sigmas[0], context)

    def denoise(noisy: Tensor, sigma: float) -> Tensor:
        return denoiser(noisy, sigma, context, config).clamp(-1, 1)

    sampler = (
        getattr(samplers, config.sampler) if config.sampler in SAMPLERS else import_object(config.sampler)
    )
    return sampler(denoise, x, sigmas, noise)


def _convert_images(request: SampleRequest, denoiser: Denoiser, device: torch.device) -> Tensor:
    if request.images is None:
        return torch.zeros(len(request.labels), *denoiser.shape, device=device)
    return convert_to_tensor(request.images).to(device)


def _create_context(denoiser: Denoiser, request: SampleRequest, device: torch.device) -> Context:
    labels, ones = torch.tensor(request.labels, device=device), torch.ones(len(request.labels), device=device)
    warps = torch.zeros(len(labels), WARP_PARAM_COUNT, device=device)
    if denoiser.encoder is None:
        return Context(labels, _convert_images(request, denoiser, device), warps, ones)
    with disable_autocast(device):
        codes = denoiser.encoder.encode_embeddings(torch.tensor(request.embeddings, device=device))
        expected_images = denoiser.encoder.predict_images(codes)
    if request.mean_images is not None:
        weights = torch.tensor(request.mean_weights, device=device).view(-1, 1, 1, 1)
        expected_images = expected_images.lerp(convert_to_tensor(request.mean_images).to(device), weights)
    return Context(labels, expected_images, warps, ones, assemble_condition(codes, _CODE_NOISE_LEVEL * ones))


def _create_noise_source(
    seed: int, indices: Sequence[int], shape: Sequence[int], device: torch.device
) -> Callable[[], Tensor]:
    """Return a function that gives each of the samples `indices` its next standard normal image."""
    rngs = [np.random.default_rng([seed, _SAMPLING_STREAM, index]) for index in indices]
    return lambda: torch.from_numpy(np.stack([rng.standard_normal(shape, np.float32) for rng in rngs])).to(
        device
    )

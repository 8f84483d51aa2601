import numpy as np
import pytest
import torch
from diffusers import (
    DDIMScheduler,
    DDPMScheduler,
    DPMSolverMultistepScheduler,
    EDMDPMSolverMultistepScheduler,
)
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from facelab.data.tensors import convert_to_tensor
from facelab.diffusion import samplers
from facelab.diffusion.conditioning import Context
from facelab.diffusion.gaussian import Gaussian
from facelab.diffusion.preconditioning import Noise, Velocity
from facelab.diffusion.schedules import Cosine, Linear, LogNormal
from facelab.diffusion.unet import CompactUNet, ContextUNet
from facelab.training.optimizer import MuonAdamW
from facelab.vision.geometry import resize_images


def create_context(images, labels=0):
    count = len(images)
    return Context(torch.as_tensor(labels).expand(count), images, torch.zeros(count, 5), torch.ones(count))


def test_schedules_match_diffusers():
    for schedule, name in ((Linear(500, (1e-4, 0.02)), "linear"), (Cosine(500), "squaredcos_cap_v2")):
        expected = DDPMScheduler(500, beta_schedule=name).alphas_cumprod
        np.testing.assert_allclose(1 / (1 + schedule.sigmas**2), expected, atol=1e-6)
        np.testing.assert_allclose(schedule.time(schedule.sigmas), np.arange(500) / 500, atol=1e-6)
    karras, schedule = EDMDPMSolverMultistepScheduler(0.02, 30), LogNormal(-1, 1.5, 0.02, 30)
    karras.set_timesteps(12)
    np.testing.assert_allclose(schedule.sampling_sigmas(12), karras.sigmas, rtol=1e-5)
    quantiles = torch.linspace(0.01, 0.99, 9)
    np.testing.assert_allclose(
        schedule.training_sigmas(quantiles).log(), norm(-1, 1.5).ppf(quantiles), atol=1e-4
    )


@given(st.integers(1, 600), st.floats(0.011, 500), st.sampled_from([Cosine(500), LogNormal(-1, 1, 0.02, 3)]))
def test_sampling_sigmas_decrease_from_start_to_zero(steps, start, schedule):
    sigmas = schedule.sampling_sigmas(steps, start)
    assert sigmas[0] <= start * 1.0001 and sigmas[-1] == 0 and (np.diff(sigmas) < 0).all()


@pytest.mark.filterwarnings("ignore::DeprecationWarning:diffusers")
@pytest.mark.parametrize(
    ("name", "cls", "steps"),
    [("ddpm", DDPMScheduler, 500), ("ddim", DDIMScheduler, 10), ("dpmpp", DPMSolverMultistepScheduler, 20)],
)
def test_samplers_match_diffusers(name, cls, steps):
    schedule = Linear(500, (1e-4, 0.02))

    def estimate_clean_image(x, time):
        return torch.tanh(x * (1 + time))

    def denoise(x, sigma):
        return estimate_clean_image(x / (1 + sigma**2) ** 0.5, schedule.time(torch.tensor([sigma])))

    def sample_noise():
        return torch.randn(2, 1, 4, 4)

    torch.manual_seed(0)
    sigmas = schedule.sampling_sigmas(steps)
    samples = getattr(samplers, name)(
        denoise, Noise((1, 4, 4), 1).start(sample_noise, sigmas[0], None), sigmas, sample_noise
    )
    scheduler = cls(500, prediction_type="sample", timestep_spacing="trailing")
    scheduler.set_timesteps(steps)
    torch.manual_seed(0)
    x = sample_noise()
    for timestep in scheduler.timesteps:
        x = scheduler.step(estimate_clean_image(x, timestep / 500), timestep, x).prev_sample
    np.testing.assert_allclose(samples, x, atol=2e-3)


def test_noise_and_velocity_targets_match_diffusers():
    (clean, noise), timestep = torch.randn(2, 1, 1, 4, 4), torch.tensor([300])
    scheduler, sigma = DDPMScheduler(500), Linear(500, (1e-4, 0.02)).sigmas[timestep].view(1, 1, 1, 1)
    for cls, target in ((Noise, noise), (Velocity, scheduler.get_velocity(clean, noise, timestep))):
        inputs, skip, scale = cls((1, 4, 4), 1)(clean + sigma * noise, sigma, None)
        np.testing.assert_allclose(inputs, scheduler.add_noise(clean, noise, timestep), atol=1e-4)
        np.testing.assert_allclose((clean - skip) / scale, target, atol=1e-4)


@pytest.mark.parametrize("level", [0.05, 0.3, 2.0])
def test_gaussian_denoiser_is_near_optimal_linear_and_predicts_its_error(orl, level):
    torch.manual_seed(0)
    images = resize_images(orl.images, (8, 8))
    gaussian = Gaussian((1, 8, 8), 0, components=32)
    gaussian.fit(images, orl.labels)
    clean, sigma = convert_to_tensor(images), torch.full((400, 1, 1, 1), level)
    noisy = clean + sigma * torch.randn_like(clean)
    _, estimate, scale = gaussian(noisy, sigma, create_context(clean))
    flat = clean.flatten(1)
    covariance, mean = torch.cov(flat.T), flat.mean(dim=0)
    best = mean + (noisy.flatten(1) - mean) @ torch.linalg.solve(
        covariance + level**2 * torch.eye(64), covariance
    )
    error = (estimate - clean).square().mean().sqrt()
    assert error < 1.12 * (best - flat).square().mean().sqrt()
    assert error.item() == pytest.approx(scale.mean().item(), rel=0.12)


@pytest.mark.parametrize("network_class", [ContextUNet, CompactUNet])
@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([0, 7]), st.sampled_from([1, 3]))
def test_unet_accepts_any_shape_and_is_deterministic(network_class, height, width, identity_count, channels):
    network, x = (
        network_class((channels, height, width), identity_count, features=8),
        torch.randn(2, channels, height, width),
    )
    torch.nn.init.normal_(network.conv_out.weight)
    inputs = (x, torch.rand(2), create_context(x, 6))
    assert network(*inputs).shape == x.shape
    assert torch.equal(network(*inputs), network(*inputs))


def test_optimizer_matches_torch_muon_and_adamw():
    torch.manual_seed(0)
    kernels, matrices = ([torch.zeros(shape) for _ in range(2)] for shape in ((8, 4, 3, 3), (8, 36)))
    bias, reference_bias = torch.ones(5), torch.ones(5)
    optimizers = (
        MuonAdamW([bias], 0.01, weight_decay=0.1, kernels=kernels, muon_lr=0.1),
        torch.optim.Muon(matrices, 0.1, weight_decay=0),
        torch.optim.AdamW([reference_bias], 0.01, weight_decay=0.1),
    )
    for _ in range(4):
        bias.grad = reference_bias.grad = torch.randn(5)
        for kernel, matrix in zip(kernels, matrices, strict=True):
            kernel.grad = torch.randn_like(kernel)
            matrix.grad = kernel.grad.flatten(1).clone()
        for optimizer in optimizers:
            optimizer.step()
    assert matrices[0].abs().max() > 0.1 and (bias != 1).all()
    np.testing.assert_allclose(torch.stack(kernels).flatten(2), torch.stack(matrices), atol=0.01)
    np.testing.assert_allclose(bias, reference_bias, atol=1e-6)

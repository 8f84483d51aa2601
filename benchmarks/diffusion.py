"""Training and sampling on LFW's 7 people, beside diffusers. Both sides use a GPU where there is one.

With BENCHMARK_ON_ORL set, the faces are the bundled ones.
"""

import os
import time
from types import SimpleNamespace

import numpy as np

from benchmarks.harness import Row, measure_time
from facelab.augmentation.identity_filter import IdentityFilter
from facelab.classifiers.svm.estimator import SVM
from facelab.data.dataset import Dataset
from facelab.data.sources.bundled import ORL
from facelab.data.sources.lfw import LFW
from facelab.diffusion.config import GeneratorConfig, SamplingConfig
from facelab.diffusion.request import SampleRequest
from facelab.diffusion.training import GeneratorTraining
from facelab.features import HOG, LBP, Eigenfaces

CONFIG, SAMPLING = GeneratorConfig(), SamplingConfig()
SAMPLE_COUNT = 700
PEER_TIME_FACTOR = 5  # the peer is stopped after this multiple of facelab's time


def _load_split():
    return Dataset(ORL() if os.environ.get("BENCHMARK_ON_ORL") else LFW()).split()


def _list_labels():
    return np.arange(SAMPLE_COUNT) % len(_load_split().train.classes)


def _compute_synthetic_accuracy(images, labels):
    """The mean test accuracy of HOG, LBP and PCA, trained on these faces alone."""
    train, test = _load_split()
    scores = []
    for embedder in (HOG(), LBP(), Eigenfaces()):
        svm = SVM(C=10).fit(embedder.fit_transform(images), train.classes[labels])
        scores.append(svm.score(embedder.transform(test.images), test.people))
    return float(np.mean(scores))


def _get_device():
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def _get_generator():
    return GeneratorTraining(CONFIG, _load_split().train, 0).get_generator(SAMPLING)


def _time_facelab_training():
    generator, labels = _get_generator(), _list_labels()
    return generator.seconds, _compute_synthetic_accuracy(generator.sample(SampleRequest(labels)), labels)


def _create_peer():
    """A class-conditional U-Net of facelab's widths, and the schedule that suits small images."""
    import torch
    from diffusers import DDPMScheduler, UNet2DModel

    torch.manual_seed(0)
    network = UNet2DModel(
        in_channels=4,  # 2×2 patches, as in facelab
        out_channels=4,
        block_out_channels=(32, 64, 128),
        down_block_types=("DownBlock2D",) * 3,
        up_block_types=("UpBlock2D",) * 3,
        layers_per_block=1,
        norm_num_groups=8,
        num_class_embeds=len(_load_split().train.classes),
    )
    scheduler = DDPMScheduler(beta_schedule="squaredcos_cap_v2", prediction_type="v_prediction")
    return network.to(_get_device()), scheduler


def _sample_peer(network, scheduler, labels, steps):
    import torch
    from diffusers import DPMSolverMultistepScheduler

    from facelab.data.tensors import convert_to_pixels

    sampler, batches = DPMSolverMultistepScheduler.from_config(scheduler.config), []
    for batch in torch.tensor(labels, device=network.device).split(32):
        sampler.set_timesteps(steps)
        x = torch.randn(len(batch), 4, 32, 24, device=network.device)
        with torch.no_grad():
            for timestep in sampler.timesteps:
                x = sampler.step(network(x, timestep, batch).sample, timestep, x).prev_sample
        batches.append(convert_to_pixels(torch.pixel_shuffle(x, 2)))
    return np.concatenate(batches)


def _time_diffusers_training():
    import torch

    from facelab.data.tensors import convert_to_tensor

    train, budget, (network, scheduler) = (
        _load_split().train,
        PEER_TIME_FACTOR * _get_generator().seconds,
        _create_peer(),
    )
    images, labels = (
        convert_to_tensor(train.images).to(network.device),
        torch.tensor(train.labels, device=network.device),
    )
    weights = 1 / labels.bincount()[labels].sqrt()
    adam, start = torch.optim.AdamW(network.parameters()), time.perf_counter()
    while (progress := (time.perf_counter() - start) / budget) < 1:
        adam.param_groups[0]["lr"] = 1e-3 * min(progress / 0.02, (1 - progress) / 0.6, 1)
        indices = torch.multinomial(weights, 16)
        clean = torch.pixel_unshuffle(images[indices].flip(3) if indices[0] % 2 else images[indices], 2)
        noise, timesteps = torch.randn_like(clean), torch.randint(1000, (16,), device=network.device)
        output = network(scheduler.add_noise(clean, noise, timesteps), timesteps, labels[indices]).sample
        adam.zero_grad()
        torch.nn.functional.mse_loss(output, scheduler.get_velocity(clean, noise, timesteps)).backward()
        adam.step()
    requested_labels = _list_labels()
    return budget, _compute_synthetic_accuracy(
        _sample_peer(network, scheduler, requested_labels, 20), requested_labels
    )


def _compare_accuracy(facelab_value, peer_value):
    return (
        facelab_value >= peer_value,
        f"synthetic only gives {facelab_value:.1%}, and the peer's, when it was stopped, {peer_value:.1%}",
    )


def _time_facelab_loop():
    generator = _get_generator()
    return generator.seconds, np.mean(generator.losses[-5:])


def _time_plain_loop():
    """facelab's network, loss, optimizers and batches, stepped one kernel at a time in float32."""
    from facelab.diffusion.lightning_module import DDPM
    from facelab.training import cuda_graph

    cuda_graph._WARMUP_CALLS, device = float("inf"), _get_device()
    datamodule = GeneratorTraining(CONFIG, _load_split().train, 0).create_datamodule()
    start, losses, ddpm = time.perf_counter(), [], DDPM()
    ddpm.initialize_model(datamodule.train_set)
    datamodule.trainer = SimpleNamespace(
        strategy=SimpleNamespace(root_device=device), world_size=1, global_rank=0
    )
    loader = datamodule.train_dataloader()
    ddpm.to(device).trainer = SimpleNamespace(
        estimated_stepping_batches=CONFIG.epochs * len(loader), precision="32-true"
    )
    scheduler = ddpm.configure_optimizers()["lr_scheduler"]["scheduler"]
    for epoch in range(CONFIG.epochs):
        loader.sampler.set_epoch(epoch)
        for batch in loader:
            loss = ddpm.compute_loss(batch)
            loss.backward()
            scheduler.optimizer.step()
            scheduler.optimizer.zero_grad()
            scheduler.step()
            losses.append(loss.item())
    return time.perf_counter() - start, np.mean(losses[-5 * len(loader) :])


def _compare_losses(facelab_value, peer_value):
    return abs(
        facelab_value / peer_value - 1
    ) < 0.03, f"the last five epochs' loss is {facelab_value:.3f} against {peer_value:.3f}"


def _time_sampling(sample_faces):
    generator, train = _get_generator(), _load_split().train
    labels = np.resize(train.labels, 256)
    generator.sample(SampleRequest(labels[:1]))  # imports and first-call costs
    seconds, images = measure_time(lambda: sample_faces(generator, labels))
    return seconds, IdentityFilter(train).check_identities(images, train.classes[labels]).mean()


def _time_facelab_sampling():
    return _time_sampling(lambda generator, labels: generator.sample(SampleRequest(labels)))


def _time_diffusers_sampling():
    """facelab's denoiser and guidance under diffusers' solver, in float32, with its usual 18 steps."""
    import torch
    from diffusers import EDMDPMSolverMultistepScheduler

    from facelab.data.tensors import convert_to_pixels
    from facelab.diffusion.conditioning import Context

    device = _get_device()

    @torch.no_grad()
    def sample_batch(denoiser, labels):
        scheduler, ones = (
            EDMDPMSolverMultistepScheduler(sigma_min=0.02),
            torch.ones(len(labels), device=device),
        )
        scheduler.set_timesteps(18)
        x = scheduler.init_noise_sigma * torch.randn(len(labels), *denoiser.shape, device=device)
        context = Context(labels, x, torch.zeros(len(labels), 5, device=device), ones)
        for timestep, sigma in zip(scheduler.timesteps, scheduler.sigmas.tolist(), strict=False):
            clean = denoiser(x, sigma, context, SAMPLING).clamp(-1, 1)
            skip, scale = (scheduler.precondition_outputs(*unit, sigma) for unit in ((1, 0), (0, 1)))
            x = scheduler.step((clean - skip * x) / scale, timestep, x).prev_sample
        return convert_to_pixels(x)

    def sample_faces(generator, labels):
        torch.manual_seed(0)
        denoiser = generator.build_denoiser().to(device)
        return np.concatenate(
            [sample_batch(denoiser, part) for part in torch.tensor(labels, device=device).split(32)]
        )

    return _time_sampling(sample_faces)


def _compare_identity_rates(facelab_value, peer_value):
    return (
        facelab_value >= peer_value - 0.05,
        f"the right identity in {facelab_value:.0%} against {peer_value:.0%}",
    )  # 0.05 is sampling noise


ROWS = {
    "training": Row(
        _time_facelab_training, {"a diffusers loop": _time_diffusers_training}, _compare_accuracy
    ),
    "loop": Row(_time_facelab_loop, {"a float32 loop": _time_plain_loop}, _compare_losses),
    "sampling": Row(
        _time_facelab_sampling, {"diffusers' solver": _time_diffusers_sampling}, _compare_identity_rates
    ),
}

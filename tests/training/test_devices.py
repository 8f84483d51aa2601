"""Checks of GPU code that need no GPU."""

import os
import subprocess
import sys
from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import ROOT, create_tiny_config

from facelab import FacelabError, parallel
from facelab.data.datamodule import Batch, ImageSet
from facelab.diffusion.conditioning import Context
from facelab.diffusion.config import SAMPLERS, SamplingConfig
from facelab.diffusion.identity_encoder import CONDITION_SIZE
from facelab.diffusion.inference import sample_batch
from facelab.diffusion.lightning_module import DDPM
from facelab.training import devices
from facelab.training.optimizer import MuonAdamW
from facelab.workflows.sweep import launchers

LINEAR = {"_target_": "facelab.diffusion.schedules.Linear", "timesteps": 20, "betas": [0.001, 0.2]}


@pytest.mark.parametrize(
    "changes", [{}, {"schedule": LINEAR, "conditioning": "embedding"}], ids=["default", "prior"]
)
def test_training_step_and_samplers_stay_on_device(orl_subset, changes):
    """The meta device has no values, so reading one, which would stall a GPU, fails. So does a CPU tensor."""
    ddpm, embeddings = (
        DDPM(**asdict(create_tiny_config(**changes))),
        np.random.default_rng(0).random((60, 128), np.float32),
    )
    ddpm.initialize_model(ImageSet(orl_subset.images[:, :16, :16], orl_subset.labels, embeddings))
    ddpm.to("meta")
    images, labels = torch.zeros(4, 1, 16, 16, device="meta"), torch.zeros(4, dtype=torch.long, device="meta")
    ddpm.compute_loss(Batch(images, labels, torch.zeros(4, 128, device="meta"))).backward()
    kernel = ddpm.network.middle_block.out_conv.weight
    MuonAdamW(
        [torch.zeros(1, device="meta")], 1, kernels=[kernel], muon_lr=0.01, muon_dtype=torch.bfloat16
    ).step()
    assert all(weight.grad.is_meta for weight in ddpm.network.parameters())
    codes = torch.zeros(4, CONDITION_SIZE, device="meta") if changes else None
    context = Context(labels, images, torch.zeros(4, 5, device="meta"), labels.float(), codes)
    for sampler, redraw_sigma in zip(SAMPLERS, (None, 0.5, None), strict=True):
        config = SamplingConfig(sampler, 2, 2.0, 2.0)
        samples = sample_batch(ddpm.denoiser, config, context, images.clone, images, redraw_sigma)
        assert samples.is_meta and samples.shape == images.shape


def test_gpu_without_kernels_is_skipped_or_rejected(monkeypatch, capsys):
    def raise_no_kernel_error(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nCompile with TORCH_USE_CUDA_DSA")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", raise_no_kernel_error)
    monkeypatch.setattr(devices, "_get_cuda_error", devices._get_cuda_error.__wrapped__)
    for _ in range(2):
        with devices.DeviceConfig().acquire() as allocation:
            assert allocation.device.type != "cuda"
    assert len(capsys.readouterr().err.splitlines()) == 1
    with (
        pytest.raises(FacelabError, match=r"no kernel image is available\)$"),
        devices.DeviceConfig("cuda").acquire(),
    ):
        pass


@pytest.mark.processes
def test_long_run_trains_without_compiler(tmp_path):
    program = """
from helpers import ORL, Crop, train_tiny_generator
from facelab.training import base_module
base_module._MIN_IMAGES_TO_COMPILE["cpu"] = 1
print(len(train_tiny_generator(ORL().load(Crop())[:20]).losses))
"""
    directories = {name: str(tmp_path) for name in ("FACELAB_CACHE", "TORCHINDUCTOR_CACHE_DIR")}
    environment = os.environ | directories | {"CXX": str(tmp_path / "none")}
    process = subprocess.run(
        [sys.executable, "-c", program], cwd=ROOT / "tests", env=environment, capture_output=True, text=True
    )
    assert process.stdout == "2\n" and "without torch.compile" in process.stderr, process.stderr


@pytest.mark.parametrize(
    ("gigabytes", "jobs", "workers"), [(100, 50, 16), (100, 3, 3), (9, 50, 4), (1, 50, 1)]
)
def test_worker_count_is_bounded_by_cores_memory_and_jobs(monkeypatch, tmp_path, gigabytes, jobs, workers):
    monkeypatch.setattr(launchers.joblib, "cpu_count", lambda: 16)
    monkeypatch.setattr(
        parallel.psutil, "virtual_memory", lambda: SimpleNamespace(available=gigabytes * 2**30)
    )
    monkeypatch.setattr(parallel, "_CGROUP_MEMORY_LIMIT_PATH", tmp_path / "none")
    assert launchers.get_worker_count(jobs) == workers

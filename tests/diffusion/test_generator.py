from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import ROOT, create_tiny_config, load_orl_images, train_tiny_generator
from lightning.pytorch.callbacks import LambdaCallback

from facelab import FacelabError
from facelab.diffusion.config import SamplingConfig
from facelab.diffusion.generator import Generator
from facelab.diffusion.request import SampleRequest
from facelab.diffusion.training import GeneratorTraining
from facelab.diffusion.unet import ContextUNet
from facelab.storage.fingerprint import compute_fingerprint
from facelab.training.devices import DeviceConfig
from facelab.vision.geometry import resize_images

FLOAT32_CPU = DeviceConfig("cpu", precision="32-true")


@pytest.fixture(scope="module")
def trained_generator(orl):
    faces = orl[np.isin(orl.people, ["s1", "s6", "s14"])]
    return train_tiny_generator(
        faces, epochs=9, min_steps_per_epoch=24, batch_size=16, warp_chance=None
    ), faces


def compute_distances(generator, faces, request):
    samples = generator.sample(request, FLOAT32_CPU).astype(float)
    return np.abs(samples[:, None] - resize_images(faces.images, generator.crop.size)).mean(axis=(2, 3))


def test_guidance_changes_samples_and_keeps_identity(trained_generator):
    (generator, faces), labels, distances = trained_generator, np.arange(30) % 3, []
    for guidance in ({}, {"guidance": 2}, {"autoguidance": 2}):
        distances.append(
            compute_distances(
                replace(generator, sampling=SamplingConfig(**{"autoguidance": 1} | guidance)),
                faces,
                SampleRequest(labels),
            )
        )
        assert (faces.labels[distances[-1].argmin(axis=1)] == labels).mean() >= 0.9
    assert min(np.abs(other - distances[0]).mean() for other in distances[1:]) > 0.1


def test_network_improves_on_gaussian_model(trained_generator):
    generator, faces = trained_generator
    zeroed_weights = {
        name: 0 * array if "conv_out" in name or "input_gate" in name else array
        for name, array in generator.weights.items()
    }
    with_network, without_network = (
        compute_distances(generator, faces, SampleRequest(np.arange(60) % 3)).min(axis=1).mean()
        for generator in (generator, replace(generator, weights=zeroed_weights))
    )
    assert with_network < 0.93 * without_network and generator.losses[-1] < generator.losses[0]


def test_redraw_error_grows_with_noise(trained_generator):
    generator, faces = trained_generator
    errors = [
        compute_distances(generator, faces, SampleRequest(faces.labels, 0, faces.images, noise))
        .diagonal()
        .mean()
        for noise in (0.03, 0.3, 3)
    ]
    assert errors[0] < 5 and errors == sorted(errors)


def test_sample_is_independent_of_sample_count(trained_generator):
    single, batch = (
        trained_generator[0].sample(SampleRequest(np.zeros(n, int)), FLOAT32_CPU) for n in (1, 9)
    )
    assert np.abs(single[0] - batch[0].astype(int)).max() <= 1 < np.abs(batch[0] - batch[1].astype(int)).max()


def test_cache_key_depends_on_config_data_and_seed(orl_subset):
    choices = [
        (create_tiny_config(), orl_subset, 0),
        (create_tiny_config(epochs=3), orl_subset, 0),
        (create_tiny_config(), orl_subset[1:], 0),
        (create_tiny_config(), orl_subset, 1),
    ]
    assert len({GeneratorTraining(*choice).entry.key for choice in choices}) == 4


def test_resumed_training_matches_uninterrupted_weights(orl_subset, empty_cache):
    uninterrupted, epochs = train_tiny_generator(orl_subset, epochs=4), []
    GeneratorTraining(create_tiny_config(epochs=4), orl_subset, 0).entry.path.unlink()

    def interrupt_once(trainer, _):
        epochs.append(trainer.current_epoch + 1)
        if len(epochs) == 3:
            raise RuntimeError("interrupted")

    callbacks = [LambdaCallback(on_train_epoch_end=interrupt_once)]
    with pytest.raises(RuntimeError, match="interrupted"):
        train_tiny_generator(orl_subset, callbacks=callbacks, epochs=4)
    resumed = train_tiny_generator(orl_subset, callbacks=callbacks, epochs=4)
    assert epochs == [1, 2, 3, 3, 4]
    assert compute_fingerprint(resumed.weights, resumed.losses) == compute_fingerprint(
        uninterrupted.weights, uninterrupted.losses
    )


def test_nan_loss_stops_training(orl_subset, empty_cache):
    with pytest.raises(FacelabError, match="NaN"):
        train_tiny_generator(orl_subset, learning_rate=1e20)
    assert not list(empty_cache.glob("generator/*/entry.npz"))


def test_load_rejects_untrusted_component(trained_generator, tmp_path):
    config = replace(trained_generator[0].config, schedule={"_target_": "builtins.print"})
    replace(trained_generator[0], config=config).save(tmp_path / "generator")
    with pytest.raises(FacelabError, match=r"needs builtins\.print"):
        Generator.load(tmp_path / "generator")
    assert Generator.load(tmp_path / "generator", trusted=["builtins.print"]).config == config


@pytest.mark.parametrize("name", ["version_1", "version_1_prior"])
def test_format_1_generator_reproduces_its_samples(name, monkeypatch):
    def create_format_1_rng(seed, default_rng=np.random.default_rng):
        rng = default_rng(seed)
        rng.random(5, np.float32)  # it sampled a warp before the noise
        return rng

    monkeypatch.setattr(np.random, "default_rng", create_format_1_rng)
    generator = Generator.load(ROOT / f"tests/fixtures/{name}.ckpt")
    samples = generator.sample(SampleRequest(np.arange(3), 5, load_orl_images()[:3, 0]), FLOAT32_CPU)
    assert np.abs(samples - np.load(ROOT / "tests/fixtures/version_1_drawn.npz")[name].astype(int)).max() <= 1


class WithBatchNorm(ContextUNet):
    def __init__(self, **arguments):
        super().__init__(**arguments)
        self.middle_block.in_layers[0] = torch.nn.BatchNorm2d(16)
        self.middle_block.out_conv.requires_grad_(False)


def test_user_network_keeps_batch_norm_statistics_and_frozen_layers(orl_subset):
    network = create_tiny_config().network | {"_target_": f"{__name__}.WithBatchNorm"}
    weights = train_tiny_generator(orl_subset, network=network).weights
    assert weights["network.middle_block.in_layers.0.running_mean"].any()
    assert not weights["network.middle_block.out_conv.weight"].any()

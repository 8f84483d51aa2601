"""`make test-gpu`. These fail, and do not skip, where there is no GPU."""

from dataclasses import replace

import numpy as np
import pytest
from lightning.pytorch.callbacks import LambdaCallback

from facelab.augmentation.identity_filter import IdentityFilter
from facelab.classifiers.lssvm.estimator import LSSVM
from facelab.data.dataset import Dataset
from facelab.data.sources import ORL
from facelab.diffusion.config import GeneratorConfig, SamplingConfig
from facelab.diffusion.request import SampleRequest
from facelab.diffusion.training import GeneratorTraining
from facelab.features import CNN, HOG, SFace
from facelab.recognition.matchers import Gallery
from facelab.training import base_module, cuda_graph
from facelab.training.config import TrainerConfig
from facelab.training.devices import DeviceConfig

pytestmark = pytest.mark.gpu

GPU = DeviceConfig("cuda")


@pytest.fixture(scope="module")
def split():
    return Dataset(ORL()).split()


@pytest.fixture(scope="module")
def generator(split):
    return GeneratorTraining(GeneratorConfig(), split.train, 0, TrainerConfig(GPU)).get_generator(
        SamplingConfig()
    )


@pytest.fixture
def train_five_epochs(split, tmp_path, monkeypatch):
    """Return a function that trains a generator for 5 epochs, with `cache_name` as its FACELAB_CACHE."""

    def train_generator(cache_name, callbacks=(), devices=GPU, **options):
        monkeypatch.setenv("FACELAB_CACHE", str(tmp_path / cache_name))
        trainer = TrainerConfig(devices, options, create_callbacks=lambda: list(callbacks))
        config = GeneratorConfig(epochs=5, validation_fraction=0.1)
        return GeneratorTraining(config, split.train, 1, trainer).get_generator(SamplingConfig())

    return train_generator


def test_generator_samples_the_requested_identities(generator, split):
    labels = np.arange(400) % 40
    samples = generator.sample(SampleRequest(labels), GPU)
    assert IdentityFilter(split.train).check_identities(samples, split.train.classes[labels]).mean() >= 0.9


def test_samples_match_the_cpu(generator):
    request = SampleRequest(np.arange(8))
    gpu, cpu = (
        generator.sample(request, DeviceConfig(name, precision="32-true")) for name in ("cuda", "cpu")
    )
    assert np.abs(gpu.astype(int) - cpu).mean() < 1


def test_resumed_training_matches_uninterrupted_weights(train_five_epochs, capsys):
    def interrupt_third_epoch(trainer, _):
        if trainer.current_epoch == 2:
            raise RuntimeError("interrupted")

    with pytest.raises(RuntimeError, match="interrupted"):
        train_five_epochs("interrupted", [LambdaCallback(on_train_epoch_end=interrupt_third_epoch)])
    resumed = train_five_epochs("interrupted")
    assert "resuming after epoch 2" in capsys.readouterr().err and 0 < resumed.losses[-1] < resumed.losses[0]
    np.testing.assert_equal(resumed.weights, train_five_epochs("uninterrupted").weights)


def test_cuda_graph_changes_no_weight(train_five_epochs, split, monkeypatch):
    def train_both_networks(cache_name):
        generator = train_five_epochs(cache_name, gradient_clip_val=0.1)
        cnn = CNN(epochs=3, pretrain=False, devices=GPU).fit(split.train.images, split.train.people)
        return generator.weights, cnn.weights_

    replayed = train_both_networks("replayed")
    monkeypatch.setattr(cuda_graph, "_WARMUP_CALLS", 10**9)
    np.testing.assert_equal(replayed, train_both_networks("eager"))


def test_float16_and_compiled_runs_reach_the_same_loss(train_five_epochs, monkeypatch, capsys):
    expected = pytest.approx(train_five_epochs("plain").validation_loss, rel=0.03)
    assert (
        train_five_epochs("float16", devices=replace(GPU, precision="16-mixed")).validation_loss == expected
    )
    monkeypatch.setitem(base_module._MIN_IMAGES_TO_COMPILE, "cuda", 1)
    assert train_five_epochs("compiled").validation_loss == expected
    assert "without torch.compile" not in capsys.readouterr().err


def test_cnn_learns_and_its_embeddings_match_the_cpu(split):
    (train, test), cnn = split, CNN(pretrain=False, devices=GPU)
    gallery = Gallery().fit(cnn.fit_transform(train.images, train.people), train.people)
    embeddings = cnn.transform(test.images)
    assert gallery.score(embeddings, test.people) >= 0.95
    cpu_embeddings = cnn.set_params(devices=DeviceConfig("cpu")).transform(test.images)
    assert (embeddings * cpu_embeddings).sum(axis=1).min() > 0.99


def test_sface_on_gpu_equals_cpu(split):
    faces = np.repeat(split.train.images[..., None], 3, axis=3)
    np.testing.assert_allclose(SFace(devices=GPU).transform(faces), SFace().transform(faces), atol=1e-4)


def test_lssvm_on_gpu_equals_cpu(split):
    train_features, test_features = (HOG().transform(faces.images) for faces in split)
    gpu, cpu = (
        LSSVM(C=10, device=device).fit(train_features, split.train.people).decision_function(test_features)
        for device in ("cuda", "cpu")
    )
    np.testing.assert_allclose(gpu, cpu, atol=1e-3)

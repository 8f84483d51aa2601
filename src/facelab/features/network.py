"""The base class of embedders that facelab trains or fine-tunes with torch."""

import time
from functools import cached_property
from math import ceil
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch import nn

from facelab.data.tensors import convert_to_tensor
from facelab.errors import FacelabError, require, require_choice, require_count, require_number
from facelab.features.base import Embedder, as_images, normalize_rows
from facelab.storage.archive import Archive, add_prefix
from facelab.storage.cache import CacheEntry
from facelab.training.config import TrainerConfig
from facelab.training.devices import DeviceConfig
from facelab.training.weights import build_with_seed, export_weights, load_weights

type Weights = dict[str, np.ndarray]
BATCH_SIZE = 32
_MAX_CHUNK_SIZE = 16_384  # images whose embeddings are held at once while the class centers are computed


class TrainingStage(NamedTuple):
    """What distinguishes a network's pretraining from its fine-tuning."""

    label: str  # of its progress bar
    epochs: int
    learning_rate: float
    seed: int


class NetworkEmbedder(Embedder):
    """Fine-tuned once for a split. With `output="scores"`, its features are a cosine for each identity."""

    fitted_in_folds = False
    stored_attributes = ("weights_", "centers_")
    min_steps_per_epoch: ClassVar[int] = 1
    epochs: int
    learning_rate: float
    weight_decay: float
    output: str
    seed: int
    devices: DeviceConfig | None

    def build_network(self) -> nn.Module:
        """Return an untrained network from images (N, C, H, W) in [-1, 1] to embeddings (N, D)."""
        raise NotImplementedError

    def get_initial_weights(self) -> Weights | None:
        """Return the weights that fine-tuning starts from, or None to start from scratch."""
        raise NotImplementedError

    def prepare_images(self, X: Any) -> np.ndarray:
        """Return `X` as the uint8 images that the network takes."""
        return as_images(X, color=self.view.get("color", False))

    def check_params(self) -> None:
        require_count("extractor.epochs", self.epochs, minimum=0)
        require_number("extractor.learning_rate", self.learning_rate, 1e-9)
        require_number("extractor.weight_decay", self.weight_decay, 0)
        require_choice("extractor.output", self.output, ("embedding", "scores"))
        require(
            self.epochs or self.output == "embedding", "a network has scores only if extractor.epochs > 0"
        )

    @property
    def needs(self) -> frozenset[str]:
        return frozenset({"devices"})

    @property
    def regularization(self) -> tuple[float, ...]:
        """The hyperparameters that every training stage of this network depends on."""
        return (self.weight_decay,)

    @property
    def learns(self) -> bool:
        return self.epochs > 0

    def reset_state(self) -> None:
        """Check the parameters, and forget any earlier fit."""
        self.check_params()
        self.__dict__.pop("_network", None)
        self.seconds_: dict[str, float] = {}  # as measured when each stage ran, even if it is cached

    def load_state(self, archive: Archive) -> None:
        """Take the weights and class centers from a result of `train_network`."""
        self.weights_, self.centers_ = archive.get_arrays("network"), archive.arrays["centers"]

    def fit(self, X: Any, y: Any = None) -> Self:
        self.reset_state()
        initial_weights = self.get_initial_weights()
        if self.epochs == 0:
            if initial_weights is None:
                raise FacelabError("a network without pretraining needs extractor.epochs of 1 or more")
            self.weights_, self.centers_ = initial_weights, np.zeros(0, np.float32)
            return self
        require(y is not None, "fine-tuning needs the identities, y")
        stage = TrainingStage("Fine-tuning", self.epochs, self.learning_rate, self.seed)
        archive = self.train_network(
            stage, self.prepare_images(X), np.unique(y, return_inverse=True)[1], initial_weights
        )
        self.load_state(archive)
        self.seconds_["fine_tuning"] = archive.header["seconds"]
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        embeddings = self._embed_images(self._network, self.prepare_images(X))
        return embeddings @ normalize_rows(self.centers_).T if self.output == "scores" else embeddings

    def get_training_seconds(self) -> dict[str, float]:
        return self.seconds_

    def train_network(
        self, stage: TrainingStage, images: np.ndarray, labels: np.ndarray, initial_weights: Weights | None
    ) -> Archive:
        """Train with the CosFace loss on uint8 `images` and `labels` (N,), or read the result from the cache.

        The archive has the arrays `network/…` and `centers`, and `seconds` in its header.
        """
        inputs = (self.regularization, stage, images, labels, initial_weights)
        entry = CacheEntry.from_inputs("network", type(self).__module__, type(self).__name__, *inputs)

        def run_training() -> Archive:
            from facelab.data.datamodule import FacesDataModule, ImageSet
            from facelab.training.callbacks import StderrProgressBar
            from facelab.training.cosface import CosFaceModule
            from facelab.training.trainer import fit_module

            start_time, network = time.perf_counter(), build_with_seed(stage.seed, self.build_network)
            centers = self._compute_initial_centers(
                load_weights(network, initial_weights) if initial_weights else network, images, labels
            )
            module = CosFaceModule(
                network.train(), torch.tensor(centers), stage.learning_rate, self.weight_decay
            )
            datamodule = FacesDataModule(
                ImageSet(images, labels),
                batch_size=BATCH_SIZE,
                seed=stage.seed,
                min_steps_per_epoch=self.min_steps_per_epoch,
            )
            trainer = TrainerConfig(
                self.devices or DeviceConfig(), create_callbacks=lambda: [StderrProgressBar(stage.label)]
            )
            fit_module(module, datamodule, trainer, stage.epochs, entry.resume_path)
            arrays = add_prefix("network", export_weights(network)) | {
                "centers": module.centers.numpy(force=True)
            }
            return Archive(
                {"seconds": time.perf_counter() - start_time, "losses": module.epoch_losses}, arrays
            )

        return entry.get_or_build(run_training)

    def _compute_initial_centers(
        self, network: nn.Module, images: np.ndarray, labels: np.ndarray
    ) -> np.ndarray:
        """Return unit class centers (K, D), each in the direction of its identity's initial embeddings."""
        centers, chunk_count = None, ceil(len(images) / _MAX_CHUNK_SIZE)
        for image_chunk, label_chunk in zip(
            np.array_split(images, chunk_count), np.array_split(labels, chunk_count), strict=True
        ):
            embeddings = self._embed_images(network, image_chunk)
            if centers is None:
                centers = np.zeros((labels.max() + 1, embeddings.shape[1]), np.float32)
            np.add.at(centers, label_chunk, embeddings - embeddings.mean(axis=0))
        assert centers is not None
        return normalize_rows(centers)

    @cached_property
    def _network(self) -> nn.Module:
        return load_weights(build_with_seed(0, self.build_network), self.weights_)

    def _embed_images(self, network: nn.Module, images: np.ndarray) -> np.ndarray:
        """Return the normalized sum (N, D) of the embeddings of each image and its flip."""
        outputs = []
        with (self.devices or DeviceConfig()).acquire() as allocation, allocation.inference_mode():
            network.eval().to(allocation.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
            for start in range(0, max(1, len(images)), BATCH_SIZE):
                batch = convert_to_tensor(images[start : start + BATCH_SIZE]).to(allocation.device)
                outputs.append((network(batch).float() + network(batch.flip(3)).float()).cpu().numpy())
        return normalize_rows(np.concatenate(outputs))

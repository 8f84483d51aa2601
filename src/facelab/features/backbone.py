"""Loading and running a model directory with transformers, which also wraps timm's models."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from facelab.console import format_list, track_progress
from facelab.errors import FacelabError, format_error, require
from facelab.storage.model_directory import ModelDirectory
from facelab.training.devices import DeviceConfig
from facelab.vision.geometry import resize_images

_BATCH_SIZE = 32
_PROBE_SIZE = (224, 224)
_MAX_REASON_LENGTH = 200
# Other libraries' normalization statistics count batches, which inference never reads.
_UNUSED_WEIGHT_SUFFIX = "num_batches_tracked"
_lock = threading.Lock()  # a scanner embeds from several threads, and torch already uses every core


class Backbone:
    """A network, with the input size and normalization of its own image processor."""

    def __init__(self, directory: ModelDirectory) -> None:
        from transformers import AutoImageProcessor, AutoModel

        options: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
        model, loading_info = AutoModel.from_pretrained(
            directory.path, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **options
        )
        missing = sorted(
            key for key in loading_info["missing_keys"] if not key.endswith(_UNUSED_WEIGHT_SUFFIX)
        )
        # transformers fills missing weights with random ones. A classifier's checkpoint has no pooler.
        self._has_pooler = not missing
        require(
            all(key.startswith("pooler.") for key in missing), f"its files lack {format_list(missing, 3)}"
        )
        self._network = model.eval()
        # A processor also crops, which would cut the face, so only its effect on plain images is kept.
        processor = AutoImageProcessor.from_pretrained(directory.path, **options)
        plain_images = [Image.new("RGB", _PROBE_SIZE, color) for color in ("black", "white")]
        black, white = processor(plain_images, return_tensors="pt")["pixel_values"]
        self._size = (black.shape[-2], black.shape[-1])
        self._offset, self._scale = black[:, :1, :1], (white - black)[:, :1, :1] / 255
        probe = torch.linspace(-1, 1, black.numel()).reshape(1, *black.shape)
        with torch.no_grad():
            first, second = self._pool_features(probe), self._pool_features(probe)
        require(torch.allclose(first, second, atol=1e-4), "its features are random, as with masked patches")
        self._feature_count = first.shape[1]

    def embed_images(self, images: np.ndarray, mirror: bool, devices: DeviceConfig) -> np.ndarray:
        """Return float32 features (N, D) of uint8 RGB `images` (N, H, W, 3), of any size."""
        features = np.empty((len(images), self._feature_count), np.float32)
        with _lock, devices.acquire() as allocation, allocation.inference_mode():
            device = allocation.device
            self._network.to(device)
            for start in track_progress(
                range(0, len(images), _BATCH_SIZE), "Embedding faces", unit=" batches"
            ):
                pixels = torch.tensor(resize_images(images[start : start + _BATCH_SIZE], self._size))
                batch = pixels.to(device).permute(0, 3, 1, 2) * self._scale.to(device) + self._offset.to(
                    device
                )
                outputs = self._pool_features(batch)
                if mirror:
                    outputs = (outputs + self._pool_features(batch.flip(3))) / 2
                features[start : start + _BATCH_SIZE] = outputs.cpu().numpy()
        return features

    def _pool_features(self, batch: Tensor) -> Tensor:
        """Return (N, D): the pooled output, else the class token, else the mean over positions."""
        outputs: Any = getattr(self._network, "get_image_features", self._network)(pixel_values=batch)
        if self._has_pooler and (pooled := getattr(outputs, "pooler_output", None)) is not None:
            return pooled.flatten(1).float()
        states = outputs.last_hidden_state.float()
        if states.ndim == 4:
            return states.mean(dim=(2, 3))
        has_class_token = hasattr(getattr(self._network, "embeddings", None), "cls_token")
        return states[:, 0] if has_class_token else states.mean(dim=1)


def load_backbone(directory: ModelDirectory) -> Backbone:
    """Return the network in `directory`. The last one stays in memory, for the next job of a sweep."""
    with _lock:
        return _load_backbone(directory)


@lru_cache(1)
def _load_backbone(directory: ModelDirectory) -> Backbone:
    try:
        with _isolate_loading():
            return Backbone(directory)
    except Exception as error:  # the libraries' errors share no base class
        reason = format_error(error)[:_MAX_REASON_LENGTH]
        raise FacelabError(f"{directory.name} cannot be used as an image backbone ({reason})") from error


@contextmanager
def _isolate_loading() -> Iterator[None]:
    """Keep transformers offline and silent, and restore its settings and torch's random state afterwards."""
    from huggingface_hub import constants
    from transformers.utils import logging

    verbosity, had_progress_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity(logging.CRITICAL)
    logging.disable_progress_bar()
    try:
        with patch.object(constants, "HF_HUB_OFFLINE", True), torch.random.fork_rng(devices=[]):
            yield
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bar:
            logging.enable_progress_bar()

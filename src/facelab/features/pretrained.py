"""Any vision backbone in the format of transformers or timm, from the Hugging Face hub or a directory."""

import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from facelab.errors import require, require_choice
from facelab.features.base import Descriptor, as_images, normalize_rows
from facelab.features.embedding_memo import compute_shared_embeddings
from facelab.storage.fingerprint import compute_code_fingerprint, compute_fingerprint
from facelab.storage.model_directory import ModelDirectory, resolve_model_directory
from facelab.training.devices import DeviceConfig
from facelab.vision.geometry import Box

if TYPE_CHECKING:
    from facelab.features.backbone import Backbone

_LIBRARIES = ("transformers", "timm")


class Pretrained(Descriptor):
    """Maps uint8 RGB faces (N, H, W, 3) to the unit pooled features (N, D) of a frozen network.

    Only safetensors weights are read, and no code that comes with a model is run.

    Args:
        name: A hub repository, such as "facebook/dinov2-small", or a directory.
        revision: The repository's branch, tag or commit.
        mirror: Whether the features of each face and of its horizontal flip are averaged.
    """

    view: ClassVar[dict[str, Any]] = {"size": (224, 224), "color": True, "window": Box(0, 0, 112, 112)}

    def __init__(
        self,
        name: str | Path,
        revision: str = "main",
        mirror: bool = True,
        devices: DeviceConfig | None = None,
    ) -> None:
        self.name = name
        self.revision = revision
        self.mirror = mirror
        self.devices = devices

    @property
    def needs(self) -> frozenset[str]:
        return frozenset({"devices"})

    @property
    def fingerprint(self) -> str:
        """A hash of the model's files, whatever its name, and of all else that changes the features."""
        code = compute_code_fingerprint(__name__)
        return compute_fingerprint(code, self._resolve_directory().fingerprint, self.mirror, self.devices)

    def check_params(self) -> None:
        require_choice("extractor.mirror", self.mirror, (True, False))
        for key, value in (("name", self.name), ("revision", self.revision)):
            require(isinstance(value, str | Path), f"""quote the value: 'extractor.{key}="{value}"'""")

    def check_ready(self) -> None:
        self.check_params()
        command = shlex.join([sys.executable, "-m", "pip", "install", *_LIBRARIES])
        require(
            all(map(find_spec, _LIBRARIES)), f"{self.name} needs facelab's extra 'pretrained': run {command}"
        )
        self._resolve_directory()

    def transform(self, X: Any) -> np.ndarray:
        return normalize_rows(compute_shared_embeddings(self, as_images(X, color=True)))

    def compute_raw_embeddings(self, images: np.ndarray) -> np.ndarray:
        """Return float32 features (N, D) before they are scaled to unit length."""
        return self._load_backbone().embed_images(images, self.mirror, self.devices or DeviceConfig())

    def _resolve_directory(self) -> ModelDirectory:
        return resolve_model_directory(str(self.name), self.revision)

    def _load_backbone(self) -> Backbone:
        from facelab.features.backbone import load_backbone  # imports torch

        return load_backbone(self._resolve_directory())

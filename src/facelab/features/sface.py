"""SFace (Zhong et al., 2021), a MobileNet trained with a sigmoid-constrained hypersphere loss."""

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from facelab.data.embeddings import Embeddings
from facelab.errors import require_choice
from facelab.features.base import as_images, normalize_rows
from facelab.features.embedding_memo import compute_shared_embeddings
from facelab.features.face_network import FaceNetwork
from facelab.features.score_model import GaussianScoreModel
from facelab.features.sface_network import EMBEDDING_SIZE, INPUT_SIDE, convert_to_onnx
from facelab.features.sharpness import measure_sharpness
from facelab.storage.fingerprint import compute_code_fingerprint, compute_fingerprint
from facelab.storage.onnx_sessions import get_pretrained_session, load_converted_model
from facelab.storage.pretrained import SFACE, InputSpec
from facelab.training.cuda_driver import has_cuda_device
from facelab.training.devices import DeviceConfig
from facelab.vision.geometry import Box, resize_images

if TYPE_CHECKING:
    from facelab.features.sface_int8 import QuantizedSFace

__all__ = ["EMBEDDING_SIZE", "SFace"]

_QUALITY_NORMS = (6.0, 14.0)  # the lengths of a raw embedding at qualities 0 and 1


class SFace(FaceNetwork):
    """Maps uint8 RGB faces (N, 112, 112, 3) in ArcFace's frame to unit embeddings (N, 128).

    The network is downloaded on first use.

    Args:
        mirror: Whether the raw outputs of each face and its horizontal flip are averaged.
        precision: `float32`, or `int8`, which is faster on a CPU and nearly equal.
        devices: If they resolve to a CUDA device, `float32` runs there on torch. None is the CPU.
    """

    view: ClassVar[dict[str, Any]] = FaceNetwork.view | {
        "size": SFACE.input.size,
        "window": Box(0, 0, INPUT_SIDE, INPUT_SIDE),
    }
    score_model = GaussianScoreModel(
        impostor_mean=0.092, genuine_median=0.674, impostor_std=0.0876, averaging_gain=0.021
    )
    quality_predicts_errors = True
    batch_size = 8

    def __init__(
        self, mirror: bool = True, precision: str = "float32", devices: DeviceConfig | None = None
    ) -> None:
        self.mirror = mirror
        self.precision = precision
        self.devices = devices

    @property
    def needs(self) -> frozenset[str]:
        return frozenset({"devices"} if self.precision == "float32" else ())

    @property
    def fingerprint(self) -> str:
        """A hash that leaves out `devices`, which change the result only by rounding."""
        return compute_fingerprint(compute_code_fingerprint(__name__), self.mirror, self.precision)

    @property
    def input_spec(self) -> InputSpec:
        return SFACE.input

    @property
    def embedding_size(self) -> int:
        return EMBEDDING_SIZE

    def check_params(self) -> None:
        super().check_params()
        require_choice("extractor.precision", self.precision, ("float32", "int8"))

    def check_ready(self) -> None:
        self.check_params()
        SFACE.get_path()

    def get_session(self) -> Any:
        return get_pretrained_session(SFACE, convert_to_onnx)

    def embed_faces(self, images: np.ndarray) -> Embeddings:
        """Return unit embeddings, and as each face's quality the lower of its sharpness and its scaled norm.

        A raw embedding is shorter the less of a face is visible, but some blurred faces have long ones.
        """
        raw_embeddings = compute_shared_embeddings(self, as_images(images, color=True))
        qualities = np.interp(np.linalg.norm(raw_embeddings, axis=1), _QUALITY_NORMS, (0, 1))
        qualities = np.minimum(qualities.astype(np.float32), measure_sharpness(images))
        return Embeddings(normalize_rows(raw_embeddings), qualities)

    def compute_raw_embeddings(self, images: np.ndarray) -> np.ndarray:
        if len(images) and self.precision == "float32" and self.devices and _may_use_cuda(self.devices):
            from facelab.features import sface_torch

            with self.devices.acquire() as allocation:
                if allocation.device.type == "cuda":
                    faces = resize_images(images, (INPUT_SIDE, INPUT_SIDE))
                    return sface_torch.compute_raw_embeddings(faces, self.mirror, allocation.device)
        return super().compute_raw_embeddings(images)

    def run_network(self, faces: np.ndarray) -> np.ndarray:
        if self.precision == "int8":
            return _get_quantized_network().compute_embeddings(self.normalize_faces(faces))
        return super().run_network(faces)


def _may_use_cuda(devices: DeviceConfig) -> bool:
    """Return whether it is worth importing torch to resolve `devices`."""
    return has_cuda_device() if devices.accelerator == "auto" else devices.accelerator not in ("cpu", "mps")


def _get_quantized_network() -> QuantizedSFace:
    from facelab.features.sface_int8 import QuantizedSFace, quantize_network  # imports Numba

    return load_converted_model(SFACE, quantize_network, QuantizedSFace)

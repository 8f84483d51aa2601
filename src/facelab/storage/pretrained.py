"""One record for each pretrained model, and one loader for all."""

import bz2
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from facelab.errors import FacelabError, format_error, require
from facelab.storage.atomic_write import write_atomically
from facelab.storage.download import Download, HubFile
from facelab.storage.fingerprint import compute_file_checksum
from facelab.storage.locations import get_cache_directory, get_data_directory
from facelab.storage.permissions import is_writable

_download_lock = threading.Lock()


class InputSpec(NamedTuple):
    """A network's input is (pixel - mean) / scale, for pixels from 0 to 255."""

    size: tuple[int, int] | None  # height and width; None accepts any
    mean: float | Sequence[float] = 0
    scale: float | Sequence[float] = 1
    channels: str = "rgb"


@dataclass(frozen=True)
class PretrainedModel:
    title: str  # in messages
    source: HubFile | Download
    name: str  # of its file in `models/`
    sha256: str
    input: InputSpec
    license: str
    alternative: str = ""  # what the user can do if it cannot be downloaded

    def get_path(self) -> Path:
        """Return the path of the verified file, which is downloaded on first use."""
        with _download_lock:
            return _verify_or_download(self, get_data_directory() / "models" / self.name)


IMAGENET = InputSpec((224, 224), (123.675, 116.28, 103.53), (58.395, 57.12, 57.375))

YUNET = PretrainedModel(
    "the face detector",
    HubFile(
        "opencv/face_detection_yunet",
        "face_detection_yunet_2023mar.onnx",
        "3cc26e7f1014a5ee5d74a42acee58bafc9d0a310",
    ),
    "face_detection_yunet_2023mar.onnx",
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
    InputSpec(None, channels="bgr"),
    "MIT",
)
DLIB = PretrainedModel(
    "dlib's face network",
    Download(
        "https://github.com/davisking/dlib-models/raw/2a61575dd45d818271c085ff8cd747613a48f20d"
        "/dlib_face_recognition_resnet_model_v1.dat.bz2",
        "dlib_face_recognition_resnet_model_v1.dat.bz2",
        "abb1f61041e434465855ce81c2bd546e830d28bcbed8d27ffbe5bb408b11553a",
    ),
    "dlib_face_recognition_resnet_model_v1.dat",
    "55533b28a95800a551ba546ba62fe69625c7e95a7061c338adffead08719da30",
    InputSpec((150, 150), (122.782, 117.001, 104.298), (256, 256, 256)),
    "CC0-1.0",
    alternative="fit --extractor fusion needs no such network",
)
SFACE = PretrainedModel(
    "the SFace network",
    HubFile(
        "opencv/face_recognition_sface",
        "face_recognition_sface_2021dec_int8bq.onnx",
        "3d7082438a6e4551e840c9b2bb60b71e8da4b524",
    ),
    "face_recognition_sface_2021dec_int8bq.onnx",
    "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee",
    InputSpec((112, 112), 127.5, 128),
    "Apache-2.0",
    alternative="fit --extractor fusion needs no such network",
)
RESNET = PretrainedModel(
    "ResNet-18",
    HubFile("timm/resnet18.a1_in1k", "model.safetensors", "491b427b45c94c7fb0e78b5474cc919aff584bbf"),
    "resnet18.a1_in1k.safetensors",
    "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    IMAGENET,
    "Apache-2.0",
)


@cache
def _verify_or_download(model: PretrainedModel, path: Path) -> Path:
    """Return `path`, verified or downloaded. If its directory is read-only, the cache holds the file."""
    use_cache = not path.exists() and not is_writable(path.parent)
    local_path = get_cache_directory() / "models" / model.name if use_cache else path
    if local_path.exists():
        require(
            compute_file_checksum(local_path) == model.sha256,
            f"{local_path} has the wrong checksum: delete it to fetch it again",
        )
        return local_path
    try:
        content = _download_model(model, local_path.parent)
        with write_atomically(local_path, private=False) as temporary_path:
            temporary_path.write_bytes(content)
    except OSError as error:
        hint = "; ".join(filter(None, (f"{model.source.manual_instructions} as {path}", model.alternative)))
        raise FacelabError(f"could not download {model.title} ({format_error(error)}): {hint}") from error
    return local_path


def _download_model(model: PretrainedModel, directory: Path) -> bytes:
    if isinstance(model.source, HubFile):
        return model.source.read_bytes(model.sha256, directory)
    with model.source.fetch(directory) as compressed_path:
        return bz2.decompress(compressed_path.read_bytes())

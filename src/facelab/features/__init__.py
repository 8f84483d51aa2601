"""scikit-learn transformers from `uint8` faces to feature vectors."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from facelab.features.cnn import CNN
    from facelab.features.dlib import Dlib
    from facelab.features.eigenfaces import Eigenfaces
    from facelab.features.fusion import Fusion
    from facelab.features.gabor import Gabor
    from facelab.features.hog import HOG
    from facelab.features.lbp import LBP
    from facelab.features.onnx import ONNX
    from facelab.features.pretrained import Pretrained
    from facelab.features.resnet import ResNet
    from facelab.features.sface import SFace

__all__ = [
    "CNN",
    "HOG",
    "LBP",
    "ONNX",
    "Dlib",
    "Eigenfaces",
    "Fusion",
    "Gabor",
    "Pretrained",
    "ResNet",
    "SFace",
]


def __getattr__(name: str) -> Any:
    # Each is imported on first use, so that HOG never waits for torch.
    if name in __all__:
        return getattr(import_module(f"{__name__}.{name.lower()}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

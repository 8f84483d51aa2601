"""Face recognition from few images."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from facelab.errors import FacelabError

if TYPE_CHECKING:
    from facelab.classifiers.search.svm_grid import SVMGridSearch
    from facelab.data.datamodule import LFWDataModule
    from facelab.diffusion.lightning_module import DDPM
    from facelab.recognition.queries import embed, find, group, verify
    from facelab.recognition.recognizer import Recognizer
    from facelab.workflows.api import evaluate, report, train

# ONNX Runtime reads this on import. Without it, it connects to Microsoft and stores a device identifier.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__version__ = "0.3.0"
__all__ = [
    "DDPM",
    "FacelabError",
    "LFWDataModule",
    "Recognizer",
    "SVMGridSearch",
    "embed",
    "evaluate",
    "find",
    "group",
    "report",
    "train",
    "verify",
]

_MODULE_BY_EXPORT = {
    "DDPM": "diffusion.lightning_module",
    "LFWDataModule": "data.datamodule",
    "Recognizer": "recognition.recognizer",
    "SVMGridSearch": "classifiers.search.svm_grid",
    **dict.fromkeys(("evaluate", "report", "train"), "workflows.api"),
    **dict.fromkeys(("embed", "find", "group", "verify"), "recognition.queries"),
}


def __getattr__(name: str) -> Any:
    # Importing these takes seconds, which `facelab --help` must not pay.
    if name == "features":
        return import_module("facelab.features")
    if name in _MODULE_BY_EXPORT:
        return getattr(import_module(f"facelab.{_MODULE_BY_EXPORT[name]}"), name)
    raise AttributeError(f"module 'facelab' has no attribute {name!r}")

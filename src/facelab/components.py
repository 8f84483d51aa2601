"""The stable identifiers by which stored files name facelab's classes and their fields.

An identifier never changes. When a class moves, or a stored parameter or attribute is renamed, only its
entry here does. A file can select no code that is not in these tables.
"""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any, NamedTuple

from facelab.errors import FacelabError


class Component(NamedTuple):
    """A class, and the Python names of those stored fields that have another name in files."""

    import_path: str
    python_names: Mapping[str, str] = {}

    def get_python_name(self, stored_name: str) -> str:
        return self.python_names.get(stored_name, stored_name)

    def get_stored_name(self, python_name: str) -> str:
        return next(
            (stored for stored, name in self.python_names.items() if name == python_name), python_name
        )


_NETWORK_FIELDS = {"centres_": "centers_"}
_FUSION_FIELDS = {"parts": "descriptors"}

ESTIMATORS = {  # in recognizers
    "cnn": Component("facelab.features.cnn.CNN", _NETWORK_FIELDS),
    "discriminant": Component("facelab.features.discriminant.Discriminant"),
    "dlib": Component("facelab.features.dlib.Dlib"),
    "eigenfaces": Component("facelab.features.eigenfaces.Eigenfaces"),
    "fusion": Component("facelab.features.fusion.Fusion", _FUSION_FIELDS),
    "gabor": Component("facelab.features.gabor.Gabor"),
    "hog": Component("facelab.features.hog.HOG"),
    "lbp": Component("facelab.features.lbp.LBP"),
    "mirroreddescriptors": Component(
        "facelab.features.fusion.MirroredDescriptors", _FUSION_FIELDS | {"half": "half_width"}
    ),
    "onnx": Component("facelab.features.onnx.ONNX"),
    "resnet": Component("facelab.features.resnet.ResNet", _NETWORK_FIELDS),
    "sface": Component("facelab.features.sface.SFace"),
    "classified": Component("facelab.recognition.matchers.ClassifierMatcher"),
    "gallery": Component("facelab.recognition.matchers.Gallery"),
    "indicators": Component("facelab.recognition.matchers.RidgeMatcher"),
    "lssvm": Component("facelab.classifiers.lssvm.estimator.LSSVM"),
    "svm": Component("facelab.classifiers.svm.estimator.SVM"),
}
DIFFUSION_COMPONENTS = {  # in generators; these are also the names of their files in conf/diffusion
    "lognormal": Component("facelab.diffusion.schedules.LogNormal"),
    "linear": Component("facelab.diffusion.schedules.Linear"),
    "cosine": Component("facelab.diffusion.schedules.Cosine"),
    "noise": Component("facelab.diffusion.preconditioning.Noise"),
    "velocity": Component("facelab.diffusion.preconditioning.Velocity"),
    "gaussian": Component("facelab.diffusion.gaussian.Gaussian"),
    "context_unet": Component("facelab.diffusion.unet.ContextUNet"),
    "compact_unet": Component("facelab.diffusion.unet.CompactUNet"),
}


def find_identifier(table: Mapping[str, Component], import_path: str) -> str | None:
    """Return the identifier in `table` of the class at `import_path`, or None if it has none."""
    return next((name for name, component in table.items() if component.import_path == import_path), None)


def get_import_path(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def import_object(import_path: str) -> Any:
    """Return the class or function at a dotted `import_path`."""
    try:
        return resolve_name(import_path)
    except (ImportError, AttributeError, ValueError) as error:
        raise FacelabError(
            f"cannot import {import_path} ({error}): is its directory on PYTHONPATH?"
        ) from error

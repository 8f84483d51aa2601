"""What a result was computed with."""

from importlib.metadata import version
from platform import python_version

import facelab

_PACKAGES = (
    *("numpy", "scipy", "scikit-learn", "numba", "opencv-python-headless", "pillow", "onnxruntime"),
    *("torch", "lightning", "hydra-core"),
)


def get_package_versions() -> dict[str, str]:
    packages = {name: version(name) for name in _PACKAGES}
    return {"facelab": facelab.__version__, "python": python_version()} | packages

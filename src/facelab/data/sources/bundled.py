"""The `Source` protocol, and the two sources that need no download."""

from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Protocol

import numpy as np

from facelab.data.faces import Faces
from facelab.data.ingest.face_loader import load_faces_from_arrays
from facelab.errors import require, require_count
from facelab.vision.alignment import Crop

_ORL_IDENTITY_COUNT = 40
_ORL_IMAGES_PER_IDENTITY = 10
_PATCHES_PER_CLASS = 100


class Source(Protocol):
    def load(self, crop: Crop) -> Faces:
        """Return the primary face of every image, cropped by `crop`."""


def resolve_crop(crop: Crop, method: str) -> Crop:
    """Return `crop`, with `method` in place of the method "auto"."""
    return replace(crop, method=method) if crop.method == "auto" else crop


@dataclass(frozen=True)
class ORL:
    """40 identities with 10 gray 112×92 images each, from AT&T Laboratories Cambridge."""

    min_faces: int = 2

    def __post_init__(self) -> None:
        require_count("data.min_faces", self.min_faces)
        require(
            self.min_faces <= _ORL_IMAGES_PER_IDENTITY,
            f"no identity in ORL has data.min_faces={self.min_faces} images: "
            f"each has {_ORL_IMAGES_PER_IDENTITY}",
        )

    def load(self, crop: Crop, selection: slice = slice(None)) -> Faces:
        """Return the faces of the images in `selection`."""
        with files("facelab.data").joinpath("bundled/orl.npz").open("rb") as file:
            images = np.concatenate(np.load(file)["faces"])
        names = [
            f"s{identity + 1}/{index + 1}.pgm"
            for identity, index in np.ndindex(_ORL_IDENTITY_COUNT, _ORL_IMAGES_PER_IDENTITY)
        ]
        faces = load_faces_from_arrays(
            images[selection], names[selection], resolve_crop(crop, "none"), are_upright=True
        )
        return replace(faces, is_benchmark=True)


@dataclass(frozen=True)
class FaceNonface:
    """scikit-image's 100 faces and 100 background patches from LFW, at 25×25."""

    def load(self, crop: Crop) -> Faces:
        from skimage.data import lfw_subset

        require(crop.method in ("auto", "none"), "data=face_nonface has no faces to find: use data.crop=none")
        images = (lfw_subset() * 255).round().astype(np.uint8)
        names = [f"{label}/{index}" for label in ("face", "non-face") for index in range(_PATCHES_PER_CLASS)]
        return replace(load_faces_from_arrays(images, names, resolve_crop(crop, "none")), is_benchmark=True)

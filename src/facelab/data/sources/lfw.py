"""Labeled Faces in the Wild (Huang et al., 2007), funneled, in scikit-learn's layout."""

import hashlib
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from facelab.data.faces import Faces
from facelab.data.ingest.discovery import list_visible_entries, normalize_name
from facelab.data.ingest.face_loader import load_faces
from facelab.data.ingest.scanner import Scanner
from facelab.data.sources.bundled import resolve_crop
from facelab.errors import FacelabError, format_error, require, require_count
from facelab.storage.download import Download
from facelab.storage.locations import get_data_directory
from facelab.vision.alignment import Crop
from facelab.vision.decoding import DecodedImage
from facelab.vision.geometry import Box
from facelab.vision.refinement import Detection, refine_detection

IMAGE_ARCHIVE = Download(
    "https://ndownloader.figshare.com/files/5976015",
    "lfw-funneled.tgz",
    "b47c8422c8cded889dc5a13418c4bc2abbda121092b3533a83306f90d900100a",
)

# An identity with this many images is never external, so that LFW-7 and LFW-62 share one pretraining.
MIN_BENCHMARK_IMAGES = 20
_IMPOSTOR_MODULUS = 5  # one identity in five
_SKLEARN_SHUFFLE_SEED = 42
# Funneling puts every primary face within a few pixels of this one.
_MEAN_FACE = Detection(
    Box(77, 66, 98, 128), np.array([[102, 115], [149, 115], [126, 141], [106, 159], [146, 159]], float), 0.0
)


def get_lfw_root() -> Path:
    """Return LFW's image directory, which may not exist yet."""
    return get_data_directory() / "lfw_home" / "lfw_funneled"


@dataclass(frozen=True)
class LFW:
    """The identities with at least `min_faces` images: 7 for 70, and 62 for 20."""

    min_faces: int = 70

    def __post_init__(self) -> None:
        require_count("data.min_faces", self.min_faces, minimum=2)

    def load(self, crop: Crop) -> Faces:
        """Return the faces in the order of `fetch_lfw_people`, so published seeds give published splits."""
        file_names = _list_file_names_by_identity()
        image_counts = sorted(map(len, file_names.values()))
        require(
            len(image_counts) >= 2, f"{get_lfw_root()} does not hold LFW: delete it to download LFW again"
        )
        require(
            image_counts[-2] >= self.min_faces,
            f"no two identities in LFW have data.min_faces={self.min_faces} images: "
            f"use {image_counts[-2]} or less",
        )
        names = [
            f"{identity}/{file_name}"
            for identity, identity_files in file_names.items()
            if len(identity_files) >= self.min_faces
            for file_name in identity_files
        ]
        faces = load_lfw_faces(names, crop, self.min_faces)
        return faces[np.random.RandomState(_SKLEARN_SHUFFLE_SEED).permutation(len(faces))]


@dataclass(frozen=True)
class LFWExternal:
    """The identities with few images: four fifths are auxiliary, and one fifth are never trained on.

    `impostors` selects that fifth.
    """

    impostors: bool = False

    def load(self, crop: Crop) -> Faces:
        names = [
            f"{identity}/{file_name}"
            for identity, identity_files in _list_file_names_by_identity().items()
            if len(identity_files) < MIN_BENCHMARK_IMAGES and is_impostor(identity) == self.impostors
            for file_name in identity_files
        ]
        return load_lfw_faces(names, crop, self)


def is_impostor(identity: str) -> bool:
    """Return whether a hash of its name reserves an external `identity` for open-set tests."""
    return int.from_bytes(hashlib.sha256(identity.encode()).digest()) % _IMPOSTOR_MODULUS == 0


def locate_funneled_face(image: DecodedImage) -> list[Detection]:
    """Return the one face at the center of a funneled image, without scanning the image for others."""
    return [refine_detection(image.pixels, _MEAN_FACE.landmarks) or _MEAN_FACE]


def load_lfw_faces(names: list[str], crop: Crop, selection: object) -> Faces:
    """Return the faces of the images with `names` like "identity/file.jpg".

    Args:
        selection: A value that identifies this set of images in the cache.
    """
    scanner = Scanner(resolve_crop(crop, "aligned"), locate=locate_funneled_face)
    faces = load_faces(download_lfw_if_missing(), _label_files(names), scanner, selection)
    return replace(faces, is_benchmark=True)


def _label_files(names: list[str]) -> dict[Path, str]:
    root = get_lfw_root()
    require(names, f"{root} holds only a part of LFW: delete it to download LFW again")
    return {root / name: normalize_name(name.split("/")[0]) for name in names}


def _list_file_names_by_identity() -> dict[str, list[str]]:
    root = download_lfw_if_missing()
    return _list_directories(root, root.stat().st_mtime_ns)


@lru_cache(maxsize=1)
def _list_directories(root: Path, modification_time: int) -> dict[str, list[str]]:
    """Return the file names by directory. The jobs of a sweep share one listing of the 5,749 directories."""
    directories = [entry for entry in list_visible_entries(root) if entry.is_dir()]
    return {
        directory.name: [file.name for file in list_visible_entries(directory)] for directory in directories
    }


def download_lfw_if_missing() -> Path:
    """Return LFW's image directory, after downloading it if it does not exist."""
    root = get_lfw_root()
    if not root.is_dir():
        try:
            IMAGE_ARCHIVE.extract_archive(root)
        except OSError as error:
            raise FacelabError(
                f"could not download LFW ({format_error(error)}): {IMAGE_ARCHIVE.manual_instructions} "
                f"({IMAGE_ARCHIVE.name}) as {root}, or do without it: "
                "data=orl auxiliary=null needs no download"
            ) from error
    return root

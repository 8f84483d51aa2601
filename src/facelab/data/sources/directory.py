"""A dataset on disk, with a directory of images for each identity."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facelab.console import format_count, format_list
from facelab.data.faces import EmbeddedFaces, Faces, FaceSet
from facelab.data.ingest.directory_layout import list_images_by_identity
from facelab.data.ingest.face_loader import load_embedded_faces, load_faces
from facelab.data.ingest.framing import MAX_CROPPED_SIDE
from facelab.data.ingest.scanner import NEAR_DUPLICATE_SIGNATURES, FixedEmbedder, Scanner
from facelab.data.sources.bundled import resolve_crop
from facelab.errors import require, require_count
from facelab.vision.alignment import Crop
from facelab.vision.decoding import read_image
from facelab.vision.unusable_images import UnusableImageError

logger = logging.getLogger(__name__)

_LAYOUT_HINT = "expected a directory per identity, like photos/Ada/1.jpg, photos/Ada/2.jpg, photos/Ben/1.jpg"


@dataclass(frozen=True)
class DirectorySource:
    """The identities in `root` that have at least `min_faces` usable, distinct images.

    It is an error if there are fewer than `min_identities` of them.
    """

    root: str | Path
    min_faces: int = 2
    min_identities: int = 2

    def __post_init__(self) -> None:
        require_count("data.min_faces", self.min_faces)
        # Hydra parses 2024_01 as a number, from which the directory's name cannot be recovered.
        require(
            isinstance(self.root, str | Path), f"""quote the directory's name: 'data.root="{self.root}"'"""
        )
        require(self.path.is_dir(), f"there is no directory {self.path}: {_LAYOUT_HINT}")

    @property
    def path(self) -> Path:
        return Path(self.root).expanduser()

    def load(self, crop: Crop) -> Faces:
        """Return each image's primary face."""
        files = self.list_files()
        if crop.method == "auto":
            crop = resolve_crop(crop, "none" if _are_face_crops(list(files)) else "aligned")
        scanner = Scanner(crop, signature_columns=NEAR_DUPLICATE_SIGNATURES)
        return self._filter_faces(load_faces(self.path, files, scanner, self.min_faces), files)

    def load_embeddings(self, crop: Crop, embedder: FixedEmbedder) -> EmbeddedFaces:
        """Return the embedding of each image's primary face, without holding the faces."""
        files = self.list_files()
        scanner = Scanner(
            resolve_crop(crop, "aligned"), embedder, signature_columns=NEAR_DUPLICATE_SIGNATURES
        )
        return self._filter_faces(load_embedded_faces(self.path, files, scanner, self.min_faces), files)

    def list_files(self) -> dict[Path, str]:
        """Return the identity of each file, for the identities with enough files."""
        files_by_identity = list_images_by_identity(self.path)
        file_counts = {identity: len(files) for identity, files in files_by_identity.items()}
        directory_count = sum(map(bool, file_counts.values()))
        require(
            directory_count >= self.min_identities,
            f"{self.path} has {format_count(directory_count, 'directory', 'directories')} with files in it: "
            f"{_LAYOUT_HINT}",
        )
        identities = self._select_identities(file_counts, "images")
        return {file: identity for identity in identities for file in files_by_identity[identity]}

    def _filter_faces[FaceSetT: FaceSet](self, faces: FaceSetT, files: dict[Path, str]) -> FaceSetT:
        """Remove the images with conflicting labels, and then the identities with too few images."""
        faces = remove_conflicting_duplicates(faces)
        usable_counts = dict.fromkeys(files.values(), 0) | faces.count_images_by_identity()
        return faces[np.isin(faces.people, self._select_identities(usable_counts, "usable, distinct images"))]

    def _select_identities(self, counts: dict[str, int], unit: str) -> list[str]:
        """Return the identities whose count reaches `min_faces`, and log the others.

        Args:
            unit: A plural noun for what is counted.
        """
        selected = [identity for identity, count in counts.items() if count >= self.min_faces]
        excluded = [f"{identity} ({count})" for identity, count in counts.items() if count < self.min_faces]
        require(
            len(selected) >= self.min_identities,
            f"{self.path} needs {format_count(self.min_identities, 'identity', 'identities')} with "
            f"{self.min_faces} or more {unit} each; too few of {format_list(excluded)}",
        )
        if excluded:
            logger.warning(f"Excluded, with fewer than {self.min_faces} {unit}: {format_list(excluded)}")
        return selected


def _are_face_crops(files: list[Path]) -> bool:
    """Return whether every readable image is small, and no wider than it is tall."""
    for file in files:
        with suppress(UnusableImageError):  # the scanner reports it
            image = read_image(file, MAX_CROPPED_SIDE)
            height, width = image.pixels.shape[:2]
            if image.reduction > 1 or width > height:
                return False
    return True


def remove_conflicting_duplicates[FaceSetT: FaceSet](faces: FaceSetT) -> FaceSetT:
    """Remove and log all copies of an image that has several labels, since any of them may be wrong."""
    conflict_mask = np.zeros(len(faces), bool)
    for group in np.flatnonzero(np.bincount(faces.groups) > 1):
        group_mask = faces.groups == group
        if len(set(faces.people[group_mask])) > 1:
            names = format_list(faces.names[group_mask].tolist())
            logger.warning(f"Skipped one image that is labeled as several identities: {names}")
            conflict_mask |= group_mask
    return faces[~conflict_mask]

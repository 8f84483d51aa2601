"""Labeled real faces: as images, which flow through the whole pipeline, or as embeddings alone."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from facelab.data.embeddings import Embeddings
from facelab.storage.fingerprint import compute_fingerprint
from facelab.vision.alignment import Crop

# By an image's hash: the index of the secondary face that replaces its primary face, or None to drop it.
type FaceSelection = dict[str, int | None]


@dataclass(frozen=True)
class FaceSet:
    """The labels and signatures of N images. Indexing with a slice, a mask or indices selects images."""

    _COLUMN_NAMES: ClassVar[tuple[str, ...]] = ("people", "names", "hashes", "thumbnails", "groups")

    crop: Crop
    people: np.ndarray  # str (N,): each image's identity
    names: np.ndarray  # str (N,): each image's path below the data's root
    hashes: np.ndarray  # str (N,): of the whole image's pixels, whatever the crop
    thumbnails: np.ndarray  # uint8 (N, 576): of the whole image, to recognize re-encoded duplicates
    groups: np.ndarray  # int (N,): equal for near-duplicates
    is_benchmark: bool = field(default=False, kw_only=True)  # LFW or a bundled set, as published

    def __len__(self) -> int:
        return len(self.people)

    def __getitem__(self, indices: Any) -> Self:
        return replace(self, **{name: column[indices] for name, column in self.columns.items()})

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Return this immutable set itself. scikit-learn's `clone` would copy a network's auxiliary faces."""
        return self

    @property
    def columns(self) -> dict[str, Any]:
        """The fields that have one entry for each image, by name."""
        return {name: getattr(self, name) for name in self._COLUMN_NAMES}

    @property
    def classes(self) -> np.ndarray:
        """The sorted identities."""
        return np.unique(self.people)

    @property
    def labels(self) -> np.ndarray:
        """Each image's index into `classes`."""
        return np.unique(self.people, return_inverse=True)[1]

    @property
    def distinct_indices(self) -> np.ndarray:
        """The index of the first image in each group of near-duplicates."""
        return np.unique(self.groups, return_index=True)[1]

    def get_hashes_by_identity(self) -> dict[str, list[str]]:
        """Return the hashes of each identity's distinct images, in the order of the images."""
        indices = np.sort(self.distinct_indices)
        hashes_by_identity: dict[str, list[str]] = {}
        for identity, image_hash in zip(
            self.people[indices].tolist(), self.hashes[indices].tolist(), strict=True
        ):
            hashes_by_identity.setdefault(identity, []).append(image_hash)
        return hashes_by_identity

    def count_images_by_identity(self) -> dict[str, int]:
        """Return the number of distinct images of each identity."""
        identities, counts = np.unique(self.people[self.distinct_indices], return_counts=True)
        return dict(zip(identities.tolist(), counts.tolist(), strict=True))

    def _resolve_selection(self, selection: FaceSelection) -> tuple[list[tuple[int, str, int]], np.ndarray]:
        """Return the replacements as (image index, hash, secondary face's index), and a keep mask (N,)."""
        replacements = [
            (index, image_hash, face_index)
            for index, image_hash in enumerate(self.hashes.tolist())
            if (face_index := selection.get(image_hash)) is not None
        ]
        dropped_hashes = [image_hash for image_hash, face_index in selection.items() if face_index is None]
        return replacements, ~np.isin(self.hashes, dropped_hashes)


@dataclass(frozen=True)
class Faces(FaceSet):
    """The cropped primary face of each of N images."""

    _COLUMN_NAMES = ("images", *FaceSet._COLUMN_NAMES)

    images: np.ndarray  # uint8 (N, H, W) or (N, H, W, 3)
    secondary_faces: dict[str, np.ndarray] = field(default_factory=dict)  # an image's other faces, by hash

    @property
    def fingerprint(self) -> str:
        return compute_fingerprint(self.images, self.people, self.hashes)

    def convert_crop(self, crop: Crop) -> Faces:
        """Return the faces at the size and in the color mode of `crop`, which must have the same framing."""
        return replace(self, crop=crop, images=crop.convert_images(self.images), secondary_faces={})

    def select_faces(self, selection: FaceSelection) -> Faces:
        """Return the faces with the replacements and omissions of `selection` applied."""
        if not selection:
            return self
        replacements, keep_mask = self._resolve_selection(selection)
        images = self.images.copy()
        for index, image_hash, face_index in replacements:
            images[index] = self.secondary_faces[image_hash][face_index]
        return replace(self, images=images, secondary_faces={})[keep_mask]


@dataclass(frozen=True)
class EmbeddedFaces(FaceSet):
    """The embedding of the primary face of each of N images."""

    _COLUMN_NAMES = ("embeddings", *FaceSet._COLUMN_NAMES)

    embeddings: Embeddings
    secondary_faces: dict[str, Embeddings] = field(default_factory=dict)  # an image's other faces, by hash
    # By an image's hash: its aligned heads, uint8 (faces, 64, 64), the primary face first. An embedding
    # does not show which image it came from, so near-duplicates are recognized by these.
    portraits: dict[str, np.ndarray] = field(default_factory=dict)

    def select_faces(self, selection: FaceSelection) -> EmbeddedFaces:
        """Return the faces with the replacements and omissions of `selection` applied."""
        if not selection:
            return self
        replacements, keep_mask = self._resolve_selection(selection)
        embeddings = Embeddings(self.embeddings.vectors.copy(), self.embeddings.qualities.copy())
        portraits = dict(self.portraits)
        for index, image_hash, face_index in replacements:
            embeddings.vectors[index] = self.secondary_faces[image_hash].vectors[face_index]
            embeddings.qualities[index] = self.secondary_faces[image_hash].qualities[face_index]
            if image_hash in portraits:
                portraits[image_hash] = np.roll(self.portraits[image_hash], -1 - face_index, axis=0)
        return replace(self, embeddings=embeddings, secondary_faces={}, portraits=portraits)[keep_mask]

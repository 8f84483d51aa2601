"""Augmentation with the samples of another generator, read from a directory."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from facelab.augmentation.base import Augmenter, GeneratedSamples, Resources
from facelab.augmentation.identity_filter import filter_by_identity
from facelab.augmentation.warping import apply_random_affine
from facelab.console import format_list
from facelab.data.duplicates.registration import convert_to_portraits, match_portraits
from facelab.data.duplicates.search import HeldOut, Signatures, find_leak
from facelab.data.faces import Faces
from facelab.data.ingest.directory_layout import list_images_by_identity
from facelab.data.ingest.face_loader import load_faces
from facelab.data.ingest.framing import are_mostly_cropped, sample_image_sizes
from facelab.data.ingest.identity_names import get_directory_names, get_name_key
from facelab.data.ingest.scanner import Scanner
from facelab.data.sources.directory import DirectorySource
from facelab.data.synthetic import SyntheticFaces
from facelab.errors import FacelabError, require, require_choice, require_number
from facelab.features.hog import HOG
from facelab.storage.archive import Archive
from facelab.storage.cache import CacheEntry
from facelab.vision.alignment import CROP_METHODS, Crop


@dataclass(frozen=True, kw_only=True)
class Imported(Augmenter):
    """Adds all images in `root`, which has a directory for each identity.

    Their origins are unknown, so each leaves a fold together with the most similar training image.
    """

    kind = "folder"
    is_generative = True
    root: str | Path
    crop: str = "auto"  # `none` takes each image as a face that is framed like the data's
    strength: float = 0.0  # of the affine warps
    filter: bool = False  # whether to apply the identity filter
    _faces_by_crop: dict[Crop, Faces] = field(default_factory=dict, repr=False, compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            isinstance(self.root, str | Path),
            f"""quote the directory's name: 'augmentation.root="{self.root}"'""",
        )
        DirectorySource(self.root)
        require_choice("augmentation.crop", self.crop, CROP_METHODS)
        require_number("augmentation.strength", self.strength, 0, 5)
        require_choice("augmentation.filter", self.filter, (True, False))

    def make(self, train: Faces, resources: Resources) -> SyntheticFaces:
        faces = self.get_generated_samples(train, resources).faces
        missing = np.setdiff1d(train.people, faces.people).tolist()
        require(self.keep_real or not missing, f"{self.root} has no image of {format_list(missing)}")
        faces = filter_by_identity(faces, train) if self.filter else faces
        if not self.strength:
            return faces
        flip_mask = np.arange(len(faces)) % 2 == 0
        return replace(
            faces, images=apply_random_affine(faces.images, flip_mask, self.strength, resources.seed)
        )

    def get_generated_samples(self, train: Faces, resources: Resources) -> GeneratedSamples:
        faces = self._load_faces(train)
        return GeneratedSamples(
            faces.fingerprint, {}, self.synthetic(faces.images, train, _infer_origins(faces, train))
        )

    def get_input_fingerprint(self, train: Faces) -> str:
        return self._load_faces(train).fingerprint

    def require_no_leak(self, train: Faces, held_out: HeldOut) -> None:
        faces = self._load_faces(train)
        queries = replace(Signatures.from_faces(faces), crop=None)  # generators also warp
        if leak := find_leak(queries, train, held_out):
            pairs = zip(faces.names[leak.query_indices], leak.image_names, strict=True)
            examples = format_list([f"{query} is {match}" for query, match in pairs], 3)
            raise FacelabError(
                f"{self.root} holds {leak.image_count} of the {leak.description}, perhaps edited: {examples}"
            )

    def _load_faces(self, train: Faces) -> Faces:
        if train.crop not in self._faces_by_crop:
            root = DirectorySource(self.root).path
            files = _list_labeled_files(root, train.classes.tolist())
            method = self.crop if self.crop != "auto" else _infer_crop_method(list(files), train.crop)
            faces = load_faces(root, files, Scanner(replace(train.crop, method=method)), "imported")
            require(len(faces), f"none of the images in {root} can be used")
            self._faces_by_crop[train.crop] = faces
        return self._faces_by_crop[train.crop]


def _list_labeled_files(root: Path, identities: list[str]) -> dict[Path, str]:
    """Map each file below `root` to the one of `identities` that its directory is named after."""
    directories = get_directory_names(identities)
    identity_by_key = {
        get_name_key(name): identity for identity in identities for name in (identity, directories[identity])
    }
    files_by_name = {name: files for name, files in list_images_by_identity(root).items() if files}
    require(files_by_name, f"{root} needs a directory of images for each identity")
    unknown = [name for name in files_by_name if get_name_key(name) not in identity_by_key]
    require(
        not unknown,
        f"{root} needs a directory for each identity, and the data has no {format_list(unknown, 5)}",
    )
    return {
        file: identity_by_key[get_name_key(name)] for name, files in files_by_name.items() for file in files
    }


def _infer_crop_method(files: list[Path], crop: Crop) -> str:
    """Return `none` if most images are small or have `crop`'s aspect ratio, and otherwise `crop.method`."""
    return "none" if are_mostly_cropped(sample_image_sizes(files), crop.size) else crop.method


def _infer_origins(faces: Faces, train: Faces) -> np.ndarray:
    """Return for each face a training row of its identity: one that it duplicates, or else the nearest."""

    def compute_origins() -> Archive:
        queries, references = convert_to_portraits(faces.images), convert_to_portraits(train.images)
        origins, hog = np.zeros(len(faces), int), HOG(pixels_per_cell=8)
        for identity in faces.classes:
            indices, rows = np.flatnonzero(faces.people == identity), np.flatnonzero(train.people == identity)
            features = hog.transform(np.concatenate([references[rows], references[rows, :, ::-1]]))
            origins[indices] = rows[(hog.transform(queries[indices]) @ features.T).argmax(axis=1) % len(rows)]
            matches = match_portraits(queries[indices], references[rows])
            for query, reference, *_ in sorted(matches, key=lambda match: -match.residual):  # the best last
                origins[indices[query]] = rows[reference]
        return Archive(arrays={"origins": origins})

    entry = CacheEntry.from_inputs("origins", __name__, faces.fingerprint, train.fingerprint)
    return entry.get_or_build(compute_origins).arrays["origins"]

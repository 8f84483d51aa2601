"""From image files to labeled faces or embeddings."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from facelab.data.duplicates.registration import match_scanned_portraits
from facelab.data.duplicates.thumbnails import group_duplicates
from facelab.data.embeddings import Embeddings
from facelab.data.faces import EmbeddedFaces, Faces, FaceSet
from facelab.data.ingest.discovery import normalize_name
from facelab.data.ingest.scan_cache import Table
from facelab.data.ingest.scanner import Scanner, filter_usable_rows
from facelab.parallel import map_in_threads
from facelab.vision.alignment import Crop
from facelab.vision.decoding import DecodedImage
from facelab.vision.detection import detect_faces, detect_upright_faces


def load_faces(root: Path, identities_by_file: dict[Path, str], scanner: Scanner, selection: Any) -> Faces:
    """Return the faces in files below `root`, by a `scanner` that has no embedder.

    Args:
        selection: A JSON-like key for this choice of files, under which they are cached.
    """
    return _create_faces(*_scan_below_root(root, identities_by_file, scanner, selection))


def load_embedded_faces(
    root: Path, identities_by_file: dict[Path, str], scanner: Scanner, selection: Any
) -> EmbeddedFaces:
    """Like `load_faces`, for a `scanner` with an embedder. No more than a few faces' pixels are held."""
    return _create_embedded_faces(*_scan_below_root(root, identities_by_file, scanner, selection))


def load_identity_faces(identity: str, files: Sequence[Path], scanner: Scanner) -> Faces:
    """Return the faces of one identity's `files`, by a `scanner` without an embedder. Nothing is cached."""
    return _create_faces(*_scan_identity_files(identity, files, scanner))


def embed_identity_files(identity: str, files: Sequence[Path], scanner: Scanner) -> EmbeddedFaces:
    """Return the faces of one identity's `files`, by a `scanner` with an embedder. Nothing is cached."""
    return _create_embedded_faces(*_scan_identity_files(identity, files, scanner))


def _scan_identity_files(identity: str, files: Sequence[Path], scanner: Scanner) -> tuple[Table, FaceSet]:
    file_names = list(map(normalize_name, files))
    table = filter_usable_rows(scanner.scan(files), np.array(file_names, str))
    return table, _label_images(table, scanner.crop, [identity] * len(files), file_names)


def load_faces_from_arrays(
    gray_images: np.ndarray, names: Sequence[str], crop: Crop, *, are_upright: bool = False
) -> Faces:
    """Return the faces in uint8 `gray_images` (N, H, W), whose `names` have the form identity/image.

    With `are_upright`, the detector does not look for rotated faces.
    """
    scanner = Scanner(crop, locate=detect_upright_faces if are_upright else detect_faces)
    rows = list(
        map_in_threads(lambda image: scanner.scan_image(DecodedImage(np.dstack([image] * 3)))[0], gray_images)
    )
    indices = [index for index, row in enumerate(rows) if not row["problems"]]
    table = scanner.build_table([rows[index] for index in indices]) | {"files": np.array(indices)}
    return _create_faces(table, _label_images(table, crop, [name.split("/")[0] for name in names], names))


def _scan_below_root(
    root: Path, identities_by_file: dict[Path, str], scanner: Scanner, selection: Any
) -> tuple[Table, FaceSet]:
    """Return the table of the usable faces, and the labels of their images."""
    table = scanner.scan(list(identities_by_file), [ascii(str(root.resolve())), selection])
    file_names = [normalize_name("/".join(file.parts[len(root.parts) :])) for file in identities_by_file]
    table = filter_usable_rows(table, np.array(file_names, str))
    return table, _label_images(table, scanner.crop, list(identities_by_file.values()), file_names)


def _label_images(table: Table, crop: Crop, identities: Sequence[str], file_names: Sequence[str]) -> FaceSet:
    """Return an entry for each file in `table`. Its column `files` indexes `identities` and `file_names`."""
    file_indices, primary_indices, image_indices = np.unique(
        table["files"], return_index=True, return_inverse=True
    )
    edited_pairs = None
    if "portraits" in table:  # an edit may make another face the primary one, so all faces are compared
        edited_pairs = image_indices[match_scanned_portraits(table, aligned=crop.needs_detector)]
    thumbnails = table["thumbnails"][primary_indices]
    return FaceSet(
        crop,
        people=np.array(identities, str)[file_indices],
        names=np.array(file_names, str)[file_indices],
        hashes=table["hashes"][primary_indices],
        thumbnails=thumbnails,
        groups=group_duplicates(thumbnails, edited_pairs),
    )


def _create_faces(table: Table, labels: FaceSet) -> Faces:
    primary_indices, secondary_indices = _split_primary_rows(table, labels)
    images = table["images"]
    return Faces(
        labels.crop,
        **labels.columns,
        images=images[primary_indices] if secondary_indices else images,
        secondary_faces={key: images[indices] for key, indices in secondary_indices.items()},
    )


def _create_embedded_faces(table: Table, labels: FaceSet) -> EmbeddedFaces:
    primary_indices, secondary_indices = _split_primary_rows(table, labels)
    embeddings, portraits = Embeddings(table["embeddings"], table["qualities"]), {}
    if "portraits" in table:
        portraits_by_image = np.split(table["portraits"], primary_indices)[1:]
        portraits = dict(zip(labels.hashes.tolist(), portraits_by_image, strict=True))
    return EmbeddedFaces(
        labels.crop,
        **labels.columns,
        embeddings=embeddings[primary_indices],
        secondary_faces={key: embeddings[indices] for key, indices in secondary_indices.items()},
        portraits=portraits,
    )


def _split_primary_rows(table: Table, labels: FaceSet) -> tuple[np.ndarray, dict[str, list[int]]]:
    """Return the row index of each image's primary face, and those of its other faces by its hash."""
    _, primary_indices, image_indices = np.unique(table["files"], return_index=True, return_inverse=True)
    indices_by_image = defaultdict(list)
    for row_index in np.setdiff1d(np.arange(len(image_indices)), primary_indices).tolist():
        indices_by_image[image_indices[row_index]].append(row_index)
    return primary_indices, {str(labels.hashes[image]): rows for image, rows in indices_by_image.items()}

"""A split that the user defines in a CSV file with the columns `image` and `split`."""

import logging
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from facelab.console import format_count, format_list
from facelab.data.faces import Faces
from facelab.data.ingest.discovery import normalize_name
from facelab.data.splits.partition import require_valid_split
from facelab.errors import require
from facelab.storage.csv_io import read_csv_columns

logger = logging.getLogger(__name__)

_SPLITS_BY_LABEL = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_MAX_LISTED_MATCHES = 3


class _Assignment(NamedTuple):
    location: str
    image: str
    split: str


def read_split_assignments(faces: Faces, path: Path) -> np.ndarray:
    """Return "train" or "test" for each of `faces`, or "" if the file at `path` does not list it."""
    splits = np.full(len(faces), "", dtype="U5")
    indices_by_file_name = defaultdict(list)
    for index, name in enumerate(faces.names):
        indices_by_file_name[_get_components(name)[-1]].append(index)

    unmatched_images = []
    for location, image, split in _read_assignments(path):
        indices = _match_image_path(image, indices_by_file_name[_get_components(image)[-1]], faces.names)
        if not indices:
            unmatched_images.append(image)
            continue
        matched_names = format_list(faces.names[indices].tolist(), _MAX_LISTED_MATCHES)
        require(len(indices) == 1, f"{location}: {image} could be {matched_names}")
        require(splits[indices[0]] in ("", split), f"{location}: {image} is in both train and test")
        splits[indices[0]] = split

    require(
        {"train", "test"} <= set(splits),
        f"{path} must put images in both train and test: name images like {faces.names[0]}",
    )
    require_valid_split(faces[splits == "train"], faces[splits == "test"], str(path))
    if unmatched_images:
        logger.warning(
            f"{path} lists {format_count(len(unmatched_images), 'image')} not among the usable ones: "
            f"{format_list(unmatched_images)}"
        )
    if unlisted_images := faces.names[splits == ""].tolist():
        logger.warning(
            f"Excluded {format_count(len(unlisted_images), 'image')} that {path} does not list: "
            f"{format_list(unlisted_images)}"
        )
    return splits


def _get_components(image_path: str) -> tuple[str, ...]:
    """Return the case-folded components of a POSIX or Windows path, at least one."""
    return PurePosixPath(normalize_name(image_path).replace("\\", "/").casefold()).parts or ("",)


def _match_image_path(image_path: str, indices: list[int], names: np.ndarray) -> list[int]:
    """Return the `indices` of the `names` that equal `image_path` or, if none does, end like it.

    Either path may be the longer one, so a bare file name and an absolute path both match.
    """
    if exact_matches := [index for index in indices if names[index] == image_path]:
        return exact_matches
    components = _get_components(image_path)

    def has_same_suffix(index: int) -> bool:
        other_components = _get_components(names[index])
        length = min(len(components), len(other_components))
        return components[-length:] == other_components[-length:]

    return list(filter(has_same_suffix, indices))


def _read_assignments(path: Path) -> list[_Assignment]:
    assignments = []
    for location, cells in read_csv_columns(path, ("image", "split")):
        if label := cells["split"]:  # any other row is a comment, or an image that is logged as unlisted
            require(
                label.casefold() in _SPLITS_BY_LABEL,
                f"{location}: split must be train or test, not {label!r}",
            )
            require(cells["image"], f"{location}: the image column is empty")
            assignments.append(_Assignment(location, cells["image"], _SPLITS_BY_LABEL[label.casefold()]))
    return assignments

"""An auxiliary directory, which may be too large to scan or to hold in one piece.

It is read in shards of whole identities. Each shard is cached and compared with the experiment's images by
itself, so time grows linearly, and the faces are collected in a memory-mapped file.
"""

import logging
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from facelab.console import format_count, format_list, track_progress
from facelab.data.faces import Faces
from facelab.data.ingest.face_loader import load_faces
from facelab.data.ingest.framing import (
    are_mostly_aligned,
    are_mostly_cropped,
    locate_aligned_face,
    sample_image_sizes,
)
from facelab.data.ingest.scanner import Scanner
from facelab.data.sources.directory import DirectorySource, remove_conflicting_duplicates
from facelab.storage.locations import get_cache_directory
from facelab.storage.permissions import create_private_directory
from facelab.vision.alignment import Crop

logger = logging.getLogger(__name__)

_MIN_SHARD_SIZE = 4096  # files
_MIN_IMAGES_PER_IDENTITY = 2
_MAPPED_COLUMNS = ("images", "thumbnails")


def iterate_shards(directory: Path, crop: Crop) -> Iterator[Faces]:
    """Yield the faces of the identities in `directory` that have two distinct images, a shard at a time."""
    source = DirectorySource(directory, _MIN_IMAGES_PER_IDENTITY)
    identities_by_file = source.list_files()
    scanner = _create_scanner(list(identities_by_file), crop, directory)
    shards = _divide_into_shards(identities_by_file)
    del identities_by_file
    excluded: list[str] = []
    for index in track_progress(
        range(len(shards)), "Auxiliary images", unit=" shards", disable=len(shards) == 1
    ):
        files = shards.pop(0)  # a path takes more memory once it has been parsed
        faces = remove_conflicting_duplicates(load_faces(source.path, files, scanner, ["auxiliary", index]))
        counts = dict.fromkeys(files.values(), 0) | faces.count_images_by_identity()
        too_few = [identity for identity, count in counts.items() if count < _MIN_IMAGES_PER_IDENTITY]
        excluded += too_few
        yield faces[~np.isin(faces.people, too_few)]
    if excluded:
        logger.warning(
            f"Excluded {format_count(len(excluded), 'identity', 'identities')} in {directory} with "
            f"fewer than {_MIN_IMAGES_PER_IDENTITY} usable, distinct images: {format_list(excluded)}"
        )


def concatenate_shards(shards: Iterable[Faces]) -> Faces | None:
    """Return the faces of all `shards`, if there are any, with their pixels in unnamed cache files."""
    create_private_directory(get_cache_directory())
    parts: dict[str, list[np.ndarray]] = {}
    first, group_count = None, 0
    with (
        tempfile.TemporaryFile(dir=get_cache_directory()) as image_file,
        tempfile.TemporaryFile(dir=get_cache_directory()) as thumbnail_file,
    ):
        files = dict(zip(_MAPPED_COLUMNS, (image_file, thumbnail_file), strict=True))
        for shard in filter(len, shards):
            first = first or shard[[0]]
            for name, column in replace(shard, groups=shard.groups + group_count).columns.items():
                if name in files:
                    files[name].write(np.ascontiguousarray(column).data)
                else:
                    parts.setdefault(name, []).append(column)
            group_count += int(shard.groups.max()) + 1
        if first is None:
            return None
        columns: dict[str, Any] = {name: np.concatenate(arrays) for name, arrays in parts.items()}
        for name, file in files.items():
            file.flush()
            columns[name] = np.asarray(np.memmap(file, np.uint8)).reshape(-1, *first.columns[name].shape[1:])
    return Faces(first.crop, **columns)


def _create_scanner(files: Sequence[Path], crop: Crop, directory: Path) -> Scanner:
    """Return the scanner that frames `files` most like the experiment's faces, whose crop is `crop`."""
    sizes, aligned_crop = sample_image_sizes(files), replace(crop, method="aligned")
    if crop.method == "none":  # the auxiliary images may be uncropped even so
        return Scanner(crop if are_mostly_cropped(sizes) else aligned_crop)
    if are_mostly_aligned(sizes):
        logger.info(f"The images in {directory} are taken as aligned already.")
        return Scanner(aligned_crop, locate=locate_aligned_face)
    return Scanner(crop)


def _divide_into_shards(identities_by_file: dict[Path, str]) -> list[dict[Path, str]]:
    """Divide files that are ordered by identity, without dividing any identity's."""
    shards: list[dict[Path, str]] = [{}]
    previous_identity = None
    for file, identity in identities_by_file.items():
        if identity != previous_identity and len(shards[-1]) >= _MIN_SHARD_SIZE:
            shards.append({})
        shards[-1][file] = previous_identity = identity
    return shards

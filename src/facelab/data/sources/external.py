"""Identities outside an experiment: auxiliary ones for pretraining, and impostors for open-set tests."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from facelab.console import format_count, format_list
from facelab.data.faces import Faces
from facelab.data.ingest.discovery import iterate_files, normalize_name
from facelab.data.ingest.face_loader import load_faces
from facelab.data.ingest.scanner import Scanner
from facelab.data.sources.auxiliary import concatenate_shards, iterate_shards
from facelab.data.sources.lfw import LFWExternal
from facelab.data.splits.partition import exclude_known_identities
from facelab.errors import require
from facelab.vision.alignment import Crop

logger = logging.getLogger(__name__)


def parse_external_source(value: object, key: str) -> Path | str | None:
    """Validate the config `value` of `key`, and return "lfw", None or an existing directory."""
    if value in ("lfw", None):
        return "lfw" if value else None
    directory = Path(str(value)).expanduser()
    require(
        directory.is_dir(), f"{key} must be lfw, null or a directory, and there is no directory {directory}"
    )
    return directory


def load_auxiliary_faces(source: Path | str | None, *known: Faces) -> Faces | None:
    """Return the faces of `source` without the `known` identities, or None if fewer than two remain."""
    if source is None:
        return None
    crop = known[0].crop
    if isinstance(source, Path):
        faces = concatenate_shards(_remove_known_identities(iterate_shards(source, crop), known, source))
    else:
        (faces,) = _remove_known_identities([load_lfw_auxiliary(crop)], known, source)
    return faces if faces and len(faces.classes) >= 2 else None


def load_lfw_auxiliary(crop: Crop) -> Faces:
    """Return all of LFW's auxiliary identities. They are aligned even if `crop`'s method is `none`."""
    return LFWExternal().load(replace(crop, method="auto") if crop.method == "none" else crop)


def load_impostor_faces(source: Path | str, *known: Faces) -> Faces:
    """Return the primary face of each image in `source`, in any layout, without the `known` identities."""
    (faces,) = _remove_known_identities([load_impostor_candidates(source, known[0].crop)], known, source)
    require(len(faces), f"strangers={source} has no usable image of an identity outside the data")
    return faces


def load_impostor_candidates(source: Path | str, crop: Crop) -> Faces:
    """Return the primary face of each image in `source`, whoever it shows."""
    if isinstance(source, Path):
        files = {file: normalize_name(file.parts[len(source.parts)]) for file in iterate_files(source)}
        require(files, f"there are no images in {source}")
        return load_faces(source, files, Scanner(crop), "strangers")
    require(crop.method != "none", "strangers=lfw must be cropped like the data: use data.crop=aligned")
    return LFWExternal(impostors=True).load(crop)


def _remove_known_identities(
    shards: Iterable[Faces], known: Sequence[Faces], source: Path | str
) -> Iterator[Faces]:
    """Drop the identities that share a name or an image with `known`."""
    shared: list[str] = []
    for shard in shards:
        faces = exclude_known_identities(shard, *known)
        shared += np.setdiff1d(shard.people, faces.people).tolist()
        yield faces
    if isinstance(source, Path) and shared:
        identities = format_count(len(shared), "identity", "identities")
        logger.warning(
            f"Excluded {identities} in {source} whose name or image the data also has: {format_list(shared)}"
        )

"""Exporting a job's face images as directories with a manifest, for other tools."""

import csv
import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from facelab.console import format_list
from facelab.data.dataset import Split
from facelab.data.ingest.identity_names import get_directory_names
from facelab.data.synthetic import SyntheticFaces
from facelab.errors import require
from facelab.parallel import map_in_threads
from facelab.reporting.image_grid import save_image
from facelab.storage.csv_io import write_csv
from facelab.storage.paths import is_within

logger = logging.getLogger(__name__)

_MANIFEST_FILE = "manifest.csv"
_MANIFEST_COLUMNS = ("image", "split", "person", "photo")
_SPLITS = ("train", "test", "synthetic")


def require_exportable(directory: Path, input_directories: Mapping[str, Path]) -> None:
    """Raise if an export to `directory` would be read back as input, or replace more than an earlier export.

    Args:
        input_directories: The directories that the job reads, by their config key.
    """
    outputs = [directory / split_name for split_name in _SPLITS]
    for key, source in input_directories.items():
        overlaps = any(is_within(output, source) or is_within(source, output) for output in outputs)
        require(not overlaps, f"export={directory} overlaps {key} ({source}): export to another directory")
    require(
        directory.is_dir() or not directory.exists(), f"export needs a directory, and {directory} is a file"
    )
    exported = set(_list_exported_files(directory))
    existing = [
        *directory.glob(_MANIFEST_FILE),
        *(path for output in outputs for path in output.glob("**/[!.]*")),
    ]
    conflicts = [str(path) for path in existing if path.is_file() and path not in exported]
    require(
        not conflicts,
        f"{directory} holds other files ({format_list(conflicts, 1)}): export to a new directory",
    )


def export_faces(directory: Path, split: Split, synthetic: SyntheticFaces) -> None:
    """Write the training, test and synthetic images as SPLIT/IDENTITY/INDEX.png, replacing an earlier export.

    The manifest's `photo` is the file that an image was cropped from or, if synthetic, whose fold it shares.
    """
    for path in reversed(_list_exported_files(directory)):  # the manifest last
        path.unlink(missing_ok=True)
    train, test = split
    directory_names = get_directory_names(train.classes.tolist())
    identities_by_split = (train.people, test.people, synthetic.people)
    sources_by_split = (train.names, test.names, train.names[synthetic.origins])
    rows = [
        (f"{split_name}/{directory_names[identity]}/{index:06}.png", split_name, identity, source)
        for split_name, identities, sources in zip(
            _SPLITS, identities_by_split, sources_by_split, strict=True
        )
        for index, (identity, source) in enumerate(zip(identities.tolist(), sources.tolist(), strict=True), 1)
    ]
    # The manifest is written first, so that the next export recognizes an interrupted one.
    write_csv(directory / _MANIFEST_FILE, _MANIFEST_COLUMNS, rows)
    paths = [directory / relative_path for relative_path, *_ in rows]
    images = np.concatenate([train.images, test.images, synthetic.images])
    list(map_in_threads(lambda index: save_image(paths[index], images[index]), range(len(paths))))
    logger.info(
        f"Exported {len(train):,} training, {len(test):,} test and {len(synthetic):,} synthetic images."
    )


def _list_exported_files(directory: Path) -> list[Path]:
    """Return an earlier export's manifest, and then those of its images that exist."""
    manifest_path = directory / _MANIFEST_FILE
    if not manifest_path.is_file():
        return []
    with manifest_path.open(newline="", encoding="utf-8", errors="replace") as file:
        header, *rows = list(csv.reader(file)) or [[]]
    if tuple(header) != _MANIFEST_COLUMNS:
        return []
    listed = {row[0] for row in rows if row}
    existing = [path for split_name in _SPLITS for path in directory.glob(f"{split_name}/*/*.png")]
    return [manifest_path, *(path for path in existing if path.relative_to(directory).as_posix() in listed)]

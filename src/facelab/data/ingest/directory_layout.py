"""The identities, and the train/test split, that a dataset's directory names define."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from facelab.console import format_count, format_list
from facelab.data.ingest.discovery import is_directory, iterate_files, list_visible_entries, normalize_name
from facelab.data.ingest.identity_names import get_name_key

logger = logging.getLogger(__name__)

_SPLIT_DIRECTORY_NAME = re.compile(
    r"(?:(?P<train>train(?:ing)?)|(?P<test>test(?:ing)?)|(?P<validation>val(?:id(?:ation)?)?|dev|eval(?:uation)?))"
    r"[ .-]?(?:sets?|data(?:set)?|images|imgs|photos|faces|dir|split)?"
)
# `facelab group` writes these beside the groups' directories.
UNGROUPED_DIRECTORY_NAME, CROP_INDEX_NAME = "ungrouped", "originals.csv"
_CONTACT_SHEET_PREFIX = "contact_sheet"


def list_images_by_identity(root: Path) -> dict[str, list[Path]]:
    """Return the files of each identity's directory in `root`, or in its train and test directories.

    Directories whose names have the same `get_name_key` are merged into one identity.
    """
    directories_by_key = defaultdict(list)
    for directory in _list_identity_directories(root):
        directories_by_key[get_name_key(normalize_name(directory.name))].append(directory)
    files_by_identity = {}
    for directories in directories_by_key.values():
        spellings = [normalize_name(name) for name in dict.fromkeys(path.name for path in directories)]
        identity = min((spelling.strip() or "_" for spelling in spellings), key=_rank_spelling)
        if len(spellings) > 1:
            logger.warning(
                f"Merged {len(spellings)} directories as one identity, {identity}: "
                f"{format_list(list(map(repr, spellings)))}"
            )
        files_by_identity[identity] = [file for path in directories for file in iterate_files(path)]
    return dict(sorted(files_by_identity.items()))


def infer_directory_splits(names: Sequence[str]) -> np.ndarray | None:
    """Return "train" or "test" for each path like train/Ada/1.jpg or Ada/train/1.jpg; None for other layouts.

    Validation images are training images if there are test images too, and else test images.
    """
    components = [name.split("/") for name in names]
    for depth in (0, 1):
        splits = np.array([_parse_split_name(parts[depth]) if len(parts) > 2 else "" for parts in components])
        if "" not in splits and "train" in splits and len(set(splits)) > 1:
            return np.where(splits == ("test" if "test" in splits else "validation"), "test", "train")
    return None


def _list_identity_directories(root: Path) -> list[Path]:
    """Return the directories that are named after identities, and log whatever lies beside them."""
    directories, unlabeled_paths = _list_directories_and_files(root)
    directories = [path for path in directories if path.name != UNGROUPED_DIRECTORY_NAME]
    if _are_split_directories(directories):
        split_directories = [path for path in directories if _parse_split_name(path.name)]
        unlabeled_paths += [path for path in directories if path not in split_directories]
        directories = []
        for subdirectories, files in map(_list_directories_and_files, split_directories):
            directories += subdirectories
            unlabeled_paths += files
    names = [
        normalize_name(path.relative_to(root))
        for path in unlabeled_paths
        if not path.name.startswith((_CONTACT_SHEET_PREFIX, CROP_INDEX_NAME))
    ]
    if names and directories:
        logger.warning(
            f"Skipped {format_count(len(names), 'file')}, in no identity's directory: {format_list(names)}"
        )
    return directories


def _list_directories_and_files(directory: Path) -> tuple[list[Path], list[Path]]:
    entries = list_visible_entries(directory)
    subdirectories = [Path(entry) for entry in entries if is_directory(entry)]
    return subdirectories, [Path(entry) for entry in entries if not is_directory(entry)]


def _are_split_directories(directories: list[Path]) -> bool:
    """Return whether `directories` are splits. Val and Dev are also personal names, so they prove nothing."""
    splits = [_parse_split_name(directory.name) for directory in directories]
    return ("test" in splits or all(splits)) and any(
        split == "train" and any(map(is_directory, list_visible_entries(directory)))
        for directory, split in zip(directories, splits, strict=True)
    )


def _parse_split_name(directory_name: str) -> str:
    """Return "train", "test" or "validation", or "" if `directory_name` names no split."""
    match = _SPLIT_DIRECTORY_NAME.fullmatch(get_name_key(normalize_name(directory_name)))
    return (match and match.lastgroup) or ""


def _rank_spelling(name: str) -> tuple[bool, bool, int, str]:
    """Return a sort key that prefers mixed case, then no underscores, then fewer characters."""
    return name.islower() or name.isupper(), "_" in name, len(name), name

"""Lists of image pairs for verification, from a CSV or in the format of LFW's pairs.txt."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from facelab.console import format_list
from facelab.data.identity_groups import unify_group_names
from facelab.errors import FacelabError, require
from facelab.storage.csv_io import CsvRow, read_csv_columns, read_user_text

logger = logging.getLogger(__name__)

DEFAULT_FOLD_COUNT = 10
_REQUIRED_COLUMNS = ("image_a", "image_b", "same")
_GENUINE_LABELS = ("1", "true", "yes", "y", "same", "genuine", "match")
_IMPOSTOR_LABELS = ("0", "false", "no", "n", "different", "impostor", "mismatch")
_NUMBER = re.compile(r"\d+(?:[.,]\d*)?(?:e[+-]?\d+)?")  # pandas writes 1.0, and NumPy 1.000e+00
_LFW_HEADER = re.compile(r"(\d{1,9})(?:\s+(\d{1,9}))?")
_LFW_PAIR = re.compile(r"(\S+)\s+(\d{1,9})\s+(?:(\S+)\s+)?(\d{1,9})")
_MAX_LISTED_ROWS = 3


@dataclass(frozen=True)
class PairList:
    """N pairs among M images."""

    image_names: np.ndarray  # str (M,)
    indices: np.ndarray  # int (N, 2), into `image_names`
    is_genuine: np.ndarray  # bool (N,): whether both images show one identity
    folds: np.ndarray  # int (N,), from 0
    identities: np.ndarray | None = None  # str (M,), if the list names them
    groups: np.ndarray | None = None  # str (N,)

    def __len__(self) -> int:
        return len(self.indices)

    @classmethod
    def from_names(
        cls, path: Path, names: Sequence[Sequence[str]], is_genuine: np.ndarray, folds: np.ndarray | None
    ) -> Self:
        """Validate the pairs of the file at `path`, whose image `names` are POSIX paths.

        The images' directories name their identities, if that agrees with every pair's label.
        """
        genuine_count, impostor_count = int(is_genuine.sum()), int((~is_genuine).sum())
        require(
            min(genuine_count, impostor_count) >= 2,
            f"{path} has {genuine_count:,} genuine and {impostor_count:,} impostor pairs: it needs 2 of each",
        )
        if folds is None:
            folds = assign_blocks(is_genuine, min(DEFAULT_FOLD_COUNT, genuine_count, impostor_count))
            logger.info(f"{path} defines no folds, so it is divided into {folds.max() + 1}, in its order.")
        for label, mask in (("genuine", is_genuine), ("impostor", ~is_genuine)):
            require(
                len(np.unique(folds[mask])) >= 2,
                f"{path} has {label} pairs in only one fold, and each fold's threshold comes from the others",
            )
        image_names, indices = np.unique(np.array(names, str), return_inverse=True)
        identities = np.array([PurePosixPath(name).parent.name for name in image_names.tolist()], str)
        names_identities = np.array_equal(identities[indices[:, 0]] == identities[indices[:, 1]], is_genuine)
        return cls(image_names, indices, is_genuine, folds, identities if names_identities else None)

    def infer_identity_labels(self) -> np.ndarray:
        """Return an integer (M,) for each image's identity: by name, or else as genuine pairs link them."""
        if self.identities is not None:
            return np.unique(self.identities, return_inverse=True)[1]
        links = self.indices[self.is_genuine]
        adjacency = coo_array((np.ones(len(links)), tuple(links.T)), shape=(len(self.image_names),) * 2)
        return connected_components(adjacency, directed=False)[1]


def assign_blocks(is_genuine: np.ndarray, block_count: int) -> np.ndarray:
    """Return a block index (N,): block k has the k-th part of the genuine and of the impostor pairs.

    For LFW's order these are its official folds, and a list that is sorted by label gets balanced ones.
    """
    blocks = np.zeros(len(is_genuine), int)
    for mask in (is_genuine, ~is_genuine):
        blocks[mask] = np.arange(mask.sum()) * block_count // max(1, mask.sum())
    return blocks


def is_lfw_list(path: Path) -> bool:
    """Return whether the first two lines of a text file could start a list in LFW's format."""
    lines = [line.strip() for line in read_user_text(path).splitlines() if line.strip()][:2]
    return bool(lines) and all(_LFW_HEADER.fullmatch(line) or _LFW_PAIR.fullmatch(line) for line in lines)


def read_lfw_list(path: Path) -> PairList:
    """Read lines `NAME I J` for genuine pairs, and `NAME I OTHER J` for impostor pairs.

    An optional first line has the number of folds, if there are several, and of each kind of pair in a fold.
    """
    lines = [(number, line.strip()) for number, line in enumerate(read_user_text(path).splitlines(), 1)]
    lines = [(number, line) for number, line in lines if line]
    header = _LFW_HEADER.fullmatch(lines[0][1]) if lines else None
    names, is_genuine = [], []
    for number, line in lines[bool(header) :]:
        if not (match := _LFW_PAIR.fullmatch(line)):
            raise FacelabError(f"{path}, line {number}: expected NAME I J, or NAME I OTHER J")
        identity, first, other, second = match.groups()
        require(other != identity, f"{path}, line {number}: an impostor pair names {identity} twice")
        images = ((identity, first), (other or identity, second))
        names.append([f"{name}/{name}_{int(index):04}.jpg" for name, index in images])
        is_genuine.append(other is None)
    folds = None
    if header:
        fold_count, fold_size = int(header[1]) if header[2] else 1, 2 * int(header[2] or header[1])
        require(
            len(names) == fold_count * fold_size,
            f"{path} has {len(names):,} pairs, but its first line announces {fold_count * fold_size:,}",
        )
        folds = np.arange(len(names)) // fold_size if fold_count > 1 else None
    return PairList.from_names(path, names, np.array(is_genuine, bool), folds)


def read_csv_list(path: Path) -> PairList:
    """Read a CSV with the columns `image_a`, `image_b` and `same`, and optionally `fold` and `group`."""
    rows, comments = list[CsvRow](), list[CsvRow]()
    for row in read_csv_columns(path, _REQUIRED_COLUMNS, ("fold", "group")):
        is_comment = sum(map(bool, row.cells.values())) == 1
        (comments if is_comment else rows).append(row)
    if comments:
        texts = [repr("".join(row.cells.values())) for row in comments]
        logger.warning(
            f"Skipped the rows of {path} with only one cell: {format_list(texts, _MAX_LISTED_ROWS)}"
        )
    names, is_genuine, labels_by_pair = [], [], dict[frozenset[str], bool]()
    for row in rows:
        pair = [_parse_image_name(row, column) for column in ("image_a", "image_b")]
        label = _parse_label(row)
        require(label or pair[0] != pair[1], f"{row.location}: an impostor pair has {pair[0]} twice")
        require(
            labels_by_pair.setdefault(frozenset(pair), label) == label,
            f"{row.location}: an earlier line gives this pair the opposite label",
        )
        names.append(pair)
        is_genuine.append(label)
    pair_list = PairList.from_names(path, names, np.array(is_genuine, bool), _parse_folds(rows))
    groups = unify_group_names([row.cells["group"] for row in rows], path)
    return replace(pair_list, groups=np.array(groups, str)) if any(groups) else pair_list


def _parse_image_name(row: CsvRow, column: str) -> str:
    require(row.cells[column], f"{row.location}: the {column} column is empty")
    return PurePosixPath(row.cells[column].replace("\\", "/")).as_posix()


def _normalize_cell(text: str) -> int | str:
    """Return the integer that `text` spells in any notation, or else `text` in lower case."""
    text = text.casefold()
    if _NUMBER.fullmatch(text) and (number := float(text.replace(",", "."))).is_integer():
        return int(number)
    return text


def _parse_label(row: CsvRow) -> bool:
    label = str(_normalize_cell(row.cells["same"]))
    require(
        label in _GENUINE_LABELS + _IMPOSTOR_LABELS,
        f"{row.location}: same must be 1 or 0, not {row.cells['same']!r}",
    )
    return label in _GENUINE_LABELS


def _parse_folds(rows: Sequence[CsvRow]) -> np.ndarray | None:
    """Return each row's fold index, with numbered folds in their order, or None if no row has a fold."""
    if not any(row.cells["fold"] for row in rows):
        return None
    for row in rows:
        require(row.cells["fold"], f"{row.location}: the fold column is empty, unlike in other rows")
    labels = [_normalize_cell(row.cells["fold"]) for row in rows]
    ordered = sorted(set(labels), key=lambda label: (isinstance(label, str), label))
    index_by_label = {label: index for index, label in enumerate(ordered)}
    require(
        2 * len(ordered) <= len(rows),
        f"{rows[0].location}: the fold column has {len(ordered):,} values for {len(rows):,} pairs",
    )
    return np.array([index_by_label[label] for label in labels])

"""Groups of identities, such as demographic ones, from a CSV with the columns `identity` and `group`."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from facelab.console import format_count, format_list
from facelab.data.ingest.discovery import normalize_name
from facelab.data.ingest.identity_names import get_name_key
from facelab.errors import require
from facelab.storage.csv_io import read_csv_columns

logger = logging.getLogger(__name__)

NO_GROUP = ""
_MAX_GROUPS = 1000
_MAX_LISTED_NAMES = 5


@dataclass(frozen=True)
class IdentityGroups:
    """Each identity's group, by the identity's `get_name_key`."""

    groups_by_key: dict[str, str]

    @classmethod
    def from_csv(cls, path: Path) -> Self:
        require(path.is_file(), f"there is no groups file at {path}")
        rows = [row for row in read_csv_columns(path, ("identity", "group")) if row.cells["group"]]
        require(rows, f"{path} assigns no identity to a group")
        groups_by_key: dict[str, str] = {}
        groups = unify_group_names([row.cells["group"] for row in rows], path)
        for (location, cells), group in zip(rows, groups, strict=True):
            require(cells["identity"], f"{location}: the identity column is empty")
            first_group = groups_by_key.setdefault(get_name_key(cells["identity"]), group)
            require(
                first_group == group,
                f"{location}: {cells['identity']} is in both {first_group} and {group}: "
                "use a file for each attribute",
            )
        return cls(groups_by_key)

    def get_groups(self, identities: np.ndarray) -> np.ndarray:
        """Return the group (N,) of each of `identities` (N,), or `NO_GROUP` for one that is not listed."""
        names, indices = np.unique(identities, return_inverse=True)
        return np.array([self.groups_by_key.get(get_name_key(name), NO_GROUP) for name in names], str)[
            indices
        ]

    def check_coverage(self, identities: np.ndarray) -> None:
        """Raise if none of the tested `identities` has a group, and otherwise log those that have none."""
        names = np.unique(identities)
        unlisted = names[self.get_groups(names) == NO_GROUP].tolist()
        listing = format_list(unlisted, _MAX_LISTED_NAMES)
        require(len(unlisted) < len(names), f"data.groups_file has none of the tested identities: {listing}")
        if unlisted:
            count = format_count(len(unlisted), "identity", "identities")
            logger.warning(f"data.groups_file has no group for {count}, counted only overall: {listing}")


def unify_group_names(names: Iterable[str], path: Path) -> list[str]:
    """Return `names`, in which those that differ only in case or spacing have the first one's spelling."""
    spellings: dict[str, str] = {}
    unified = [spellings.setdefault(get_name_key(name), normalize_name(name)) for name in names]
    require(
        len(spellings) <= _MAX_GROUPS, f"{path} has {len(spellings):,} groups: the limit is {_MAX_GROUPS:,}"
    )
    return unified

"""Synthetic training images. They have their own type, so that none can be mistaken for a real image."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from facelab.data.faces import Faces

_COLUMNS = ("images", "people", "origins")


@dataclass(frozen=True)
class SyntheticFaces:
    images: np.ndarray  # uint8, (N, H, W) or (N, H, W, 3)
    people: np.ndarray  # (N,)
    origins: np.ndarray  # (N,): the training row that each was made from
    weight: float = 1.0  # of each; a real image has 1
    keep_real: bool = True  # if false, real images have weight 0, and only score the folds
    filter_pass_rate: float | None = None  # None if no identity filter was applied

    @classmethod
    def create_empty(cls, train: Faces) -> SyntheticFaces:
        return cls(train.images[:0], train.people[:0], np.zeros(0, int))

    def __len__(self) -> int:
        return len(self.origins)

    def __getitem__(self, indices: Any) -> SyntheticFaces:
        return replace(self, **{name: getattr(self, name)[indices] for name in _COLUMNS})

    def concatenate(self, other: SyntheticFaces) -> SyntheticFaces:
        """Return these images followed by `other`'s, with this set's weight and pass rate."""
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in _COLUMNS
        }
        return replace(self, **columns)

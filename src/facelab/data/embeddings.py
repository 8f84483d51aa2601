"""What an embedder makes of faces: a vector and a quality for each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class Embeddings:
    """N embedded faces. Indexing with a slice, a mask or an array of indices selects faces."""

    vectors: np.ndarray  # float32 (N, D); a face network's have unit length
    qualities: np.ndarray  # float32 (N,), from 0 for an unrecognizable face to 1

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, indices: Any) -> Embeddings:
        return Embeddings(self.vectors[indices], self.qualities[indices])

    @classmethod
    def concatenate(cls, parts: Sequence[Embeddings]) -> Self:
        return cls(
            np.concatenate([part.vectors for part in parts]),
            np.concatenate([part.qualities for part in parts]),
        )

"""Real and synthetic images, as the rows that an estimator is fitted on."""

from typing import NamedTuple, Self

import numpy as np

from facelab.data.faces import Faces
from facelab.data.synthetic import SyntheticFaces


class TrainingSet(NamedTuple):
    """N rows: the real images in the order of `train`, and then the synthetic ones."""

    train: Faces
    images: np.ndarray  # (N, ...)
    origins: np.ndarray  # (N,): the row of `train` that each row is, or was made from
    weights: np.ndarray  # (N,): sample weights

    @classmethod
    def from_faces(cls, train: Faces, synthetic: SyntheticFaces | None = None) -> Self:
        if not synthetic:
            return cls(train, train.images, np.arange(len(train)), np.ones(len(train)))
        weights = np.repeat([float(synthetic.keep_real), synthetic.weight], [len(train), len(synthetic)])
        images = np.concatenate([train.images, synthetic.images])
        return cls(train, images, np.r_[np.arange(len(train)), synthetic.origins], weights)

    @property
    def people(self) -> np.ndarray:
        """The identity of each row."""
        return self.train.people[self.origins]

    @property
    def groups(self) -> np.ndarray:
        """A number for each row, equal for rows that derive from one image."""
        return self.train.groups[self.origins]

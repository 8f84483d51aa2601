"""Borrowing variation from real images of other identities."""

from dataclasses import dataclass

import numpy as np

from facelab.augmentation.base import CountedAugmenter, Resources
from facelab.augmentation.borrowing import borrow_variation
from facelab.augmentation.identity_filter import filter_by_identity
from facelab.data.faces import Faces
from facelab.data.synthetic import SyntheticFaces
from facelab.errors import require_choice

_DONOR_STREAM = 7  # separates this use of the seed from the others


@dataclass(frozen=True, kw_only=True)
class Donors(CountedAugmenter):
    """The donors are the auxiliary identities or, without any, the other identities of the training set."""

    kind = "donors"
    needs = frozenset({"auxiliary"})
    filter: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("augmentation.filter", self.filter, (True, False))

    def make(self, train: Faces, resources: Resources) -> SyntheticFaces:
        origins, flip_mask = self.assign_origins(train, resources.seed)
        rng, pool = np.random.default_rng([resources.seed, _DONOR_STREAM]), resources.auxiliary or train
        donor_indices = np.empty(len(origins), int)
        for identity in train.classes:
            identity_mask = train.people[origins] == identity
            donor_indices[identity_mask] = rng.choice(
                np.flatnonzero(pool.people != identity), identity_mask.sum()
            )
        images = borrow_variation(
            train, pool.images[donor_indices], origins, flip_mask, self.strength, resources.seed
        )
        synthetic = self.synthetic(images, train, origins)
        return filter_by_identity(synthetic, train) if self.filter else synthetic

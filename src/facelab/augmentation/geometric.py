"""The controls: augmentation that needs no model."""

from dataclasses import dataclass

import numpy as np

from facelab.augmentation.base import Augmenter, CountedAugmenter, Resources
from facelab.augmentation.warping import apply_random_affine
from facelab.data.faces import Faces
from facelab.data.synthetic import SyntheticFaces


@dataclass(frozen=True, kw_only=True)
class NoAugmentation(Augmenter):
    """Adds nothing, and keeps the real images whatever `keep_real` is."""

    kind = "none"

    def make(self, train: Faces, resources: Resources) -> SyntheticFaces:
        return SyntheticFaces.create_empty(train)


@dataclass(frozen=True, kw_only=True)
class Flip(Augmenter):
    """Adds the horizontal flip of each image."""

    kind = "flip"

    def make(self, train: Faces, resources: Resources) -> SyntheticFaces:
        return self.synthetic(train.images[:, :, ::-1], train, np.arange(len(train)))


@dataclass(frozen=True, kw_only=True)
class Geometric(CountedAugmenter):
    """Adds images that are flipped, rotated, scaled and translated at random."""

    kind = "geometric"

    def make(self, train: Faces, resources: Resources) -> SyntheticFaces:
        origins, flip_mask = self.assign_origins(train, resources.seed)
        images = apply_random_affine(train.images[origins], flip_mask, self.strength, resources.seed)
        return self.synthetic(images, train, origins)

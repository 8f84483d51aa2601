"""An augmentation: each image once more, under a random gamma curve."""

from dataclasses import dataclass

import numpy as np

from facelab.augmentation.base import Augmenter


@dataclass(frozen=True, kw_only=True)
class RandomGamma(Augmenter):
    log_std: float = 0.3

    def make(self, train, resources):
        gammas = np.random.default_rng(resources.seed).lognormal(0, self.log_std, len(train))
        images = np.stack(
            [255 * (image / 255) ** gamma for image, gamma in zip(train.images, gammas, strict=True)]
        )
        return self.synthetic(images.round().astype(np.uint8), train, origins=np.arange(len(train)))

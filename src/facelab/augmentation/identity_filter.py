"""Replacing synthetic images that a recognizer takes for another identity."""

from dataclasses import replace

import numpy as np

from facelab.data.faces import Faces
from facelab.data.synthetic import SyntheticFaces
from facelab.features.fusion import Fusion
from facelab.storage.archive import Archive
from facelab.storage.cache import CacheEntry
from facelab.vision.alignment import convert_to_gray

_BATCH_SIZE = 1024
_RIDGE_ALPHA = 0.1


class IdentityFilter:
    """The most accurate recognizer that needs no outside data, fitted on the training images."""

    def __init__(self, train: Faces) -> None:
        self.classes = train.classes
        self.fusion = Fusion(alphas=[_RIDGE_ALPHA]).fit(convert_to_gray(train.images), train.people)

    def check_identities(self, images: np.ndarray, identities: np.ndarray) -> np.ndarray:
        """Return a mask (N,) of the uint8 `images` (N, ...) that are predicted as their `identities` (N,)."""
        batches = np.array_split(convert_to_gray(images), 1 + len(images) // _BATCH_SIZE)
        labels = np.concatenate([self.fusion.transform(batch).argmax(axis=1) for batch in batches])
        return self.classes[labels] == identities


def filter_by_identity(synthetic: SyntheticFaces, train: Faces) -> SyntheticFaces:
    """Replace each rejected image by an accepted one of its identity, and record the pass rate.

    The count stays equal to the control's. An identity without any accepted image keeps its own.
    """

    def compute_mask() -> Archive:
        return Archive(
            arrays={"passed": IdentityFilter(train).check_identities(synthetic.images, synthetic.people)}
        )

    entry = CacheEntry.from_inputs(
        "identity filter", __name__, synthetic.images, synthetic.people, train.fingerprint
    )
    pass_mask, indices = entry.get_or_build(compute_mask).arrays["passed"], np.arange(len(synthetic))
    for identity in np.unique(synthetic.people[pass_mask]):
        identity_mask = synthetic.people == identity
        rejected = np.flatnonzero(identity_mask & ~pass_mask)
        indices[rejected] = np.resize(np.flatnonzero(identity_mask & pass_mask), len(rejected))
    return replace(synthetic[indices], filter_pass_rate=float(pass_mask.mean()))

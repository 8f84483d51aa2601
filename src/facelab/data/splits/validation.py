"""Holding out training images for a network's validation loss."""

import numpy as np

from facelab.data.faces import Faces
from facelab.errors import require

_VALIDATION_STREAM = 8  # separates this use of the seed from the others


def sample_validation_mask(faces: Faces, fraction: float, seed: int) -> np.ndarray:
    """Return a mask (N,) of about `fraction` of `faces`.

    Near-duplicates stay together, and every identity keeps a training image.
    """
    if not fraction:
        return np.zeros(len(faces), bool)
    order = np.random.default_rng([seed, _VALIDATION_STREAM]).permutation(faces.distinct_indices)
    candidates = np.delete(order, np.unique(faces.people[order], return_index=True)[1])
    require(len(candidates), "a validation_fraction above 0 needs an identity with two training images")
    return np.isin(faces.groups, faces.groups[candidates[-max(1, round(fraction * len(order))) :]])

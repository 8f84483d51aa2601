"""Scoring training images with models that have not seen them, as genuine probes and as impostors."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from facelab.data.faces import FaceSet
from facelab.data.splits.partition import assign_folds

_FOLD_COUNT = 5
# Impostors score higher against fewer identities, so a fold of many holds out as few as it can afford.
_IDENTITIES_PER_FOLD, _MAX_IDENTITY_FOLD_COUNT = 4, 20
_TARGET_SCORE_COUNT, _TARGET_IDENTITY_COUNT = 300, 10  # of impostors; then no more folds are fitted
_IDENTITY_STREAM = 4


class Trials(NamedTuple):
    genuine_scores: np.ndarray  # a held-out image's score if it got the right name, and else minus infinity
    impostor_scores: np.ndarray  # an image's highest score while its whole identity was held out
    held_out_fraction: float = 0.0  # of the enrolled identities' images, in a fold


def run_leave_out_trials(
    score_held_out: Callable[[np.ndarray], np.ndarray], faces: FaceSet, seed: int
) -> Trials:
    """Return the scores of up to five folds.

    Args:
        score_held_out: Takes a mask (N,) of `faces`, fits a model to the others, and returns the masked
            faces' scores for each remaining identity, in sorted order.
    """
    genuine_scores, impostor_scores, fractions = [np.zeros(0)], [np.zeros(0)], [0.0]
    for held_out_mask, impostor_mask in _iterate_folds(faces, seed):
        scores, identities = score_held_out(held_out_mask), np.unique(faces.people[~held_out_mask])
        is_correct = identities[scores.argmax(axis=1)] == faces.people[held_out_mask]
        is_impostor, best_scores = impostor_mask[held_out_mask], scores.max(axis=1)
        genuine_scores.append(np.where(is_correct, best_scores, -np.inf)[~is_impostor])
        impostor_scores.append(best_scores[is_impostor])
        fractions.append(float(held_out_mask[~impostor_mask].mean()))
    return Trials(np.concatenate(genuine_scores), np.concatenate(impostor_scores), max(fractions))


def _iterate_folds(faces: FaceSet, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield masks of the held-out images, and of those among them whose whole identity is held out."""
    identity_count = len(faces.classes)
    if identity_count < 2:
        return
    image_folds = assign_folds(faces, _FOLD_COUNT, seed)
    identity_fold_count = np.clip(
        identity_count // _IDENTITIES_PER_FOLD, _FOLD_COUNT, _MAX_IDENTITY_FOLD_COUNT
    )
    permutation = np.random.default_rng([seed, _IDENTITY_STREAM]).permutation(identity_count)
    identity_folds = permutation[faces.labels] % identity_fold_count
    for fold in range(min(identity_count, _FOLD_COUNT)):
        impostor_mask = identity_folds == fold
        yield impostor_mask | (image_folds == fold % max(1, image_folds.max() + 1)), impostor_mask
        impostors = faces.people[identity_folds <= fold]
        if len(impostors) >= _TARGET_SCORE_COUNT and len(np.unique(impostors)) >= _TARGET_IDENTITY_COUNT:
            return

"""Scores and thresholds for pairs. Whatever serves a fold is learned from the other folds."""

import logging
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from facelab.console import track_progress
from facelab.data.sources.pair_lists import PairList, assign_blocks
from facelab.errors import require
from facelab.evaluation.verification import find_best_threshold
from facelab.features.base import normalize_rows
from facelab.recognition.pair_metric import compute_principal_coordinates, whiten_within_identity

logger = logging.getLogger(__name__)

COSINE, LEARNED = "cosine", "learned"  # the values of `metric` in result.json
NO_FACE_SCORE = -1.0  # no threshold is lower, so such a pair is rejected
_INNER_FOLD_COUNT = 3
_MIN_GENUINE_PAIRS = 20  # from which a metric is learned
_MAX_BASIS_IMAGES = 8192  # columns of the Gram matrix, which would otherwise grow quadratically
_PAIRS_PER_BLOCK = 1024

# Returns the features (rows, D) of all images, by an embedder that was fitted on those in a mask (M,).
type FeatureExtractor = Callable[[np.ndarray], np.ndarray]


class ScoringTask(NamedTuple):
    """N pairs among M clean images. Any corrupted copies follow those in the rows of the features."""

    pairs: PairList
    has_face: np.ndarray  # bool (M,)
    test_indices: np.ndarray  # (N, 2): the rows that are compared when a pair is tested

    @property
    def usable_mask(self) -> np.ndarray:
        """Whether both images of each pair have a face, shape (N,)."""
        return self.has_face[self.pairs.indices].all(axis=1)


class PairScores(NamedTuple):
    scores: np.ndarray  # (N,)
    thresholds: list[float]  # for each fold
    metric: str


def score_by_cosine(task: ScoringTask, extract: FeatureExtractor, refits: bool = False) -> PairScores:
    """Score each pair by the cosine of its features. With `refits`, they are learned anew for each fold."""
    pairs, scores, thresholds, features = task.pairs, np.empty(len(task.pairs)), [], None
    for fold in np.unique(pairs.folds):
        test_mask = pairs.folds == fold
        if features is None or refits:
            image_mask = task.has_face & ~_mask_images(task, test_mask)
            require(
                not refits or image_mask.sum() >= 2,
                f"fold {fold + 1} has nearly every image, so this extractor has none to learn from: "
                "use folds that share no identity, or another extractor",
            )
            features = normalize_rows(extract(image_mask))
            clean_scores = _compute_cosines(features, pairs.indices)
        scores[test_mask] = _compute_cosines(features, task.test_indices[test_mask])
        thresholds.append(_find_threshold(clean_scores, pairs, task.usable_mask & ~test_mask))
    return PairScores(np.where(task.usable_mask, scores, NO_FACE_SCORE), thresholds, COSINE)


def score_by_learned_metric(task: ScoringTask, extract: FeatureExtractor, refits: bool) -> PairScores:
    """Score each fold by a metric that is learned from the pairs without any of that fold's identities.

    If there are too few of those, every fold is scored by the plain cosine.
    """
    pairs, scores, thresholds, gram = task.pairs, np.empty(len(task.pairs)), [], None
    labels = pairs.infer_identity_labels()[pairs.indices]
    folds = np.unique(pairs.folds)
    train_masks = [
        task.usable_mask & ~np.isin(labels, labels[pairs.folds == fold]).any(axis=1) for fold in folds
    ]
    if not all(_can_learn_metric(pairs, train_mask) for train_mask in train_masks):
        logger.warning(
            "Pairs are scored by the plain cosine of their features. A metric is learned only where each "
            f"fold shares no identity with {_MIN_GENUINE_PAIRS} genuine pairs, and with some impostor pairs."
        )
        return score_by_cosine(task, extract, refits)
    for fold, train_mask in zip(track_progress(folds, "Verifying", unit=" folds"), train_masks, strict=True):
        image_mask = _mask_images(task, train_mask)
        if gram is None or refits:
            gram, positions = _compute_gram_matrix(extract(image_mask), len(image_mask))
        train_positions = positions[np.flatnonzero(image_mask)]
        coordinates = compute_principal_coordinates(gram, train_positions[train_positions < gram.shape[1]])
        coordinates, test_mask = coordinates[positions], pairs.folds == fold
        scores[test_mask] = _score_whitened(coordinates, pairs, train_mask, task.test_indices[test_mask])
        # Pairs that the metric was fitted on would set the threshold too high.
        inner_scores, inner_folds = np.empty(len(pairs)), _assign_inner_folds(pairs, train_mask)
        for inner_fold in range(_INNER_FOLD_COUNT):
            inner_mask = inner_folds == inner_fold
            inner_scores[inner_mask] = _score_whitened(
                coordinates, pairs, train_mask & ~inner_mask, pairs.indices[inner_mask]
            )
        thresholds.append(_find_threshold(inner_scores, pairs, train_mask))
    return PairScores(np.where(task.usable_mask, scores, NO_FACE_SCORE), thresholds, LEARNED)


def _can_learn_metric(pairs: PairList, train_mask: np.ndarray) -> bool:
    is_genuine = pairs.is_genuine[train_mask]
    return is_genuine.sum() >= _MIN_GENUINE_PAIRS and (~is_genuine).sum() >= _INNER_FOLD_COUNT


def _assign_inner_folds(pairs: PairList, train_mask: np.ndarray) -> np.ndarray:
    """Return an inner fold (N,) for each training pair, and -1 for the others.

    It consists of whole folds, unless that leaves one without a genuine pair.
    """
    assigned = pairs.folds[train_mask] % _INNER_FOLD_COUNT
    if len(np.unique(assigned[pairs.is_genuine[train_mask]])) < _INNER_FOLD_COUNT:
        assigned = assign_blocks(pairs.is_genuine[train_mask], _INNER_FOLD_COUNT)
    inner_folds = np.full(len(pairs), -1)
    inner_folds[train_mask] = assigned
    return inner_folds


def _compute_gram_matrix(features: np.ndarray, clean_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the products of all rows of `features` with a basis of clean ones, and each row's position.

    The basis comes first, so a position below the number of columns indexes both axes.
    """
    basis = np.sort(np.random.default_rng(0).permutation(clean_count)[:_MAX_BASIS_IMAGES])
    if len(basis) == clean_count:
        return features @ features[:clean_count].T, np.arange(len(features))
    order = np.r_[basis, np.setdiff1d(np.arange(len(features)), basis)]
    features = features[order]
    return features @ features[: len(basis)].T, np.argsort(order)


def _mask_images(task: ScoringTask, pair_mask: np.ndarray) -> np.ndarray:
    """Return a mask (M,) of the images that the pairs in `pair_mask` (N,) have."""
    return np.isin(np.arange(len(task.has_face)), task.pairs.indices[pair_mask])


def _score_whitened(
    coordinates: np.ndarray, pairs: PairList, train_mask: np.ndarray, indices: np.ndarray
) -> np.ndarray:
    """Return the cosines of the rows `indices` (K, 2), whitened by the genuine pairs in `train_mask`."""
    whitened = whiten_within_identity(coordinates, pairs.indices[train_mask & pairs.is_genuine])
    return _compute_cosines(whitened, indices)


def _compute_cosines(unit_features: np.ndarray, indices: np.ndarray) -> np.ndarray:
    blocks = np.array_split(indices, 1 + len(indices) // _PAIRS_PER_BLOCK)
    cosines = [np.einsum("ij,ij->i", *unit_features[block.T]) for block in blocks]
    return np.concatenate(cosines).astype(float).clip(NO_FACE_SCORE)


def _find_threshold(scores: np.ndarray, pairs: PairList, mask: np.ndarray) -> float:
    is_genuine = pairs.is_genuine[mask]
    require(
        is_genuine.any() and not is_genuine.all(),
        "too few pairs have a face in both images to set a threshold: for crops, use data.crop=none",
    )
    return find_best_threshold(scores[mask], is_genuine)

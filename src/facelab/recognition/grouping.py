"""Sorting unlabeled faces into identities."""

from itertools import permutations

import numpy as np

from facelab.data.embeddings import Embeddings
from facelab.features.base import Embedder
from facelab.recognition.clustering import Conflicts, cluster_by_average_linkage, split_into_blocks
from facelab.recognition.open_set.network_thresholds import get_threshold_rules
from facelab.recognition.open_set.threshold_rules import GroupingThresholds
from facelab.recognition.quality import compute_deficits, get_poor_mask
from facelab.recognition.similarity import SimilarityStats, group_indices_by_label

_UNGROUPED = -1
_MAX_COHORT_FACES, _MIN_COHORT_IDENTITIES, _NEIGHBOR_COUNT = 4000, 200, 5
_MIN_ATTRACTING_SIZE = 3  # faces of a group that a good face may join after the clustering
_SAME_IMAGE_PENALTY = 0.25  # as a fraction of the distance between impostor and genuine cosines


def cluster_identities(
    embeddings: Embeddings,
    network: Embedder,
    image_indices: np.ndarray | None = None,
    threshold: float | None = None,
) -> np.ndarray:
    """Return a number (N,) for each face's identity, from 1 for the largest group, or 0 if it is alone.

    Only good faces are clustered. A poor face can then join a group, but never starts or links one.

    Args:
        network: The face network that made `embeddings`. It must have a score model.
        image_indices: int (N,), equal for faces in one image. None puts each face in its own.
        threshold: The mean similarity above which groups merge. None adapts it to the faces.
    """
    assert network.score_model
    if image_indices is None:
        image_indices = np.arange(len(embeddings))
    poor_mask = get_poor_mask(network, embeddings.qualities)
    if poor_mask.all():
        return np.zeros(len(embeddings), int)
    vectors, deficits = embeddings.vectors, compute_deficits(network, embeddings.qualities)
    good = np.flatnonzero(~poor_mask)
    rules = get_threshold_rules(network)
    thresholds = rules.get_grouping_thresholds(vectors[good], deficits[good], threshold)
    penalty = _SAME_IMAGE_PENALTY * (network.score_model.genuine_median - network.score_model.impostor_mean)
    conflicts = Conflicts(_list_same_image_pairs(image_indices[good]), penalty)

    discounted = _discount_hubs(vectors[good], thresholds.linkage)
    clusters = cluster_by_average_linkage(discounted, thresholds.linkage, deficits[good], conflicts)
    stats = SimilarityStats.from_embeddings(vectors[good], clusters)
    cluster_deficits = np.bincount(clusters, deficits[good]) / stats.image_counts
    is_significant = _test_significance(stats, cluster_deficits, thresholds)
    labels = np.full(len(embeddings), _UNGROUPED)
    labels[good] = np.where(is_significant[clusters], clusters, _UNGROUPED)

    if not is_significant.any():
        return np.zeros(len(embeddings), int)

    # The groups are fixed before any face joins them, so that no joining face attracts another.
    groups = np.flatnonzero(is_significant)
    is_small = stats.image_counts[groups] < _MIN_ATTRACTING_SIZE
    candidates: list[tuple[float, int, int]] = []
    for indices in split_into_blocks(np.flatnonzero(labels == _UNGROUPED), len(groups)):
        scores = vectors[indices] @ stats.means[groups].T
        scores -= np.outer(deficits[indices], cluster_deficits[groups])
        scores[np.ix_(~poor_mask[indices], is_small)] = -np.inf
        candidates += zip(scores.max(axis=1), indices, groups[scores.argmax(axis=1)], strict=True)
    _join_groups(labels, candidates, image_indices, thresholds.linkage, penalty)
    return _number_by_size(labels)


def _join_groups(
    labels: np.ndarray,
    candidates: list[tuple[float, int, int]],
    image_indices: np.ndarray,
    threshold: float,
    same_image_penalty: float,
) -> None:
    """Update `labels` (N,) with those `candidates` (score, face index, label) that exceed `threshold`."""
    occupied = set(zip(image_indices.tolist(), labels.tolist(), strict=True))
    for score, index, label in sorted(candidates, reverse=True):
        if score - same_image_penalty * ((image_indices[index], label) in occupied) > threshold:
            labels[index] = label
            occupied.add((image_indices[index], label))


def _list_same_image_pairs(image_indices: np.ndarray) -> np.ndarray:
    """Return all ordered pairs (M, 2) of faces that are in one image."""
    faces_by_image = group_indices_by_label(image_indices)
    pairs = [pair for faces in faces_by_image if len(faces) > 1 for pair in permutations(faces.tolist(), 2)]
    return np.array(pairs, int).reshape(-1, 2)


def _discount_hubs(vectors: np.ndarray, threshold: float) -> np.ndarray:
    """Return `vectors` shortened where a face resembles many other identities, and lengthened where none."""
    sample = vectors[np.random.default_rng(0).permutation(len(vectors))[:_MAX_COHORT_FACES]]
    cohort = SimilarityStats.from_embeddings(sample, cluster_by_average_linkage(sample, threshold)).means
    if len(cohort) < _MIN_COHORT_IDENTITIES:
        return vectors
    hubness = np.zeros(len(vectors), np.float32)
    for indices in split_into_blocks(np.arange(len(vectors)), len(cohort)):
        nearest = np.partition(vectors[indices] @ cohort.T, -_NEIGHBOR_COUNT - 1)[:, -_NEIGHBOR_COUNT - 1 :]
        hubness[indices] = np.sort(nearest)[:, :-1].mean(axis=1)  # the nearest may be its own identity
    return vectors * (1 - (hubness - hubness.mean()) / 2)[:, None]


def _test_significance(
    stats: SimilarityStats, cluster_deficits: np.ndarray, thresholds: GroupingThresholds
) -> np.ndarray:
    """Return a mask of the clusters that are too similar to be chance. A small one needs more similarity."""
    pair_counts = np.maximum(1, stats.image_counts * (stats.image_counts - 1) / 2)
    return stats.within - cluster_deficits**2 > thresholds.linkage + thresholds.pair_margin / np.sqrt(
        pair_counts
    )


def _number_by_size(labels: np.ndarray) -> np.ndarray:
    sizes = np.bincount(labels[labels != _UNGROUPED], minlength=1)
    ranks = np.argsort(np.argsort(-sizes, kind="stable"))
    return np.where(labels == _UNGROUPED, 0, 1 + ranks[labels])

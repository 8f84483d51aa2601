"""Thresholds for SFace, whose impostor cosines are normal with a mean and variance that vary by population.

A threshold is the quantile for LFW's population plus an offset. The offset starts at what a difficult
population needs, and moves to what the user's own impostor scores show as they become more numerous.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from facelab.data.embeddings import Embeddings
from facelab.features.score_model import GaussianScoreModel
from facelab.recognition.clustering import cluster_by_average_linkage
from facelab.recognition.model import Model
from facelab.recognition.open_set.threshold_rules import SEARCH_RATE, GroupingThresholds

# `python -m benchmarks.tuning populations` shows what these give on LFW's auxiliary identities.
_PRIOR_OFFSET, _PRIOR_PAIR_COUNT = 0.12, 20  # the offset without evidence, and its weight in pairs
_MIN_OFFSET, _MAX_OFFSET = 0.04, 0.25
_OFFSET_GAIN = 1.5  # a population with higher scores also has a heavier tail than a normal one
_MAX_IMPOSTOR_SCORE = 0.65  # a pair above it is one identity under two names, and says nothing of impostors
_MAX_THRESHOLD = 0.95
# Two images show nothing of their population, so this keeps false matches at 1% in the most difficult one.
_VERIFICATION_THRESHOLD = 0.409
_GROUPING_RATE = 0.01  # of the faces that may be paired with an impostor
_LINKAGE_FRACTION = 0.85  # of a pair's threshold, since a mean over several pairs varies less
_FIXED_PAIR_MARGIN = 0.04  # above a linkage threshold that the user gives
_MAX_SAMPLE_SIZE = 2000  # faces


class ImpostorSample(NamedTuple):
    scores: np.ndarray  # (M,), between different identities
    pair_count: int  # of the identities; several images of one pair are not independent


_NO_SAMPLE = ImpostorSample(np.zeros(0), 0)


@dataclass(frozen=True)
class GaussianThresholds:
    """See `ThresholdRules`."""

    score_model: GaussianScoreModel

    def get_reference_threshold(self, false_accept_rate: float, image_counts: np.ndarray) -> float:
        averaging_shift = self.score_model.averaging_gain * float(np.mean(1 - 1 / image_counts))
        z_score = _compute_z_score(false_accept_rate, len(image_counts))
        return self.score_model.impostor_mean + averaging_shift + z_score * self.score_model.impostor_std

    def get_verification_threshold(self) -> float:
        return _VERIFICATION_THRESHOLD

    def get_identification_threshold(
        self, false_accept_rate: float, model: Model, embeddings: Embeddings, identities: np.ndarray
    ) -> float:
        _, labels, image_counts = np.unique(identities, return_inverse=True, return_counts=True)
        indices = _sample_indices(len(identities))
        scores = model.compute_scores(embeddings.vectors[indices], embeddings.qualities[indices])
        impostor_mask = labels[indices, None] != np.arange(len(image_counts))
        sample = ImpostorSample(scores[impostor_mask], _count_pairs(len(image_counts)))
        return self._adapt_threshold(false_accept_rate, image_counts, sample)

    def get_search_threshold(self, scores: np.ndarray, query_count: int) -> float:
        image_counts = np.array([query_count])
        threshold = self._adapt_threshold(SEARCH_RATE, image_counts, _NO_SAMPLE)
        impostor_scores = scores[scores <= threshold]
        return self._adapt_threshold(
            SEARCH_RATE, image_counts, ImpostorSample(impostor_scores, len(impostor_scores))
        )

    def get_grouping_thresholds(
        self, vectors: np.ndarray, deficits: np.ndarray, linkage: float | None
    ) -> GroupingThresholds:
        if linkage is not None:
            return GroupingThresholds(linkage, _FIXED_PAIR_MARGIN)
        # A lenient first clustering splits few identities, so pairs across its clusters are impostors.
        min_linkage, indices = self.get_verification_threshold(), _sample_indices(len(vectors))
        unsampled_count, vectors, deficits = len(vectors) - len(indices), vectors[indices], deficits[indices]
        labels = cluster_by_average_linkage(vectors, min_linkage, deficits)
        scores, sizes = vectors @ vectors.T - np.outer(deficits, deficits), np.bincount(labels)
        sample = ImpostorSample(scores[labels[:, None] != labels], _count_pairs(len(sizes)))
        # By Good and Turing, an unsampled face is of a new identity as often as a sampled one is alone.
        identity_count = len(sizes) + round(unsampled_count * (sizes == 1).sum() / len(indices))
        pair_threshold = self._adapt_threshold(_GROUPING_RATE, np.ones(identity_count), sample)
        linkage = max(min_linkage, _LINKAGE_FRACTION * pair_threshold)
        return GroupingThresholds(linkage, max(0.0, pair_threshold - linkage))

    def _adapt_threshold(
        self, false_accept_rate: float, image_counts: np.ndarray, sample: ImpostorSample
    ) -> float:
        """Return the reference threshold plus the offset that `sample` and the prior call for."""
        reference = self.get_reference_threshold(false_accept_rate, image_counts)
        offset, scores = _PRIOR_OFFSET, sample.scores[sample.scores < _MAX_IMPOSTOR_SCORE]
        if len(scores):
            # Only the upper half matters, and it is the wider one where a subpopulation is alike.
            upper_variance = 2 * np.square(np.maximum(scores - scores.mean(), 0)).mean(dtype=float)
            std = np.sqrt(upper_variance + self.score_model.impostor_std**2 / sample.pair_count)
            quantile = scores.mean(dtype=float) + _compute_z_score(false_accept_rate, len(image_counts)) * std
            weight = sample.pair_count / (sample.pair_count + _PRIOR_PAIR_COUNT)
            offset = weight * _OFFSET_GAIN * max(0, quantile - reference) + (1 - weight) * _PRIOR_OFFSET
        return min(reference + float(np.clip(offset, _MIN_OFFSET, _MAX_OFFSET)), _MAX_THRESHOLD)


def _compute_z_score(false_accept_rate: float, identity_count: int) -> float:
    """Return the standard normal value that the maximum of `identity_count` samples exceeds at that rate."""
    return -NormalDist().inv_cdf(false_accept_rate / identity_count)


def _count_pairs(identity_count: int) -> int:
    return identity_count * (identity_count - 1) // 2


def _sample_indices(face_count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(face_count)[:_MAX_SAMPLE_SIZE]

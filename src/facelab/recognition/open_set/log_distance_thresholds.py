"""Thresholds for dlib's network, whose impostor distances have a log-normal tail."""

from dataclasses import dataclass
from math import exp, log, sqrt

import numpy as np

from facelab.data.embeddings import Embeddings
from facelab.features.score_model import LogDistanceScoreModel
from facelab.recognition.model import Model
from facelab.recognition.open_set.threshold_rules import SEARCH_RATE, GroupingThresholds
from facelab.recognition.similarity import SimilarityStats

_VERIFICATION_RATE = 0.005
_CHANCE_SIMILARITY = 0.02  # over the root of the identity count: how far their mean cosine varies by chance
_TYPICAL_MATCH_SCORE, _MAX_SEARCH_SHIFT = 0.965, 0.02
_GROUPING_THRESHOLDS = GroupingThresholds(linkage=0.934, pair_margin=0.02)


@dataclass(frozen=True)
class LogDistanceThresholds:
    """See `ThresholdRules`. Images from one camera, or of similar identities, shift all cosines up."""

    score_model: LogDistanceScoreModel

    def get_reference_threshold(self, false_accept_rate: float, image_counts: np.ndarray) -> float:
        from scipy.optimize import brentq  # slow to import, and SFace does not need it
        from scipy.special import log_ndtr

        location, scale = self.score_model.location, self.score_model.scale
        means = location - self.score_model.averaging_gain * (1 - 1 / image_counts)

        def compute_log_rejection_excess(log_distance: float) -> float:
            return log_ndtr((means - log_distance) / scale).sum() - log(1 - false_accept_rate)

        return 1 - exp(brentq(compute_log_rejection_excess, location - 12 * scale, location + 3 * scale))

    def get_verification_threshold(self) -> float:
        return self.get_reference_threshold(_VERIFICATION_RATE, np.ones(1))

    def get_identification_threshold(
        self, false_accept_rate: float, model: Model, embeddings: Embeddings, identities: np.ndarray
    ) -> float:
        stats, shifts = SimilarityStats.from_embeddings(embeddings.vectors, identities), [0.0]
        if (identity_count := len(stats.identities)) > 1:
            chance_shift = _CHANCE_SIMILARITY / sqrt(identity_count)
            shifts.append(stats.between - self.score_model.impostor_mean - chance_shift)
        if (stats.image_counts > 1).any():
            shifts.append(np.nanmean(stats.within) - self.score_model.genuine_median)
        threshold = self.get_reference_threshold(false_accept_rate, stats.image_counts)
        return self._shift_threshold(threshold, max(shifts))

    def get_search_threshold(self, scores: np.ndarray, query_count: int) -> float:
        threshold = self.get_reference_threshold(SEARCH_RATE, np.array([query_count]))
        if not len(matches := scores[scores > threshold]):
            return threshold
        shift = np.clip(np.median(matches) - _TYPICAL_MATCH_SCORE, 0, _MAX_SEARCH_SHIFT)
        return self._shift_threshold(threshold, float(shift))

    def get_grouping_thresholds(
        self, vectors: np.ndarray, deficits: np.ndarray, linkage: float | None
    ) -> GroupingThresholds:
        return _GROUPING_THRESHOLDS if linkage is None else _GROUPING_THRESHOLDS._replace(linkage=linkage)

    def _shift_threshold(self, threshold: float, shift: float) -> float:
        """Return `threshold` for impostors whose mean cosine is higher by `shift`."""
        return 1 - (1 - threshold) * exp(-shift / (1 - self.score_model.impostor_mean))

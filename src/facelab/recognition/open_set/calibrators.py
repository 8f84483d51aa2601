"""The threshold of a matcher whose score distribution is known only from leave-out trials."""

from dataclasses import dataclass
from math import exp, log, pi, sqrt
from typing import Self

import numpy as np

from facelab.recognition.open_set.trials import Trials

# A few identities say little about all impostors, so a prior counts too. The constants were chosen on LFW's
# auxiliary identities, and `python -m benchmarks.tuning threshold` shows what they give.
_PRIOR_MEAN, _PRIOR_STD, _PRIOR_WEIGHT = 0.2, 0.07, 2
_VARIANCE_INFLATION = 1.5  # over the number of identities
_SHIFT_IDENTITY_COUNTS, _SHIFTS = (12, 40), (0, 0.4)  # in standard deviations
_MIN_IDENTITIES_FOR_MEAN = 3  # of two, one is left to resemble, and that gives lower scores than two will
# The gap runs from the impostors' mean to the genuine median. At 1%, this deviation reaches its middle.
_MIN_STD_PER_GAP, _SMALL_GALLERY_SIZE = 0.16, 15
_MAX_GAP_FRACTION, _MIN_CEILING = 0.6, 0.38  # these two were also compared on ORL and Caltech
_CEILING_RATE = 0.01
_MAX_SCORE, _TYPICAL_RANGE = 1.0, 0.5  # the constants above suit impostors this far below the maximum
_MIN_DISTANCE = 1e-5  # from the maximum score, beyond rounding
_LINEAR_RANGE = 0.75  # the fraction of the distance to the maximum score within which Gumbel's tail is used


@dataclass(frozen=True)
class LeftOutCalibrator:
    """A Gumbel distribution of an impostor's highest score, fitted to identities held out in turn."""

    mean: float
    std: float

    @classmethod
    def from_trials(cls, trials: Trials, identity_count: int) -> Self:
        # A ridge regression that is left with one identity and no cohort gives every face the maximum score.
        impostor_scores = trials.impostor_scores[trials.impostor_scores < _MAX_SCORE - _MIN_DISTANCE]
        if not len(impostor_scores):
            return cls(_PRIOR_MEAN, _PRIOR_STD * sqrt(1 + _VARIANCE_INFLATION))
        # Some networks put all faces in a narrow cone. Their distances from the maximum are stretched first.
        scale = min(1.0, float(_MAX_SCORE - impostor_scores.mean()) / _TYPICAL_RANGE)
        stretched_trials = trials._replace(
            genuine_scores=_MAX_SCORE - (_MAX_SCORE - trials.genuine_scores) / scale,
            impostor_scores=_MAX_SCORE - (_MAX_SCORE - impostor_scores) / scale,
        )
        mean, std = _estimate_moments(stretched_trials, identity_count)
        return cls(_MAX_SCORE - (_MAX_SCORE - mean) * scale, std * scale)

    def get_threshold(self, false_accept_rate: float) -> float:
        """Return Gumbel's quantile. Scores are bounded, so it approaches their maximum exponentially."""
        quantile = self.mean + self.std * _compute_gumbel_quantile(false_accept_rate)
        margin = (1 - _LINEAR_RANGE) * (_MAX_SCORE - self.mean)
        excess = quantile - (_MAX_SCORE - margin)
        return quantile if excess <= 0 else _MAX_SCORE - margin * exp(-excess / margin)


def _estimate_moments(trials: Trials, identity_count: int) -> tuple[float, float]:
    """Return the mean and the standard deviation that fresh impostors' highest scores should have."""
    scores = trials.impostor_scores
    degrees_of_freedom = max(0.0, sqrt(len(scores) * identity_count) - 1)  # one identity's scores correlate
    variance = scores.var() * len(scores) / max(1, len(scores) - 1)
    variance = np.average([variance, _PRIOR_STD**2], weights=[degrees_of_freedom, _PRIOR_WEIGHT])
    std = sqrt(variance * (1 + _VARIANCE_INFLATION / identity_count))
    # The full model has more images, which raises impostors' scores, and more identities, which lowers them.
    shift = trials.held_out_fraction - np.interp(identity_count, _SHIFT_IDENTITY_COUNTS, _SHIFTS)
    mean = scores.mean() + shift * scores.std()
    if identity_count < _MIN_IDENTITIES_FOR_MEAN:
        mean = max(mean, _PRIOR_MEAN)
    # The better genuine faces score, the better a look-alike does, and a small gallery may contain none.
    gap = np.median(trials.genuine_scores.clip(mean)) - mean if len(trials.genuine_scores) else 0.0
    std = max(std, _MIN_STD_PER_GAP * gap * min(1, sqrt(_SMALL_GALLERY_SIZE / identity_count)))
    # One pair of look-alikes in a small gallery would otherwise put the threshold above everyone.
    ceiling = max(scores.max(), mean + _MAX_GAP_FRACTION * gap, _MIN_CEILING)
    max_std = max(ceiling - mean, _PRIOR_STD) / _compute_gumbel_quantile(_CEILING_RATE)
    return float(mean), float(min(std, max_std))


def _compute_gumbel_quantile(rate: float) -> float:
    """Return the value that the fraction `rate` exceeds, in standard deviations above the mean."""
    return -sqrt(6) / pi * (log(-log(1 - rate)) + np.euler_gamma)

"""95% confidence intervals. They cover the choice of test images and, given several, the choice of seeds."""

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from facelab.evaluation.predictions import Predictions

_LOW_QUANTILE, _HIGH_QUANTILE = 0.025, 0.975
_Z = 1.959964  # the standard normal distribution's `_HIGH_QUANTILE`
_GAIN_RESAMPLE_COUNT = 10_000


class Estimate(NamedTuple):
    """A value and the bounds of its confidence interval."""

    value: float
    low: float
    high: float

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0


def compute_wilson_interval(rate: float, trial_count: float) -> tuple[float, float]:
    """Return Wilson's score interval for a success `rate` from 0 to 1."""
    half_width = _Z * sqrt(rate * (1 - rate) * trial_count + _Z**2 / 4)
    center, scale = rate * trial_count + _Z**2 / 2, trial_count + _Z**2
    return max(0.0, (center - half_width) / scale), min(1.0, (center + half_width) / scale)


def compute_mean_rate_interval(rates: np.ndarray, trial_counts: np.ndarray) -> tuple[float, float]:
    """Return the interval of the mean of independent `rates`, from each one's (Zou and Donner, 2008)."""
    bounds = np.array(list(map(compute_wilson_interval, rates, trial_counts, strict=True)))
    lower_error, upper_error = np.linalg.norm(bounds - rates[:, None], axis=0) / len(rates)
    return float(rates.mean() - lower_error), float(rates.mean() + upper_error)


def compute_mean_interval(rates: np.ndarray) -> Estimate:
    """Return the mean of two or more `rates` (N,), with Student's interval."""
    mean = float(rates.mean())
    half_width = float(stdtrit(len(rates) - 1, _HIGH_QUANTILE) * rates.std(ddof=1) / sqrt(len(rates)))
    return Estimate(mean, max(0.0, mean - half_width), min(1.0, mean + half_width))


def compute_percentile_interval(bootstrap_values: np.ndarray) -> tuple[float, float]:
    """Return the central 95% of `bootstrap_values`."""
    low, high = np.quantile(bootstrap_values, [_LOW_QUANTILE, _HIGH_QUANTILE])
    return float(low), float(high)


def compute_pooled_accuracy(predictions_by_seed: Sequence[Predictions]) -> Estimate:
    """Return the mean accuracy over seeds.

    An image that several seeds tested counts as one trial, by Kish's effective sample size.
    """
    outcomes_by_seed = [predictions.correct.astype(float) for predictions in predictions_by_seed]
    accuracy = float(np.mean([outcomes.mean() for outcomes in outcomes_by_seed]))
    image_indices = _index_images(predictions_by_seed)
    test_counts = np.bincount(image_indices)
    trial_count = float(test_counts.sum() ** 2 / np.square(test_counts).sum())
    estimate = Estimate(accuracy, *compute_wilson_interval(accuracy, trial_count))
    return _widen_for_seeds(estimate, image_indices, outcomes_by_seed, min_value=0)


def compute_paired_gain(pairs_by_seed: Sequence[tuple[Predictions, Predictions]]) -> Estimate:
    """Return the accuracy of each pair's first predictions minus its second's, on the same test images."""
    assert all(np.array_equal(first.images, second.images) for first, second in pairs_by_seed)
    image_indices = _index_images([first for first, _ in pairs_by_seed])
    differences_by_seed = [first.correct.astype(int) - second.correct for first, second in pairs_by_seed]
    differences = np.concatenate(differences_by_seed)
    # One added win and one added loss (Bonett and Price, 2012) widen the interval where few images differ.
    net_wins = np.append(np.bincount(image_indices, differences), [1, -1])
    test_counts = np.append(np.bincount(image_indices), [1, 1])
    # Images with equal net wins and test counts are exchangeable, so a resample is a count of each pattern.
    patterns, frequencies = np.unique(np.stack([net_wins, test_counts], axis=1), axis=0, return_counts=True)
    rng = np.random.default_rng(0)
    resamples = rng.multinomial(len(net_wins), frequencies / len(net_wins), _GAIN_RESAMPLE_COUNT)
    total_wins, total_tests = (resamples @ patterns).T
    estimate = Estimate(float(differences.mean()), *compute_percentile_interval(total_wins / total_tests))
    return _widen_for_seeds(estimate, image_indices, differences_by_seed, min_value=-1)


def _index_images(predictions_by_seed: Sequence[Predictions]) -> np.ndarray:
    """Return an index for each of the concatenated predictions, which is equal for those of one image."""
    images = np.concatenate([predictions.images for predictions in predictions_by_seed])
    return np.unique(images, return_inverse=True)[1]


def _widen_for_seeds(
    estimate: Estimate, image_indices: np.ndarray, outcomes_by_seed: list[np.ndarray], min_value: float
) -> Estimate:
    """Widen `estimate` to Student's interval over the seeds, plus their covariance through shared images."""
    seed_count = len(outcomes_by_seed)
    if seed_count == 1:
        return estimate
    seed_variance = np.var([outcomes.mean() for outcomes in outcomes_by_seed], ddof=1) / seed_count
    residuals = np.concatenate(
        [(outcomes - outcomes.mean()) / len(outcomes) for outcomes in outcomes_by_seed]
    )
    cross_products = np.square(np.bincount(image_indices, residuals)).sum() - np.square(residuals).sum()
    covariance = cross_products / (seed_count * (seed_count - 1))
    student_quantile = stdtrit(seed_count - 1, _HIGH_QUANTILE)
    half_width = sqrt(student_quantile**2 * seed_variance + _Z**2 * max(0.0, covariance))
    value, low, high = estimate
    return Estimate(
        value, max(min_value, min(low, value - half_width)), min(1.0, max(high, value + half_width))
    )

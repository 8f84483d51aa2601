"""scikit-learn's classification metrics, computed for all bootstrap resamples of the test images at once."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from facelab.evaluation.intervals import (
    compute_mean_rate_interval,
    compute_percentile_interval,
    compute_wilson_interval,
)
from facelab.evaluation.predictions import Predictions
from facelab.evaluation.results import IdentificationMetrics

HEADLINE_METRICS = ("accuracy", "balanced_accuracy", "precision", "recall", "f1", "auc")
_RANKS = (2, 3, 5, 10)
_RESAMPLE_COUNT = 1000
_AUC_BLOCK_SIZE = 256  # test images whose comparisons with all the others are in memory at once


class PerIdentityMetrics(NamedTuple):
    """Arrays whose last axis is the identity."""

    precision: np.ndarray
    recall: np.ndarray
    f1: np.ndarray
    support: np.ndarray  # the number, or total weight, of its test images


def compute_metrics(predictions: Predictions) -> IdentificationMetrics:
    """Return the metrics of `predictions`, each with its 95% confidence interval."""
    image_count = len(predictions.actual)
    # Rubin's Bayesian bootstrap gives every image some weight, so that no resample loses an identity.
    weights = np.random.default_rng(0).exponential(size=(1 + _RESAMPLE_COUNT, image_count))
    weights[0] = 1  # row 0 of everything below is the observed value
    precision, recall, f1, support = _compute_weighted_metrics(predictions, weights)
    is_tested = support[0] > 0
    occurring_labels = np.union1d(predictions.actual, predictions.predicted)
    resampled = {
        "balanced_accuracy": recall[:, is_tested].mean(axis=1),
        "precision": precision[:, occurring_labels].mean(axis=1),
        "recall": recall[:, occurring_labels].mean(axis=1),
        "f1": f1[:, occurring_labels].mean(axis=1),
    }
    if is_tested.sum() > 1:
        resampled["auc"] = _compute_macro_auc(predictions, weights, support)

    ranks = _compute_true_ranks(predictions)
    rates = {"accuracy": float(predictions.correct.mean())}
    rates |= {f"rank_{k}": float((ranks <= k).mean()) for k in _RANKS if k < len(predictions.identities)}
    intervals = {name: compute_wilson_interval(rate, image_count) for name, rate in rates.items()}

    # Kish's effective sample size of a mean over identities, which those with the fewest images dominate.
    image_counts = support[0, is_tested]
    trial_count = float(len(image_counts) ** 2 / (1 / image_counts).sum())
    for name, values in resampled.items():
        bounds = [*compute_percentile_interval(values[1:])]
        if name != "auc":  # with hardly any errors, the bootstrap's interval has no width
            bounds += compute_wilson_interval(float(values[0]), trial_count)
        if name == "balanced_accuracy":
            bounds += compute_mean_rate_interval(recall[0, is_tested], image_counts)
        intervals[name] = min(bounds), max(bounds)
    observed: dict[str, Any] = {"auc": None} | {name: float(values[0]) for name, values in resampled.items()}
    return IdentificationMetrics(**observed | rates, intervals=intervals)


def compute_identity_metrics(predictions: Predictions) -> PerIdentityMetrics:
    """Return each identity's precision, recall, F1 and number of test images, each of shape (identities,)."""
    return _compute_weighted_metrics(predictions, np.ones(len(predictions.actual)))


def _sum_by_label(values: np.ndarray, labels: np.ndarray, label_count: int) -> np.ndarray:
    """Sum `values` (..., N) over the images with each of the `labels` (N,), into shape (..., label_count)."""
    one_hot = csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)), (len(labels), label_count))
    return values @ one_hot


def _compute_weighted_metrics(predictions: Predictions, weights: np.ndarray) -> PerIdentityMetrics:
    """Return each identity's metrics under the images' `weights`, of shape (N,) or (resamples, N)."""
    identity_count, tiny = len(predictions.identities), np.finfo(float).tiny
    support = _sum_by_label(weights, predictions.actual, identity_count)
    predicted = _sum_by_label(weights, predictions.predicted, identity_count)
    true_positives = _sum_by_label(weights * predictions.correct, predictions.actual, identity_count)
    return PerIdentityMetrics(
        precision=true_positives / (predicted + tiny),
        recall=true_positives / (support + tiny),
        f1=2 * true_positives / (predicted + support + tiny),
        support=support,
    )


def _compute_macro_auc(predictions: Predictions, weights: np.ndarray, support: np.ndarray) -> np.ndarray:
    """Return the mean one-vs-rest AUC for each row of `weights` (resamples, N), by Mann and Whitney's U.

    Args:
        support: The total weight of each identity's images, shape (resamples, identities).
    """
    labels, u_statistics = predictions.actual, np.zeros_like(support)
    genuine_scores = predictions.scores[np.arange(len(labels)), labels]
    for start in range(0, len(labels), _AUC_BLOCK_SIZE):
        block = slice(start, start + _AUC_BLOCK_SIZE)
        scores = predictions.scores[:, labels[block]]  # every image's, for the identity of each in the block
        wins = (scores < genuine_scores[block]) + 0.5 * (scores == genuine_scores[block])
        wins *= labels[:, None] != labels[block]
        u_statistics += _sum_by_label((weights @ wins) * weights[:, block], labels[block], support.shape[1])
    pair_weights = support * (support.sum(axis=1, keepdims=True) - support)
    is_tested = support[0] > 0
    # The two sums round differently, so a perfect ranking can come out just above 1.
    return np.minimum(1, (u_statistics[:, is_tested] / pair_weights[:, is_tested]).mean(axis=1))


def _compute_true_ranks(predictions: Predictions) -> np.ndarray:
    """Return the rank of each image's true identity among its scores, from 1, with scikit-learn's ties."""
    order = np.argsort(predictions.scores, axis=1, kind="stable")[:, ::-1]
    return (order == predictions.actual[:, None]).argmax(axis=1) + 1

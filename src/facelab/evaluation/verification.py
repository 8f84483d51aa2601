"""Metrics of 1:1 verification on pairs of images."""

import numpy as np
from msgspec import Struct
from sklearn.metrics import auc, roc_curve

from facelab.evaluation.groups import ACCURACY, GroupMetrics, Trials, compute_group_metrics

_FAR_GRID = np.union1d(np.geomspace(3e-4, 1, 80).round(5), [0.001, 0.01])


class PairMetrics(Struct, kw_only=True):
    """Fractions from 0 to 1. TAR is the true-accept rate, and FAR the false-accept rate."""

    accuracy: float  # the mean over folds
    accuracy_standard_error: float
    auc: float
    eer: float
    tar_at_1_percent: float  # at a FAR of 1%
    tar_at_0_1_percent: float
    fold_accuracies: list[float]
    roc: list[tuple[float, float]]  # (FAR, TAR)


class VerificationResult(PairMetrics, kw_only=True):
    """The content of a verification job's result.json."""

    n_pairs: int
    n_pairs_without_face: int = 0  # these count as rejected
    n_auxiliary: int = 0  # the images that a network was trained on
    metric: str | None = None  # "cosine" or "learned"; None in results from before 0.3.0
    thresholds: list[float]  # one for each fold
    groups: GroupMetrics | None = None
    seconds: dict[str, float]  # by stage
    pretraining_seconds: float | None = None
    versions: dict[str, str]


def find_best_threshold(scores: np.ndarray, is_genuine: np.ndarray) -> float:
    """Return the most accurate threshold for the pairs' `scores` (N,), halfway between two of them."""
    order = np.argsort(scores)
    sorted_scores = scores[order]
    # By how many the correct decisions grow when the pairs up to each index are rejected.
    gains = np.cumsum(np.where(is_genuine[order], -1, 1))[:-1]
    best_index = np.where(np.diff(sorted_scores) > 0, gains, -len(scores)).argmax()
    return float(sorted_scores[best_index : best_index + 2].mean())


def compute_pair_metrics(
    scores: np.ndarray, is_accepted: np.ndarray, is_genuine: np.ndarray, folds: np.ndarray
) -> PairMetrics:
    """Return the accuracy over folds, and the metrics of the pooled ROC curve.

    Args:
        scores: The similarity of each pair, shape (N,).
        is_accepted: bool, shape (N,). The decision for each pair.
        is_genuine: bool, shape (N,). Whether each pair shows one identity.
        folds: int, shape (N,). Each pair's fold, from 0.
    """
    accuracies = np.bincount(folds, is_accepted == is_genuine) / np.bincount(folds)
    far, tar, _ = roc_curve(is_genuine, scores, drop_intermediate=False)
    tar_by_far = {max_far: float(tar[far <= max_far].max()) for max_far in _FAR_GRID.tolist()}
    return PairMetrics(
        accuracy=float(accuracies.mean()),
        accuracy_standard_error=float(accuracies.std(ddof=1) / np.sqrt(len(accuracies))),
        auc=float(auc(far, tar)),
        eer=float(np.interp(0, far + tar - 1, far)),
        tar_at_1_percent=tar_by_far[0.01],
        tar_at_0_1_percent=tar_by_far[0.001],
        fold_accuracies=accuracies.tolist(),
        roc=list(tar_by_far.items()),
    )


def compute_pair_group_metrics(
    is_accepted: np.ndarray, is_genuine: np.ndarray, groups: np.ndarray
) -> GroupMetrics:
    """Return each group's accuracy, error rate, and false match and non-match rates. All have shape (N,)."""
    return compute_group_metrics(
        {
            ACCURACY: Trials(groups, is_accepted == is_genuine),
            "error_rate": Trials(groups, is_accepted != is_genuine),
            "fmr": Trials(groups[~is_genuine], is_accepted[~is_genuine]),
            "fnmr": Trials(groups[is_genuine], ~is_accepted[is_genuine]),
        }
    )

"""Curves over decision thresholds."""

from typing import NamedTuple

import numpy as np

from facelab.evaluation.predictions import Predictions
from facelab.evaluation.results import OpenSetMetrics

_CURVE_GRID = np.linspace(0, 1, 201)
_REPORTED_FPIR = 0.01
_FPIR_GRID = np.union1d(np.geomspace(1e-3, 1, 60).round(5), [_REPORTED_FPIR, 0.1])


class IdentityCurves(NamedTuple):
    x: np.ndarray  # shape (201,), from 0 to 1
    y: np.ndarray  # shape (tested identities, 201)


def compute_identity_curves(predictions: Predictions) -> tuple[IdentityCurves, IdentityCurves]:
    """Return the one-vs-rest ROC curves and precision-recall curves of the tested identities."""
    roc_rows, precision_rows = [], []
    for label in np.unique(predictions.actual):
        scores, is_positive = predictions.scores[:, label], predictions.actual == label
        positives, negatives = np.sort(scores[is_positive]), np.sort(scores[~is_positive])
        thresholds = np.unique(scores)[::-1]
        true_positives = len(positives) - np.searchsorted(positives, thresholds)
        false_positives = len(negatives) - np.searchsorted(negatives, thresholds)
        recall = true_positives / len(positives)
        false_positive_rate = false_positives / max(1, len(negatives))
        precision = true_positives / (true_positives + false_positives)
        roc_rows.append(np.interp(_CURVE_GRID, np.append(0, false_positive_rate), np.append(0, recall)))
        precision_rows.append(precision[np.searchsorted(recall, _CURVE_GRID)])
    return IdentityCurves(_CURVE_GRID, np.array(roc_rows)), IdentityCurves(
        _CURVE_GRID, np.array(precision_rows)
    )


def compute_open_set_metrics(
    genuine_scores: np.ndarray, is_correct: np.ndarray, impostor_scores: np.ndarray, threshold: float
) -> OpenSetMetrics:
    """Return the TPIR and FPIR at `threshold`, and the TPIR as a function of the FPIR.

    Args:
        genuine_scores: The best match's score for each probe of an enrolled identity, shape (N,).
        is_correct: bool, shape (N,). Whether that match is the probe's identity.
        impostor_scores: The best match's score for each impostor probe, shape (M,).
    """

    def compute_tpir(min_score: float) -> float:
        return float((is_correct & (genuine_scores > min_score)).mean())

    descending_scores = np.append(np.sort(impostor_scores)[::-1], -np.inf)
    curve = {
        fpir: compute_tpir(descending_scores[int(fpir * len(impostor_scores))])
        for fpir in _FPIR_GRID.tolist()
    }
    return OpenSetMetrics(
        n_strangers=len(impostor_scores),
        threshold=threshold,
        identification_rate=compute_tpir(threshold),
        false_accept_rate=float((impostor_scores > threshold).mean()),
        identification_rate_at_1_percent=curve[_REPORTED_FPIR],
        curve=list(curve.items()),
    )

"""Scoring a fitted model on test images and impostors."""

from typing import NamedTuple

import numpy as np

from facelab.data.faces import Faces
from facelab.data.identity_groups import IdentityGroups
from facelab.errors import require
from facelab.evaluation.groups import ACCURACY, GroupMetrics, Trials, compute_group_metrics
from facelab.evaluation.predictions import Predictions
from facelab.features.base import Embedder
from facelab.recognition.model import Model


class OpenSetTrials(NamedTuple):
    """The arguments of `compute_open_set_metrics`."""

    genuine_scores: np.ndarray
    is_correct: np.ndarray
    impostor_scores: np.ndarray
    threshold: float


class Scorer:
    """Scores models on `test`, and embeds it only once for models that share an embedder."""

    def __init__(self, test: Faces) -> None:
        self.test = test
        self._embedder: Embedder | None = None

    def predict_identities(self, model: Model) -> Predictions:
        """Return `model`'s score for each test image and identity, whatever its threshold."""
        scores, classes = model.matcher.compute_scores(self._embed_test_set(model)), model.matcher.classes_
        require(
            np.isfinite(scores).all(), "the classifier's scores are not all finite: try other hyperparameters"
        )
        return Predictions.from_names(
            self.test.names, classes, self.test.people, classes[scores.argmax(axis=1)], scores
        )

    def run_open_set_trials(self, model: Model, impostors: Faces) -> OpenSetTrials:
        """Return the best matches of the test set and of `impostors`."""
        predicted, scores = model.find_best_matches(self._embed_test_set(model))
        impostor_scores = model.find_best_matches(model.embedder.transform(impostors.images))[1]
        return OpenSetTrials(scores, predicted == self.test.people, impostor_scores, model.threshold)

    def _embed_test_set(self, model: Model) -> np.ndarray:
        if model.embedder is not self._embedder:
            self._embedder, self._embeddings = model.embedder, model.embedder.transform(self.test.images)
        return self._embeddings


def score_groups(
    identity_groups: IdentityGroups,
    predictions: Predictions,
    open_set: OpenSetTrials | None,
    impostors: Faces | None,
) -> GroupMetrics:
    """Return each group's accuracy and error rate and, with impostors, its FNIR and FPIR at the threshold."""
    groups = identity_groups.get_groups(predictions.identities)[predictions.actual]
    trials = {
        ACCURACY: Trials(groups, predictions.correct),
        "error_rate": Trials(groups, ~predictions.correct),
    }
    if open_set and impostors:
        is_identified = open_set.is_correct & (open_set.genuine_scores > open_set.threshold)
        trials["fnir"] = Trials(groups, ~is_identified)
        trials["fpir"] = Trials(
            identity_groups.get_groups(impostors.people), open_set.impostor_scores > open_set.threshold
        )
    return compute_group_metrics(trials)

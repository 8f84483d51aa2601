"""Matchers: from embeddings to a score for each identity. The highest names a face, if high enough."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import ClassifierMixin

from facelab.errors import require
from facelab.estimator import Estimator
from facelab.features.base import normalize_rows
from facelab.features.discriminant import solve_ridge

# A ridge regression overfits most where its rows are about as many as its features. Chosen on LFW's
# auxiliary identities.
_ALPHA_PER_SQUARED_ROW_RATIO, _ALPHA_RANGE = 5, (0.02, 1.0)
_MIN_GAIN = 1e-3  # of an identity's mean output on its own images


class Matcher(ClassifierMixin, Estimator):
    """Scores embeddings against K identities. It is a scikit-learn classifier, so a search can tune it."""

    rejects: ClassVar[bool] = True  # whether its scores separate impostors from enrolled identities
    classes_: np.ndarray

    def compute_scores(self, embeddings: np.ndarray) -> np.ndarray:
        """Return the scores (N, K) of `embeddings` (N, D), in the order of `classes_`."""
        raise NotImplementedError

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.compute_scores(np.asarray(X)).argmax(axis=1)]


class Gallery(Matcher):
    """Scores a face by its cosine to each identity's template, the weighted mean of its unit embeddings."""

    stored_attributes = ("classes_", "sums_", "counts_", "extra_sums_", "extra_labels_")
    # Further templates of identities whose images form several clusters. Files before 0.3.0 have none.
    extra_sums_, extra_labels_ = np.zeros((0, 0), np.float32), np.zeros(0, int)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, template_indices: Any = None) -> Self:
        """Enroll embeddings `X` (N, D) under the identities `y` (N,).

        Args:
            template_indices: int (N,). An identity gets a template for each of its values, and scores the
                highest of their cosines. None gives each identity one.
        """
        self.classes_, labels = np.unique(y, return_inverse=True)
        weights = np.ones(len(labels)) if sample_weight is None else np.asarray(sample_weight)
        self.counts_ = np.bincount(labels, weights)
        template_labels = np.arange(len(self.classes_))
        if np.any(template_indices):
            templates, labels = np.unique(np.c_[labels, template_indices], axis=0, return_inverse=True)
            template_labels = templates[:, 0]
        membership = csr_array((weights.astype(np.float32), (labels, np.arange(len(labels)))))
        sums = membership @ normalize_rows(np.asarray(X))
        is_first = np.diff(template_labels, prepend=-1) > 0
        self.sums_ = sums[is_first]
        self.extra_sums_, self.extra_labels_ = sums[~is_first], template_labels[~is_first]
        return self

    def compute_scores(self, embeddings: np.ndarray) -> np.ndarray:
        unit_embeddings = normalize_rows(embeddings)
        scores = unit_embeddings @ normalize_rows(self.sums_).T
        if len(self.extra_labels_):
            np.maximum.at(scores.T, self.extra_labels_, normalize_rows(self.extra_sums_) @ unit_embeddings.T)
        return scores


class RidgeMatcher(Matcher):
    """A ridge regression onto one-hot identities, scored as 1 less the distance to each identity's target.

    It serves embeddings that were not trained to be compared. An impostor resembles several identities a
    little, and so is far from all targets.

    Args:
        alpha: The penalty, relative to the features' total variance. None derives it from their shape.
    """

    stored_attributes = ("classes_", "weights_", "bias_")

    def __init__(self, alpha: float | None = None) -> None:
        self.alpha = alpha

    def fit(self, X: Any, y: Any, cohort: np.ndarray | None = None) -> Self:
        """Fit to embeddings `X` (N, D) of the identities `y` (N,), and to a `cohort` whose target is zero."""
        self.classes_ = np.unique(y)
        X, targets = np.asarray(X), np.asarray(y)[:, None] == self.classes_
        if cohort is not None:
            X, targets = np.concatenate([X, cohort]), np.pad(targets, ((0, len(cohort)), (0, 0)))
        alpha = self.alpha
        if alpha is None:
            alpha = float(np.clip(_ALPHA_PER_SQUARED_ROW_RATIO * (len(X) / X.shape[1]) ** 2, *_ALPHA_RANGE))
        weights, bias, _ = solve_ridge(X, targets, [alpha])
        scales = _compute_balancing_scales(X, targets, weights, bias)
        self.weights_, self.bias_ = weights * scales, bias * scales
        return self

    def compute_scores(self, embeddings: np.ndarray) -> np.ndarray:
        outputs = embeddings @ self.weights_ + self.bias_
        return 1 - np.sqrt(np.maximum(0, np.square(outputs).sum(axis=1, keepdims=True) - 2 * outputs + 1))


class Head(Matcher):
    """A network's own decision: its features are already a score for each identity."""

    rejects = False

    def fit(self, X: Any, y: Any) -> Self:
        self.classes_ = np.unique(y)
        require(X.shape[1] == len(self.classes_), "classifier=head needs a network's score for each identity")
        return self

    def compute_scores(self, embeddings: np.ndarray) -> np.ndarray:
        return embeddings


class ClassifierMatcher(Matcher):
    """A fitted classifier, after a fitted `projection` if there is one.

    A classifier has seen no impostor, and with few identities its margins reject them poorly. So the
    `rejector` gives the winner's score, and the other identities keep their margins below it.
    """

    def __init__(self, classifier: Any, projection: Any = None, rejector: Matcher | None = None) -> None:
        self.classifier = classifier
        self.projection = projection
        self.rejector = rejector

    def check_params(self) -> None:
        for name, step in (("projection", self.projection), ("rejector", self.rejector)):
            require(step is None or hasattr(step, "fit"), f"{name} must be an estimator, not {step!r}")

    @property
    def classes_(self) -> np.ndarray:  # type: ignore[override]
        return self.classifier.classes_

    def compute_scores(self, embeddings: np.ndarray) -> np.ndarray:
        features = embeddings if self.projection is None else self.projection.transform(embeddings)
        scores = _compute_class_scores(self.classifier, features)
        if self.rejector is None:
            return scores
        winners = scores.argmax(axis=1)[:, None]
        winning_scores = np.take_along_axis(self.rejector.compute_scores(embeddings), winners, axis=1)
        return winning_scores + (scores - scores.max(axis=1, keepdims=True))


def _compute_balancing_scales(
    X: np.ndarray, targets: np.ndarray, weights: np.ndarray, bias: np.ndarray
) -> np.ndarray:
    """Return float32 (K,) factors that make a ridge regression's outputs independent of the image counts.

    The penalty shrinks the outputs of identities with few images most, and one threshold must suit all.
    """
    image_counts = targets.sum(axis=0, dtype=np.float32)
    mean_embeddings = csr_array((targets / image_counts).T) @ X
    gains = np.maximum(np.einsum("kd,dk->k", mean_embeddings, weights) + bias, _MIN_GAIN)
    exponent = np.polyfit(np.log(image_counts), np.log(gains), 1)[0] if np.ptp(image_counts) else 0
    return (np.median(image_counts) / image_counts) ** np.float32(np.clip(exponent, 0, 1))


def _compute_class_scores(classifier: Any, features: np.ndarray) -> np.ndarray:
    """Return the scores (N, K) of a matcher or of any scikit-learn classifier."""
    from facelab.classifiers.svm.estimator import SVM  # slow to import, and a gallery does not need it

    if isinstance(classifier, Matcher):
        return classifier.compute_scores(features)
    if isinstance(classifier, SVM):
        return classifier.compute_class_scores(features, break_ties=classifier.break_ties)
    scores = (getattr(classifier, "decision_function", None) or classifier.predict_proba)(features)
    return np.stack([-scores, scores], axis=1) if scores.ndim == 1 else scores  # two classes share a margin

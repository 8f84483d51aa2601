"""The parameters and methods that the SVM and the LS-SVM share."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted, validate_data

from facelab.classifiers.kernels import GAMMA_NAMES, KERNEL_NAMES, FeatureMatrix, Kernel
from facelab.classifiers.problem import KernelTrainingSet, Problem
from facelab.errors import require, require_choice, require_count, require_number
from facelab.estimator import Estimator
from facelab.parallel import get_core_count, limit_blas_threads


class KernelClassifier(ClassifierMixin, Estimator, ABC):
    """A classifier that `SVMGridSearch` can tune on one shared Gram matrix.

    Attributes:
        C: Inverse of the regularization strength.
        kernel: "linear", "rbf", "poly" or "sigmoid", with `gamma`, `degree` and `coef0` as in `SVC`.
        gamma: A number, scikit-learn's "scale" or "auto", or "distance": 1 over the mean squared distance
            between two training rows.
        class_weight: None, a factor for each class label, or "balanced", which gives all classes the same
            total sample weight.
    """

    C: float
    kernel: str
    gamma: float | str
    degree: int
    coef0: float
    class_weight: Any

    def check_params(self) -> None:
        name = type(self).__name__
        require_number(f"the {name}'s C", self.C, 1e-12, 1e12)
        require_choice(f"the {name}'s kernel", self.kernel, KERNEL_NAMES)
        if self.gamma not in GAMMA_NAMES:
            require_number(f"the {name}'s gamma (unless one of {', '.join(GAMMA_NAMES)})", self.gamma, 0)
        require_count(f"the {name}'s degree", self.degree)
        require_number(f"the {name}'s coef0", self.coef0, -np.inf)
        if not isinstance(self.class_weight, dict):
            require_choice(f"the {name}'s class_weight", self.class_weight, ("balanced", None))

    @property
    def uses_gram_matrix(self) -> bool:
        """Whether this classifier's problems read their kernel from the `FeatureMatrix`."""
        return True

    @abstractmethod
    def create_problem(
        self, features: FeatureMatrix, indices: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> Problem[Any]:
        """Return the problem of fitting the rows `indices`. `y` and `weights` cover all of `features`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on features `X` (N, D) and labels `y` (N,). Rows with a `sample_weight` of 0 are ignored."""
        X, y = validate_data(self, X, y, dtype=[np.float64, np.float32])
        return self.fit_features(FeatureMatrix(X), y, validate_sample_weight(sample_weight, len(y)))

    def fit_features(self, features: FeatureMatrix, y: np.ndarray, weights: np.ndarray) -> Self:
        """Fit on all rows of `features`, reusing its Gram matrix if it has one."""
        self.check_params()
        problem = self.create_problem(features, np.arange(len(y)), y, weights)
        with limit_blas_threads():
            (solution,) = problem.solve([self.C], get_core_count())
        self.classes_, self.gamma_ = problem.training_set.classes, problem.training_set.kernel.gamma
        self.n_features_in_ = features.values.shape[1]
        self._store_solution(problem, solution)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Return float64 scores (N, K), or with two classes (N,), where positive means the second."""
        scores = self.compute_class_scores(X)
        return scores[:, 1] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        class_indices = self.compute_class_scores(X).argmax(axis=1)
        return self.classes_[class_indices]

    @abstractmethod
    def compute_class_scores(self, X: Any) -> np.ndarray:
        """Return float64 scores (N, K) for features `X` (N, D). Two classes have opposite scores."""

    @abstractmethod
    def _store_solution(self, problem: Any, solution: Any) -> None:
        """Set the fitted attributes that `compute_class_scores` reads."""

    def _create_training_set(
        self,
        features: FeatureMatrix,
        indices: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray,
        class_weight: Any,
    ) -> KernelTrainingSet:
        """Return those of the rows `indices` whose weight is positive, with `class_weight` applied."""
        indices = indices[weights[indices] > 0]
        y, weights = y[indices], weights[indices]
        classes, class_indices = np.unique(y, return_inverse=True)
        require(
            len(classes) > 1, f"{type(self).__name__} needs at least 2 classes, got {len(classes)} class(es)"
        )
        class_factors = compute_class_weight(class_weight, classes=classes, y=y, sample_weight=weights)
        kernel = Kernel("linear")
        if self.kernel != "linear":
            gamma = features.compute_gamma(self.gamma, indices) if isinstance(self.gamma, str) else self.gamma
            kernel = Kernel(self.kernel, float(gamma), self.degree, self.coef0)
        return KernelTrainingSet(
            features, kernel, indices, classes, class_indices, weights * class_factors[class_indices]
        )

    def _get_fitted_kernel(self) -> Kernel:
        return Kernel(self.kernel, self.gamma_, self.degree, self.coef0)

    def _validate_queries(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False)


def validate_sample_weight(sample_weight: Any, row_count: int) -> np.ndarray:
    """Return `sample_weight` as float64 of shape (row_count,). None gives ones."""
    if sample_weight is None:
        return np.ones(row_count)
    weights = np.asarray(sample_weight, float)
    require(
        weights.shape == (row_count,), f"sample_weight has shape {weights.shape}, expected {(row_count,)}"
    )
    require(
        np.isfinite(weights).all() and (weights >= 0).all(), "sample_weight must be finite and at least 0"
    )
    require(weights.any(), "sample_weight is zero for all rows")
    return weights

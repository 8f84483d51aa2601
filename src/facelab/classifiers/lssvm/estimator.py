"""The LS-SVM estimator. Its fitted state is plain arrays."""

import warnings
from typing import Any

import numpy as np

from facelab.classifiers.base import KernelClassifier
from facelab.classifiers.expansion import Expansion
from facelab.classifiers.kernels import FeatureMatrix
from facelab.classifiers.lssvm.problems import DualProblem, LeastSquaresProblem, NystromProblem, PrimalProblem
from facelab.errors import require

_MIN_PRIMAL_ROWS_PER_FEATURE = 1.5  # with fewer rows the dual is faster
_MAX_DUAL_ROWS = 46_340  # the kernel's lower triangle takes 4 GiB in float32


class LSSVM(KernelClassifier):
    """A least-squares SVM: `KernelRidge(alpha=1 / C)` on one-hot targets, less their weighted mean.

    `KernelClassifier` describes `C`, the kernel and `class_weight`. Above 46,340 training rows, a nonlinear
    kernel is approximated at a rank of 8,192, with a warning.

    Args:
        device: "cpu" uses NumPy. Any other torch device, such as "cuda", computes the exact dual solution
            there. Prediction always uses NumPy.

    Attributes:
        support_vectors_: Shape (M, D). M is 0 if a linear kernel was solved in the primal.
        coef_: Shape (K, M), or (K, D) in the primal.
    """

    stored_attributes = ("classes_", "gamma_", "n_features_in_", "support_vectors_", "coef_", "intercept_")

    def __init__(
        self,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        class_weight: Any = None,
        device: str = "cpu",
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.class_weight = class_weight
        self.device = device

    def check_params(self) -> None:
        super().check_params()
        require(isinstance(self.device, str), f"the LSSVM's device must be a string, not {self.device!r}")
        if self.device != "cpu":
            from facelab.classifiers.lssvm.torch_problem import check_device

            check_device(self.device)

    @property
    def uses_gram_matrix(self) -> bool:
        return self.device == "cpu"

    def create_problem(
        self, features: FeatureMatrix, indices: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> LeastSquaresProblem:
        training_set = self._create_training_set(features, indices, y, weights, self.class_weight)
        row_count, feature_count = len(training_set.indices), features.values.shape[1]
        if self.device != "cpu" and row_count <= _MAX_DUAL_ROWS:
            from facelab.classifiers.lssvm.torch_problem import TorchDualProblem

            return TorchDualProblem(training_set, self.device)
        if self.kernel == "linear" and row_count >= _MIN_PRIMAL_ROWS_PER_FEATURE * feature_count:
            return PrimalProblem(training_set)
        if row_count <= _MAX_DUAL_ROWS:
            return DualProblem(training_set)
        warnings.warn(
            f"above {_MAX_DUAL_ROWS:,} training rows the LSSVM uses a low-rank kernel, which is less "
            "accurate with many classes: classifier=svm is exact at any size",
            stacklevel=2,
        )
        return NystromProblem(training_set)

    def compute_class_scores(self, X: Any) -> np.ndarray:
        queries = self._validate_queries(X)
        expansion = Expansion(self.coef_, self.intercept_)
        if len(self.support_vectors_):
            scores = expansion.compute_kernel_scores(
                self._get_fitted_kernel(), self.support_vectors_, queries
            )
        else:
            scores = expansion.compute_scores(queries)
        return scores - scores[:, ::-1] if len(self.classes_) == 2 else scores

    def _store_solution(self, problem: LeastSquaresProblem, solution: Expansion) -> None:
        self.support_vectors_ = problem.training_set.features.values[problem.support_indices]
        self.coef_, self.intercept_ = solution

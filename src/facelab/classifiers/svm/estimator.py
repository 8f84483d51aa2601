"""The SVM estimator. Its fitted state is plain arrays."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from facelab.classifiers.base import KernelClassifier
from facelab.classifiers.expansion import Expansion
from facelab.classifiers.kernels import FeatureMatrix, compute_squared_norms, split_range
from facelab.classifiers.problem import Problem
from facelab.classifiers.svm.one_vs_one import OneVsOneProblem
from facelab.classifiers.svm.one_vs_rest import OneVsRestProblem
from facelab.classifiers.svm.voting import QUERIES_PER_BATCH, PairwiseSolution
from facelab.errors import FacelabError, require_choice, require_number
from facelab.parallel import limit_blas_threads, map_in_threads

_CSR_ARRAYS = ("data", "indices", "indptr")


class SVM(KernelClassifier):
    """A support vector machine. `KernelClassifier` describes `C`, the kernel and `class_weight`.

    Args:
        break_ties: Whether a tie in one-vs-one votes goes to the class with the largest sum of margins,
            instead of the first class.
        tol: The solver's stopping tolerance.
        multiclass: "ovo" equals scikit-learn's `SVC`. "ovr" equals `OneVsRestClassifier(SVC())`, so there
            `class_weight="balanced"` balances each class against the rest. With two classes both are the
            same SVM. Stored SVMs that lack this parameter rely on its default.

    Attributes:
        dual_coef_: One-vs-one: libsvm's array (K - 1, M) for M support vectors. One-vs-rest: a sparse matrix
            (K, M), as a dict of its CSR arrays.
    """

    stored_attributes = (
        "classes_",
        "gamma_",
        "n_features_in_",
        "support_",
        "support_vectors_",
        "n_support_",
        "dual_coef_",
        "intercept_",
    )

    def __init__(
        self,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        class_weight: Any = None,
        break_ties: bool = False,
        tol: float = 1e-3,
        multiclass: str = "ovo",
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.class_weight = class_weight
        self.break_ties = break_ties
        self.tol = tol
        self.multiclass = multiclass

    def check_params(self) -> None:
        super().check_params()
        require_number("the SVM's tol", self.tol, 1e-12)
        require_choice("the SVM's multiclass", self.multiclass, ("ovo", "ovr"))

    def create_problem(
        self, features: FeatureMatrix, indices: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> Problem[Any]:
        create_training_set = partial(self._create_training_set, features, indices, y, weights)
        if self._is_one_vs_one(class_count=len(np.unique(y[indices][weights[indices] > 0]))):
            return OneVsOneProblem(create_training_set(self.class_weight), self.tol, self.break_ties)
        is_balanced = self.class_weight == "balanced"
        training_set = create_training_set(None if is_balanced else self.class_weight)
        return OneVsRestProblem(training_set, self.tol, is_balanced)

    def predict(self, X: Any) -> np.ndarray:
        queries = self._validate_queries(X)
        if not self._is_one_vs_one(len(self.classes_)):
            return super().predict(X)
        decide = partial(PairwiseSolution.predict_class_indices, break_ties=self.break_ties)
        return self.classes_[self._apply_pairwise_solution(decide, queries)]

    def compute_class_scores(self, X: Any, *, break_ties: bool = True) -> np.ndarray:
        """Return float64 scores (N, K) for features `X` (N, D): margins, or one-vs-one votes.

        `break_ties` adds a fraction to the votes, as `SVC.decision_function` does.
        """
        queries = self._validate_queries(X)
        if not self._is_one_vs_one(len(self.classes_)):
            expansion = Expansion(self._get_sparse_coef(), self.intercept_)
            return expansion.compute_kernel_scores(self._get_fitted_kernel(), self.support_vectors_, queries)
        return self._apply_pairwise_solution(
            partial(PairwiseSolution.compute_scores, break_ties=break_ties), queries
        )

    def _is_one_vs_one(self, class_count: int) -> bool:
        return self.multiclass == "ovo" or class_count <= 2

    def _get_sparse_coef(self) -> csr_array:
        """Return the one-vs-rest `dual_coef_`. SciPy's products check no bounds, so this does."""
        shape = (len(self.classes_), len(self.support_vectors_))
        try:
            coef = csr_array(tuple(self.dual_coef_[name] for name in _CSR_ARRAYS), shape)
            coef.check_format(full_check=True)
        except (LookupError, ValueError) as error:
            raise FacelabError(
                f"the SVM's dual_coef_ is not a CSR matrix of shape {shape}: {error}"
            ) from error
        return coef

    def _store_solution(self, problem: Problem[Any], solution: PairwiseSolution | Expansion) -> None:
        training_set = problem.training_set
        if isinstance(solution, Expansion):
            support_mask = solution.coef.count_nonzero(axis=0) > 0
            coef = solution.coef[:, support_mask]
            self.dual_coef_: Any = {name: getattr(coef, name) for name in _CSR_ARRAYS}
        else:
            support_mask = solution.dual_coef.any(axis=0)
            self.dual_coef_ = solution.dual_coef.compress(support_mask, axis=1)
        self.support_, self.intercept_ = training_set.indices[support_mask], solution.intercept
        self.support_vectors_ = training_set.features.values[self.support_]
        self.n_support_ = np.bincount(training_set.class_indices, support_mask).astype(np.int32)

    def _apply_pairwise_solution(
        self, decide: Callable[[PairwiseSolution, np.ndarray], np.ndarray], queries: np.ndarray
    ) -> np.ndarray:
        """Return `decide(solution, kernel_values)`, concatenated over batches of `queries` (N, D)."""
        support_vectors = self.support_vectors_.astype(float, copy=False)
        kernel, support_norms = self._get_fitted_kernel(), compute_squared_norms(support_vectors)[:, None]
        solution = PairwiseSolution(self.n_support_, self.dual_coef_, self.intercept_)

        def decide_batch(batch: slice) -> np.ndarray:
            dot_products, norms = support_vectors @ queries[batch].T, compute_squared_norms(queries[batch])
            return decide(solution, kernel.transform_dot_products(dot_products, support_norms, norms).T)

        batches = split_range(len(queries), QUERIES_PER_BATCH)
        with limit_blas_threads():
            return np.concatenate(list(map_in_threads(decide_batch, batches)))

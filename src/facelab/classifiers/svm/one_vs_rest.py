"""Training one binary SVM for each class, against all other classes."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.sparse import vstack

from facelab.classifiers.expansion import Expansion, ExpansionProblem
from facelab.classifiers.kernels import split_range
from facelab.classifiers.problem import KernelTrainingSet
from facelab.classifiers.svm.decomposition import (
    MAX_WORKING_SET_SIZE,
    BinaryProblem,
    SparseRow,
    solve_by_decomposition,
    stack_sparse_rows,
)
from facelab.classifiers.svm.kernel_store import KernelStore, count_stored_values
from facelab.classifiers.svm.smo import warn_not_converged
from facelab.parallel import map_in_threads

_MAX_ROWS_WITHOUT_DECOMPOSITION = 2048
_MAX_COEFFICIENTS_PER_GROUP = 2**23  # bounds the number of classes that are solved together


class OneVsRestProblem(ExpansionProblem):
    """K binary problems on one kernel matrix. The solutions' coefficients are sparse.

    Args:
        is_balanced: Whether each problem gives its class and the rest the same total weight.
    """

    def __init__(self, training_set: KernelTrainingSet, tol: float, is_balanced: bool) -> None:
        super().__init__(training_set)
        self.tol, self.is_balanced = float(tol), is_balanced
        self._class_weight_sums = np.bincount(training_set.class_indices, training_set.weights)

    def estimate_memory(self, C_count: int) -> int:
        row_count = len(self.training_set.indices)
        kernel_value_count = count_stored_values(row_count) + min(row_count, MAX_WORKING_SET_SIZE) ** 2
        coefficient_count = min(len(self.training_set.classes) * row_count, _MAX_COEFFICIENTS_PER_GROUP)
        return 4 * kernel_value_count + 16 * coefficient_count

    def solve(self, C_values: Sequence[float], thread_count: int) -> list[Expansion]:
        store, class_count = KernelStore(self.training_set, thread_count), len(self.training_set.classes)
        class_groups = split_range(class_count, 1 + _MAX_COEFFICIENTS_PER_GROUP // store.size)
        group_solutions = [
            self._solve_classes(range(class_count)[group], store, C_values) for group in class_groups
        ]
        return [
            Expansion(
                vstack([part.coef for part in parts]), np.concatenate([part.intercept for part in parts])
            )
            for parts in zip(*group_solutions, strict=True)
        ]

    def _solve_classes(
        self, class_indices: range, store: KernelStore, C_values: Sequence[float]
    ) -> list[Expansion]:
        """Return the solutions of the classes `class_indices` for each of the ascending `C_values`."""
        diagonal = self.training_set.compute_kernel_diagonal()
        residuals = np.empty((len(class_indices), store.size))
        problems = [
            BinaryProblem(partial(self._compute_signed_weights, class_index), diagonal, residual)
            for class_index, residual in zip(class_indices, residuals, strict=True)
        ]
        solutions = []
        for C in C_values:
            if store.size <= _MAX_ROWS_WITHOUT_DECOMPOSITION:
                solve = partial(BinaryProblem.solve_all_rows, kernel_matrix=store.matrix, C=C, tol=self.tol)
                list(map_in_threads(solve, problems, store.thread_count))
            else:
                solve_by_decomposition(problems, residuals, store, C, self.tol)
            coef = stack_sparse_rows([SparseRow.from_dense(problem.coef) for problem in problems], store.size)
            solutions.append(Expansion(-coef, -np.array([problem.intercept for problem in problems])))
        if not all(problem.is_converged for problem in problems):
            warn_not_converged()
        return solutions

    def _compute_signed_weights(self, class_index: int) -> np.ndarray:
        """Return y · weight (N,). As scikit-learn passes it to libsvm, y is +1 for the rest."""
        class_factor = rest_factor = 1.0
        if self.is_balanced:
            class_sum, total = self._class_weight_sums[class_index], self._class_weight_sums.sum()
            class_factor, rest_factor = total / (2 * class_sum), total / (2 * (total - class_sum))
        class_mask = self.training_set.class_indices == class_index
        return self.training_set.weights * np.where(class_mask, -class_factor, rest_factor)

"""Solving many binary SVMs on one kernel by decomposition (Osuna, Freund and Girosi, 1997).

Few rows become support vectors of one class against the rest. So SMO runs on a working set: the support
vectors and the rows that violate the optimality conditions most. One pass over the kernel then updates the
residuals of all problems. They stop at libsvm's criterion, evaluated on all rows.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from facelab.classifiers.svm.kernel_store import KernelStore
from facelab.classifiers.svm.newton import run_accelerated_smo
from facelab.classifiers.svm.smo import SolverState, compute_intercept
from facelab.parallel import map_in_threads

MAX_WORKING_SET_SIZE = 8192
_INITIAL_ROWS_PER_SIGN = 128
_MIN_ADDED_ROWS = 128
# The maximum number of rows added to a working set for each support vector. The set is saturated if nearly
# all of its rows became free support vectors, as under a very narrow kernel.
_GROWTH_FACTOR, _SATURATED_GROWTH_FACTOR = 1.5, 8
_SATURATED_FRACTION = 0.95
_COARSE_VIOLATION = 0.5  # above it the working set is still far from final, and is solved approximately
_COARSE_TOLERANCE_FRACTION = 0.02
_MAX_PASSES = 1000
_PLAIN_SMO_ROW_UPDATES = 10**8  # iterations times rows before the first Newton step; about 0.1 s


class SparseRow(NamedTuple):
    """The R nonzero entries of a vector."""

    indices: np.ndarray  # int, shape (R,), ascending
    values: np.ndarray  # float64, shape (R,)

    @classmethod
    def from_dense(cls, vector: np.ndarray) -> Self:
        indices = np.flatnonzero(vector)
        return cls(indices, vector[indices])


_NO_UPDATE = SparseRow.from_dense(np.empty(0))


def stack_sparse_rows(rows: list[SparseRow], column_count: int) -> csr_array:
    """Return the matrix of `rows`, with shape (len(rows), column_count)."""
    indices, values = zip(*rows, strict=True)
    row_starts = np.cumsum([0, *map(len, indices)])
    return csr_array((np.concatenate(values), np.concatenate(indices), row_starts), (len(rows), column_count))


class BinaryProblem:
    """One SVM over N rows, and its current solution.

    Args:
        compute_signed_weights: Returns y · weight, float64 of shape (N,), where y is +1 or -1. It is a
            function so that hundreds of problems do not hold a copy each.
        kernel_diagonal: float64, shape (N,).
        residual: A float64 buffer of shape (N,).
    """

    def __init__(
        self,
        compute_signed_weights: Callable[[], np.ndarray],
        kernel_diagonal: np.ndarray,
        residual: np.ndarray,
    ) -> None:
        self.compute_signed_weights, self.kernel_diagonal = compute_signed_weights, kernel_diagonal
        self.coef, self.residual = np.zeros(len(residual)), np.sign(compute_signed_weights(), out=residual)
        self.intercept, self.is_converged = 0.0, True
        self._depends_on_C, self._working_set_size = True, 0

    def solve_all_rows(self, kernel_matrix: np.ndarray, C: float, tol: float) -> None:
        """Solve from zero, like libsvm, on the float32 `kernel_matrix` (N, N). C must rise between calls."""
        if self._depends_on_C:
            self.coef[:], self.residual[:] = 0, np.sign(self.compute_signed_weights())
            state = self._create_state(C)
            self._depends_on_C, converged = run_accelerated_smo(
                kernel_matrix, state, tol, _PLAIN_SMO_ROW_UPDATES // len(kernel_matrix)
            )
            self.intercept, self.is_converged = compute_intercept(state), self.is_converged and converged

    def optimize_working_set(self, store: KernelStore, C: float, tol: float) -> SparseRow:
        """Return the change in `coef`, which the caller must apply to `residual`. It is empty at the end."""
        state = self._create_state(C)
        # At the optimum, the intercept is at least each lower limit and at most each upper limit.
        lower_limits = np.where(state.coef < state.upper_bound, state.residual, -np.inf)
        upper_limits = np.where(state.coef > state.lower_bound, state.residual, np.inf)
        max_violation = lower_limits.max() - upper_limits.min()
        if max_violation < tol or not self.is_converged:
            self.intercept = compute_intercept(state)
            return _NO_UPDATE
        indices = self._select_working_set(lower_limits, upper_limits)
        self._working_set_size = len(indices)
        substate = SolverState(*(vector[indices] for vector in state))
        is_coarse = max_violation > _COARSE_VIOLATION and len(indices) < store.size
        subproblem_tol = max(tol / 2, _COARSE_TOLERANCE_FRACTION * max_violation if is_coarse else 0)
        _, self.is_converged = run_accelerated_smo(store.get_submatrix(indices), substate, subproblem_tol)
        deltas = substate.coef - self.coef[indices]
        self.coef[indices], self.intercept = substate.coef, compute_intercept(substate)
        return SparseRow(indices[deltas != 0], deltas[deltas != 0])

    def _create_state(self, C: float) -> SolverState:
        bounds = C * self.compute_signed_weights()
        return SolverState(
            self.coef, np.minimum(bounds, 0), np.maximum(bounds, 0), self.residual, self.kernel_diagonal
        )

    def _select_working_set(self, lower_limits: np.ndarray, upper_limits: np.ndarray) -> np.ndarray:
        """Return ascending row indices. They include the most violating pair, which guarantees progress."""
        support_count = np.count_nonzero(self.coef)
        if not support_count:
            groups = [np.flatnonzero(np.isfinite(limits)) for limits in (lower_limits, upper_limits)]
            return np.union1d(*(group[:: 1 + len(group) // _INITIAL_ROWS_PER_SIGN] for group in groups))
        priority = np.maximum(lower_limits - self.intercept, self.intercept - upper_limits)
        free_mask = np.isfinite(lower_limits) & np.isfinite(upper_limits)
        free_count = int(free_mask.sum())
        is_saturated = free_count >= _SATURATED_FRACTION * self._working_set_size
        growth_factor = _SATURATED_GROWTH_FACTOR if is_saturated else _GROWTH_FACTOR
        # Twice the number of violations also admits the rows that are closest to a violation.
        added_count = min(2 * np.sum(priority[~free_mask] > 0), growth_factor * support_count)
        min_size = free_count + _MIN_ADDED_ROWS
        if min_size <= MAX_WORKING_SET_SIZE:
            priority[free_mask] = np.inf
        priority[[lower_limits.argmax(), upper_limits.argmin()]] = np.inf
        size = min(min_size + int(added_count), len(priority), MAX_WORKING_SET_SIZE)
        if len(priority) <= min(2 * size, MAX_WORKING_SET_SIZE):
            return np.arange(len(priority))  # all problems share that matrix, which saves gathering one
        return np.sort(np.argpartition(-priority, size - 1)[:size])


def solve_by_decomposition(
    problems: list[BinaryProblem], residuals: np.ndarray, store: KernelStore, C: float, tol: float
) -> None:
    """Solve `problems` in place, starting from their current solutions. C must rise between calls.

    Args:
        residuals: Shape (P, N). Its rows are the problems' `residual` buffers.
    """
    optimize = partial(BinaryProblem.optimize_working_set, store=store, C=C, tol=tol)
    active_problems = problems
    for _ in range(_MAX_PASSES):
        updates = dict(
            zip(active_problems, map_in_threads(optimize, active_problems, store.thread_count), strict=True)
        )
        active_problems = [problem for problem, update in updates.items() if len(update.indices)]
        if not active_problems:
            return
        coef_change = stack_sparse_rows(
            [updates.get(problem, _NO_UPDATE) for problem in problems], store.size
        )
        store.subtract_product(coef_change, residuals)
    for problem in active_problems:
        problem.is_converged = False

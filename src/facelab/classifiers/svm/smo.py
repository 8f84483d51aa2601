"""Sequential minimal optimization (SMO) of one binary SVM.

It takes libsvm's steps (Fan, Chen and Lin, 2005), so it finds libsvm's solutions, in loops that vectorize.
A coefficient is alpha·y, where y is +1 or -1.
"""

import warnings
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from facelab.jit import compile_kernel

compile_solver = compile_kernel(error_model="numpy")

MAX_ITERATIONS = 10_000_000
_MIN_CURVATURE = 1e-12  # replaces a curvature that is not positive
_MIN_SORT_KEY = np.iinfo(np.int64).min
_INDEX_MASK = 2**16 - 1  # the bits of a sort key that hold the row index; callers pass fewer rows


class KernelCache(NamedTuple):
    """The float32 kernel matrix of N = A + B rows. A row is assembled from the blocks on its first use."""

    rows: np.ndarray  # shape (N, N)
    is_cached: np.ndarray  # bool, shape (N,)
    first_block: np.ndarray  # shape (A, A)
    second_block: np.ndarray  # shape (B, B)
    cross_block: np.ndarray  # shape at least (A, B)


class SolverState(NamedTuple):
    """The variables of one binary problem. All are float64, with shape (N,)."""

    coef: np.ndarray
    lower_bound: np.ndarray
    upper_bound: np.ndarray
    residual: np.ndarray  # y minus the decision value without its intercept
    kernel_diagonal: np.ndarray


def warn_not_converged() -> None:
    warnings.warn("the SVM did not converge: lower its C or raise its tol", ConvergenceWarning, 2)


@compile_solver
def allocate_state(size: int) -> SolverState:
    """Return an uninitialized state for `size` rows."""
    vectors = np.empty((5, size))
    return SolverState(vectors[0], vectors[1], vectors[2], vectors[3], vectors[4])


@compile_solver
def reset_variable(
    state: SolverState, index: int, y: float, max_alpha: float, kernel_diagonal: float
) -> None:
    """Initialize row `index`, whose target `y` is +1 or -1, with a coefficient of 0."""
    state.coef[index], state.residual[index], state.kernel_diagonal[index] = 0.0, y, kernel_diagonal
    state.lower_bound[index], state.upper_bound[index] = min(0.0, y * max_alpha), max(0.0, y * max_alpha)


@compile_solver
def run_smo(
    kernel: KernelCache, state: SolverState, first_index: int, tol: float, max_iterations: int
) -> tuple[bool, bool]:
    """Optimize `state` in place.

    Args:
        first_index: The row with the highest residual whose coefficient can rise. Of equal ones, libsvm
            takes the last.
        tol: The largest violation of the optimality conditions that counts as converged.

    Returns:
        Whether any alpha reached its maximum, and whether the solver converged. If none did, a larger C
        takes the same steps.
    """
    coef, lower_bound, upper_bound, residual, diagonal = state
    rows, size, reached_bound = kernel.rows, len(coef), False
    i = first_index
    for _ in range(max_iterations):
        # Row i has the highest residual. Select the row j whose decrease improves the objective most.
        if not kernel.is_cached[i]:
            _cache_row(kernel, i)
        max_residual, diagonal_i, violation_count, best_key = residual[i], diagonal[i], 0, _MIN_SORT_KEY
        for t in range(size):
            gap, curvature = max_residual - residual[t], diagonal_i + diagonal[t] - 2.0 * rows[i, t]
            can_decrease = (coef[t] > lower_bound[t]) & (gap > 0)
            gain = gap * gap / (curvature if curvature > 0 else _MIN_CURVATURE)
            best_key = max(best_key, _encode_sort_key(gain, t) if can_decrease else _MIN_SORT_KEY)
            violation_count += can_decrease & (gap >= tol)
        if not violation_count or coef[i] >= upper_bound[i]:
            return reached_bound, True
        j = best_key & _INDEX_MASK
        if not kernel.is_cached[j]:
            _cache_row(kernel, j)

        # Take a Newton step that keeps the sum of both coefficients, and clip it to their bounds.
        curvature, coef_sum = diagonal_i + diagonal[j] - 2.0 * rows[i, j], coef[i] + coef[j]
        step = (max_residual - residual[j]) / (curvature if curvature > 0 else _MIN_CURVATURE)
        coef_i, coef_j = coef[i] + step, coef[j] - step
        if coef_sum > upper_bound[i] + lower_bound[j]:
            if coef_i > upper_bound[i]:
                coef_i, coef_j = upper_bound[i], coef_sum - upper_bound[i]
        elif coef_j < lower_bound[j]:
            coef_i, coef_j = coef_sum - lower_bound[j], lower_bound[j]
        reached_bound |= (coef_i >= upper_bound[i] > 0) | (coef_j <= lower_bound[j] < 0)

        # Update the residuals, and select the next i.
        delta_i, delta_j = coef_i - coef[i], coef_j - coef[j]
        coef[i], coef[j], best_key = coef_i, coef_j, _MIN_SORT_KEY
        for t in range(size):
            residual[t] -= rows[i, t] * delta_i + rows[j, t] * delta_j
            can_increase = coef[t] < upper_bound[t]
            best_key = max(best_key, _encode_sort_key(residual[t], t) if can_increase else _MIN_SORT_KEY)
        i = best_key & _INDEX_MASK
    return reached_bound, False


@compile_solver
def compute_intercept(state: SolverState) -> float:
    """Return the mean residual of the free support vectors or, with none, the middle of the optimal range."""
    residual_sum, free_count, min_intercept, max_intercept = 0.0, 0, -np.inf, np.inf
    for t in range(len(state.coef)):
        if state.coef[t] <= state.lower_bound[t]:
            min_intercept = max(min_intercept, state.residual[t])
        elif state.coef[t] >= state.upper_bound[t]:
            max_intercept = min(max_intercept, state.residual[t])
        else:
            residual_sum, free_count = residual_sum + state.residual[t], free_count + 1
    return residual_sum / free_count if free_count else (min_intercept + max_intercept) / 2


@compile_solver
def _cache_row(kernel: KernelCache, i: int) -> None:
    rows, is_cached, first_block, second_block, cross_block = kernel
    split = len(first_block)
    for t in range(split):
        rows[i, t] = first_block[i, t] if i < split else cross_block[t, i - split]
    for t in range(len(second_block)):
        rows[i, np.uint64(split + t)] = cross_block[i, t] if i < split else second_block[i - split, t]
    is_cached[i] = True


@compile_solver
def _encode_sort_key(value: float, index: int) -> int:
    """Return an int64 that sorts like `value` and holds `index` in its low bits.

    The maximum of such keys is an argmax. LLVM vectorizes the maximum of integers, but not of floats.
    """
    bits = int(np.float64(value).view(np.int64))
    return (bits ^ ((bits >> 63) & ~_MIN_SORT_KEY)) & ~_INDEX_MASK | index


@compile_solver
def wrap_kernel_matrix(matrix: np.ndarray) -> KernelCache:
    """Return a cache that already holds all rows of the float32 `matrix` (N, N)."""
    return KernelCache(matrix, np.ones(len(matrix), np.bool_), matrix, matrix, matrix[:, 1:])

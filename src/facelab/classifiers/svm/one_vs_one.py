"""Training one binary SVM for each pair of classes."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from facelab.classifiers.kernels import OVERFLOW_MESSAGE
from facelab.classifiers.problem import KernelTrainingSet, Problem
from facelab.classifiers.svm.smo import (
    MAX_ITERATIONS,
    KernelCache,
    allocate_state,
    compile_solver,
    compute_intercept,
    reset_variable,
    run_smo,
    warn_not_converged,
)
from facelab.classifiers.svm.voting import PairwiseSolution, get_pair_index
from facelab.errors import require
from facelab.parallel import map_in_threads

_ROWS_PER_BAND = 512
_MAX_VALUES_PER_BAND = 2**28  # above it libsvm solves, since it caches only part of the kernel


class _SortedRows(NamedTuple):
    """N training rows, sorted into K classes."""

    class_starts: np.ndarray  # int, shape (K + 1,): each class's first row, and then N
    weights: np.ndarray  # float64, shape (N,)
    kernel_diagonal: np.ndarray  # float64, shape (N,)
    class_blocks: np.ndarray  # float32: the kernel within each class, flattened and concatenated
    block_starts: np.ndarray  # int, shape (K + 1,): offsets into `class_blocks`


class OneVsOneProblem(Problem[PairwiseSolution]):
    """All pairs of classes. `training_set` is sorted by class, and a solution has a column for each row."""

    def __init__(self, training_set: KernelTrainingSet, tol: float, break_ties: bool) -> None:
        order = np.argsort(training_set.class_indices, kind="stable")
        super().__init__(
            training_set._replace(
                indices=training_set.indices[order],
                class_indices=training_set.class_indices[order],
                weights=training_set.weights[order],
            )
        )
        self.tol, self.break_ties = float(tol), break_ties
        self.class_sizes = np.bincount(training_set.class_indices)

    def estimate_memory(self, C_count: int) -> int:
        row_count = len(self.training_set.indices)
        band_size = min(int(self.class_sizes.max() + _ROWS_PER_BAND) * row_count, _MAX_VALUES_PER_BAND)
        return 8 * C_count * len(self.class_sizes) * row_count + 16 * band_size

    def solve(self, C_values: Sequence[float], thread_count: int) -> list[PairwiseSolution]:
        class_count, row_count = len(self.class_sizes), len(self.training_set.indices)
        dual_coef = np.zeros((len(C_values), class_count - 1, row_count))
        intercept = np.zeros((len(C_values), class_count * (class_count - 1) // 2))
        if self.class_sizes.max() * row_count <= _MAX_VALUES_PER_BAND:
            self._solve_in_bands(np.array(C_values, float), thread_count, dual_coef, intercept)
        else:
            self._solve_with_libsvm(C_values, dual_coef, intercept)
        require(np.isfinite(intercept).all(), OVERFLOW_MESSAGE)
        return [
            PairwiseSolution(self.class_sizes, *arrays) for arrays in zip(dual_coef, intercept, strict=True)
        ]

    def predict_class_indices(self, solutions: list[PairwiseSolution], indices: np.ndarray) -> np.ndarray:
        kernel_values = self.training_set.compute_query_kernel(indices)
        return np.array(
            [solution.predict_class_indices(kernel_values, self.break_ties) for solution in solutions]
        )

    def _solve_in_bands(
        self, C_values: np.ndarray, thread_count: int, dual_coef: np.ndarray, intercept: np.ndarray
    ) -> None:
        """Fill `dual_coef` and `intercept`. A thread holds only a band: a few classes' rows of the kernel."""
        compute_kernel = partial(self.training_set.compute_kernel, dtype=np.float32)
        class_starts = np.r_[0, np.cumsum(self.class_sizes)]
        class_slices = starmap(slice, pairwise(class_starts))
        rows = _SortedRows(
            class_starts,
            self.training_set.weights,
            self.training_set.compute_kernel_diagonal(),
            np.concatenate([compute_kernel(members, members).ravel() for members in class_slices]),
            np.r_[0, np.cumsum(self.class_sizes**2)],
        )

        def solve_band(class_range: tuple[int, int]) -> bool:
            start, stop = class_range
            band_rows, later_rows = (
                slice(class_starts[start], class_starts[stop]),
                slice(class_starts[start + 1], None),
            )
            band = compute_kernel(band_rows, later_rows)
            return _solve_pairs(rows, start, stop, band, C_values, self.tol, dual_coef, intercept)

        band_starts = np.unique(class_starts[:-2] // _ROWS_PER_BAND, return_index=True)[1].tolist()
        class_ranges = pairwise([*band_starts, len(self.class_sizes) - 1])
        if sum(map_in_threads(solve_band, class_ranges, thread_count)) < len(band_starts):
            warn_not_converged()

    def _solve_with_libsvm(
        self, C_values: Sequence[float], dual_coef: np.ndarray, intercept: np.ndarray
    ) -> None:
        """Fill `dual_coef` and `intercept` from scikit-learn's `SVC`."""
        from sklearn.svm import SVC

        training_set = self.training_set
        name, gamma, degree, coef0 = training_set.kernel
        X = training_set.features.values[training_set.indices]
        sign = -1 if len(self.class_sizes) == 2 else 1  # scikit-learn negates the solution for two classes
        for C_index, C in enumerate(C_values):
            svc = SVC(C=C, kernel=name, gamma=gamma, degree=degree, coef0=coef0, tol=self.tol)
            svc.fit(X, training_set.class_indices, training_set.weights)
            dual_coef[C_index][:, svc.support_] = sign * svc.dual_coef_
            intercept[C_index] = sign * svc.intercept_


@compile_solver
def _solve_pairs(
    rows: _SortedRows,
    start_class: int,
    stop_class: int,
    band: np.ndarray,
    C_values: np.ndarray,
    tol: float,
    dual_coef: np.ndarray,
    intercept: np.ndarray,
) -> bool:
    """Solve each pair of classes a < b with a in `range(start_class, stop_class)`. Return if all converged.

    Args:
        band: float32. The kernel between those classes' rows and all rows after `start_class`.
        C_values: float64, shape (S,), ascending.
        dual_coef: Output, shape (S, K - 1, N), in the layout of `PairwiseSolution`.
        intercept: Output, shape (S, K(K - 1)/2).
    """
    starts, class_count = rows.class_starts, len(rows.class_starts) - 1
    sizes = starts[1:] - starts[:-1]
    max_size = sizes[start_class:stop_class].max() + sizes[start_class + 1 :].max()
    kernel_buffer, is_cached = np.empty(max_size**2, np.float32), np.empty(max_size, np.bool_)
    all_converged = True
    for a in range(start_class, stop_class):
        for b in range(a + 1, class_count):
            size, split = sizes[a] + sizes[b], sizes[a]
            kernel = KernelCache(
                kernel_buffer[: size**2].reshape(size, size),
                is_cached[:size],
                rows.class_blocks[rows.block_starts[a] : rows.block_starts[a + 1]].reshape(split, split),
                rows.class_blocks[rows.block_starts[b] : rows.block_starts[b + 1]].reshape(
                    sizes[b], sizes[b]
                ),
                band[starts[a] - starts[start_class] :, starts[b] - starts[start_class + 1] :],
            )
            kernel.is_cached[:] = False
            state, reached_bound = allocate_state(size), True
            for C_index, C in enumerate(C_values):
                if reached_bound:
                    for t in range(size):
                        row, y = (starts[a] + t, 1.0) if t < split else (starts[b] + t - split, -1.0)
                        reset_variable(state, t, y, C * rows.weights[row], rows.kernel_diagonal[row])
                    reached_bound, converged = run_smo(kernel, state, split - 1, tol, MAX_ITERATIONS)
                    all_converged &= converged
                intercept[C_index, get_pair_index(a, b, class_count)] = compute_intercept(state)
                for t in range(split):
                    dual_coef[C_index, b - 1, starts[a] + t] = state.coef[t]
                for t in range(split, size):
                    dual_coef[C_index, a, starts[b] + t - split] = state.coef[t]
    return all_converged

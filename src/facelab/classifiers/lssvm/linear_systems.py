"""Solving (A + diag(1 / (C · weights))) x = targets for several values of C, where A is symmetric."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_banded

from facelab.classifiers.kernels import OVERFLOW_MESSAGE, split_range
from facelab.classifiers.lssvm.cholesky import factorize_panels, solve_factorized, solve_with_lapack
from facelab.errors import FacelabError, require
from facelab.parallel import map_in_threads

SINGULAR_MESSAGE = "the LSSVM's linear system is singular: lower its C"

# How many Cholesky factorizations take as long as one tridiagonal reduction in float64.
_MAX_CHOLESKY_COUNTS: dict[type, int] = {np.float64: 7, np.float32: 14}
_MAX_UNBLOCKED_ROWS = 4096
_ROWS_PER_PANEL = 384
_TARGETS_PER_TASK = 256
_LAPACK_BLOCK_SIZE = 64


class RegularizedSystem(NamedTuple):
    """N equations with K right-hand sides. Both functions return new arrays of the given dtype."""

    create_panel: Callable[[slice, type], np.ndarray]  # (rows, dtype) gives A[rows, : rows.stop]
    create_targets: Callable[[type], np.ndarray]  # shape (N, K)
    weights: np.ndarray  # float64, shape (N,), positive


def solve_system(
    system: RegularizedSystem, C_values: Sequence[float], dtype: type, thread_count: int
) -> list[np.ndarray]:
    """Return the solution (N, K) for each C.

    Few values of C get one Cholesky factorization each, in `dtype`. Many values, or a matrix that is not
    positive definite, share one tridiagonal reduction in float64.
    """
    if len(C_values) <= _MAX_CHOLESKY_COUNTS[dtype]:
        with suppress(np.linalg.LinAlgError):
            if len(system.weights) > _MAX_UNBLOCKED_ROWS:
                return _solve_by_blocked_cholesky(system, C_values, dtype, thread_count)
            matrix, targets = _create_lower_triangle(system, dtype), system.create_targets(np.float64)
            return [solve_with_lapack(matrix, 1 / (C * system.weights), targets) for C in C_values]
    return _solve_by_tridiagonal_reduction(system, C_values)


def _create_finite_panel(system: RegularizedSystem, rows: slice, dtype: type) -> np.ndarray:
    panel = system.create_panel(rows, dtype)
    require(np.isfinite(panel).all(), OVERFLOW_MESSAGE)
    return panel


def _create_lower_triangle(system: RegularizedSystem, dtype: type) -> np.ndarray:
    """Return an array (N, N) in Fortran order whose lower triangle is that of A."""
    size = len(system.weights)
    matrix: np.ndarray = np.zeros((size, size), dtype, order="F")
    for rows in split_range(size, _ROWS_PER_PANEL):
        matrix[rows, : rows.stop] = _create_finite_panel(system, rows, dtype)
    return matrix


def _solve_by_blocked_cholesky(
    system: RegularizedSystem, C_values: Sequence[float], dtype: type, thread_count: int
) -> list[np.ndarray]:
    panel_rows = split_range(len(system.weights), _ROWS_PER_PANEL)
    panels = list(
        map_in_threads(lambda rows: _create_finite_panel(system, rows, dtype), panel_rows, thread_count)
    )

    def solve_in_place(factor: list[np.ndarray], C: float) -> np.ndarray:
        factorize_panels(factor, 1 / (C * system.weights), thread_count)
        targets = system.create_targets(dtype)

        def solve_columns(columns: slice) -> None:
            targets[:, columns] = solve_factorized(factor, targets[:, columns])

        list(map_in_threads(solve_columns, split_range(targets.shape[1], _TARGETS_PER_TASK), thread_count))
        return targets

    solutions = [solve_in_place([panel.copy() for panel in panels], C) for C in C_values[:-1]]
    return [*solutions, solve_in_place(panels, C_values[-1])]


def _solve_by_tridiagonal_reduction(system: RegularizedSystem, C_values: Sequence[float]) -> list[np.ndarray]:
    """With S = diag(√weights), factorize S A S = Q T Qᵀ once. Each C is then a tridiagonal solve."""
    size, scale = len(system.weights), np.sqrt(system.weights)[:, None]
    matrix = _create_lower_triangle(system, np.float64)
    matrix *= scale
    matrix *= scale.T
    matrix, diagonal, off_diagonal, reflector_factors, _ = lapack.dsytrd(
        matrix, lower=True, lwork=_LAPACK_BLOCK_SIZE * size, overwrite_a=True
    )
    reflectors = np.asfortranarray(matrix[1:, :-1])  # Q is diag(1, Q'), and Q' is stored as by a QR

    def multiply_by_q(vectors: np.ndarray, operation: str) -> np.ndarray:
        workspace_size = _LAPACK_BLOCK_SIZE * (vectors.shape[1] + 2 * _LAPACK_BLOCK_SIZE)
        vectors[1:] = lapack.dormqr(
            "L", operation, reflectors, reflector_factors, vectors[1:], workspace_size
        )[0]
        return vectors

    rotated_targets = multiply_by_q(scale * system.create_targets(np.float64), "T")
    solutions = []
    for C in C_values:
        bands = np.array([np.r_[0, off_diagonal], diagonal + 1 / C, np.r_[off_diagonal, 0]])
        try:
            solutions.append(scale * multiply_by_q(solve_banded((1, 1), bands, rotated_targets), "N"))
        except np.linalg.LinAlgError as error:
            raise FacelabError(SINGULAR_MESSAGE) from error
    return solutions

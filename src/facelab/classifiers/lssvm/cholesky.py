"""Cholesky solvers that release the GIL: LAPACK's for small matrices, and a blocked one for large matrices.

The blocked one is about a fifth slower on one core. But it stores only the lower triangle, and unlike
LAPACK's, its rounding does not depend on the number of threads. Its matrix is a list of panels. A panel holds
consecutive rows, up to the end of their diagonal block.

Both substitute in float64. In float32 that step would cause most of the error, where the kernel is almost
constant and the solution's entries cancel.
"""

import ctypes
from functools import partial

import numpy as np
from numba.extending import get_cython_function_address
from scipy.linalg import cho_solve
from scipy.linalg.lapack import dtrtri

from facelab.parallel import map_in_threads

_POTRF_NAMES = {np.float32: "spotrf", np.float64: "dpotrf"}
_POTRF_SIGNATURE = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)


def solve_with_lapack(matrix: np.ndarray, added_diagonal: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the float64 solution (N, K) of (`matrix` + diag(`added_diagonal`)) x = `targets`.

    Only the lower triangle of `matrix` (N, N) is read, and it is factorized in its own dtype.

    Raises:
        numpy.linalg.LinAlgError: The matrix is not positive definite.
    """
    factor = np.array(matrix, order="F")
    factor[np.diag_indices_from(factor)] += added_diagonal
    # SciPy's wrappers of potrf hold the GIL, and NumPy's converts to float64.
    address = get_cython_function_address("scipy.linalg.cython_lapack", _POTRF_NAMES[factor.dtype.type])
    size, error_code = ctypes.byref(ctypes.c_int(len(factor))), ctypes.c_int()
    _POTRF_SIGNATURE(address)(b"L", size, factor.ctypes, size, ctypes.byref(error_code))
    if error_code.value:
        raise np.linalg.LinAlgError(
            f"the matrix is not positive definite (potrf returned {error_code.value})"
        )
    return cho_solve((factor.astype(np.float64, copy=False), True), targets, check_finite=False)


def factorize_panels(panels: list[np.ndarray], added_diagonal: np.ndarray, thread_count: int) -> None:
    """Overwrite the `panels` of A with L, where L Lᵀ = A + diag(`added_diagonal`).

    The diagonal blocks of L are stored inverted, which turns all triangular solves into matrix products.

    Raises:
        numpy.linalg.LinAlgError: The matrix is not positive definite.
    """
    for index, panel in enumerate(panels):
        rows = _get_rows(panel)
        left = panel[:, : rows.start]
        schur_complement = panel[:, rows] - left @ left.T + np.diag(added_diagonal[rows])
        panel[:, rows] = dtrtri(np.linalg.cholesky(schur_complement), lower=True)[0]
        list(map_in_threads(partial(_eliminate_block, panel), panels[index + 1 :], thread_count))


def solve_factorized(panels: list[np.ndarray], targets: np.ndarray) -> np.ndarray:
    """Return the float64 solution (N, K) of L Lᵀ x = `targets`, for the output of `factorize_panels`."""
    solution = targets.astype(np.float64)
    for index, panel in enumerate(panels):
        rows = _get_rows(panel)
        for columns in map(_get_rows, panels[:index]):
            solution[rows] -= panel[:, columns] @ solution[columns]
        solution[rows] = panel[:, rows] @ solution[rows]
    for index, panel in reversed(list(enumerate(panels))):
        rows = _get_rows(panel)
        solution[rows] = panel[:, rows].T @ solution[rows]
        for columns in map(_get_rows, panels[:index]):
            solution[columns] -= panel[:, columns].T @ solution[rows]
    return solution


def _get_rows(panel: np.ndarray) -> slice:
    """Return the rows of the matrix that `panel` holds, which are also its diagonal block's columns."""
    return slice(panel.shape[1] - len(panel), panel.shape[1])


def _eliminate_block(pivot_panel: np.ndarray, panel: np.ndarray) -> None:
    """Compute the block of L in `panel` that lies below the diagonal block of the finished `pivot_panel`."""
    columns = _get_rows(pivot_panel)
    update = panel[:, : columns.start] @ pivot_panel[:, : columns.start].T
    panel[:, columns] = (panel[:, columns] - update) @ pivot_panel[:, columns].T

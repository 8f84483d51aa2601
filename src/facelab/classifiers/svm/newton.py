"""SMO with Newton steps, for ill-conditioned problems.

With a linear kernel, a large C and a class that is barely separable from the rest, SMO needs millions of
iterations to move along directions of almost no curvature. A Newton step follows them at once.
"""

import numpy as np

from facelab.classifiers.svm.smo import MAX_ITERATIONS, SolverState, run_smo, wrap_kernel_matrix

_MIN_ITERATIONS_PER_ROUND = 10_000
_ITERATIONS_PER_ROW = 5
_MAX_FREE_COUNT = 1024
_RELATIVE_RIDGE = 1e-6  # above the rounding error of a float32 kernel


def run_accelerated_smo(
    matrix: np.ndarray, state: SolverState, tol: float, min_plain_iterations: int = 0
) -> tuple[bool, bool]:
    """Optimize `state` in place on the float32 kernel `matrix` (N, N), and return what `run_smo` does.

    A problem that converges within `min_plain_iterations` takes only libsvm's steps.
    """
    kernel, reached_bound = wrap_kernel_matrix(matrix), False
    iteration_count = max(_MIN_ITERATIONS_PER_ROUND, _ITERATIONS_PER_ROW * len(matrix))
    for round_index in range(MAX_ITERATIONS // iteration_count):
        max_iterations = max(iteration_count, min_plain_iterations if round_index == 0 else 0)
        residuals = np.where(state.coef < state.upper_bound, state.residual, -np.inf)
        first_index = np.flatnonzero(residuals == residuals.max())[-1]
        reached_in_round, converged = run_smo(kernel, state, first_index, tol, max_iterations)
        reached_bound |= reached_in_round
        if converged:
            return reached_bound, True
        reached_bound |= _optimize_free_coefficients(matrix, state)
    return reached_bound, False


def _optimize_free_coefficients(matrix: np.ndarray, state: SolverState) -> bool:
    """Take Newton steps in the free coefficients, and return whether an alpha reached its maximum.

    A step ends at the first bound in its way. That coefficient is then fixed, and the others continue.
    """
    free = np.flatnonzero((state.lower_bound < state.coef) & (state.coef < state.upper_bound))
    if not 2 <= len(free) <= _MAX_FREE_COUNT:
        return False
    coef, lower_bound, upper_bound, residual, diagonal = (vector[free] for vector in state)
    hessian = matrix[np.ix_(free, free)].astype(np.float64)
    # The last row and column are the constraint that the coefficients keep their sum.
    kkt_matrix = np.pad(hessian + _RELATIVE_RIDGE * np.diag(np.abs(diagonal)), (0, 1), constant_values=1)
    kkt_matrix[-1, -1] = 0
    try:
        inverse = np.linalg.inv(kkt_matrix)[:-1, :-1]
    except np.linalg.LinAlgError:
        return False
    free_mask = np.ones(len(free), bool)
    while free_mask.sum() > 1:
        direction = inverse @ residual
        direction = np.where(free_mask, direction - direction[free_mask].mean(), 0)
        residual_change = hessian @ direction
        slope, curvature = residual @ direction, direction @ residual_change
        if not slope > 0:  # the optimum, or a kernel that is not positive semidefinite
            break
        bounds = np.where(direction > 0, upper_bound, lower_bound)
        max_steps = np.divide(bounds - coef, direction, out=np.full(len(free), np.inf), where=direction != 0)
        blocking = max_steps.argmin()
        step = min(max_steps[blocking], slope / curvature if curvature > 0 else np.inf)
        coef, residual = (
            np.clip(coef + step * direction, lower_bound, upper_bound),
            residual - step * residual_change,
        )
        if step < max_steps[blocking]:
            break
        coef[blocking], free_mask[blocking] = bounds[blocking], False
        if inverse[blocking, blocking] <= 0:
            break
        inverse -= np.outer(inverse[blocking], inverse[blocking] / inverse[blocking, blocking])
    state.residual[:] -= (coef - state.coef[free]) @ matrix[free]
    state.coef[free] = coef
    return bool(coef[(coef == lower_bound) | (coef == upper_bound)].any())

"""The LS-SVM's dual, primal and low-rank formulations."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import eigh

from facelab.classifiers.expansion import Expansion, ExpansionProblem
from facelab.classifiers.kernels import OVERFLOW_MESSAGE, split_range
from facelab.classifiers.lssvm.linear_systems import RegularizedSystem, solve_system
from facelab.classifiers.problem import KernelTrainingSet
from facelab.errors import require

# Up to these sizes float64 takes little time, for one value of C and for several.
_MAX_FLOAT64_ROWS_SINGLE_C, _MAX_FLOAT64_ROWS = 4096, 512
_MAX_ROUNDING_FRACTION = 0.02  # of the regularizer, for a factorization in float32
_ROWS_PER_BLOCK = 1024
_LANDMARK_COUNT = 8192
_MIN_RELATIVE_EIGENVALUE = 1e-8  # whitening by a smaller one would amplify rounding errors


class LeastSquaresProblem(ExpansionProblem):
    """Ridge regression onto one-hot targets, less their weighted mean, which is the intercept.

    Attributes:
        support_indices: The feature rows whose kernel values are the basis. Empty if the features are.
    """

    support_indices: np.ndarray

    def __init__(self, training_set: KernelTrainingSet) -> None:
        super().__init__(training_set)
        self.intercept = np.bincount(training_set.class_indices, training_set.weights)
        self.intercept /= self.intercept.sum()

    def create_targets(self, dtype: type, rows: slice = slice(None)) -> np.ndarray:
        """Return the centered one-hot targets of the training `rows`, with shape (R, K)."""
        class_indices = self.training_set.class_indices[rows]
        targets: np.ndarray = np.tile(-self.intercept.astype(dtype), (len(class_indices), 1))
        targets[np.arange(len(targets)), class_indices] += 1
        return targets


class DualProblem(LeastSquaresProblem):
    """The exact solution, with one coefficient for each training row and class."""

    def __init__(self, training_set: KernelTrainingSet) -> None:
        super().__init__(training_set)
        self.support_indices = training_set.indices

    def estimate_memory(self, C_count: int) -> int:
        row_count = len(self.support_indices)
        return 8 * row_count**2 + 8 * C_count * row_count * len(self.intercept)

    def solve(self, C_values: Sequence[float], thread_count: int) -> list[Expansion]:
        def create_panel(rows: slice, dtype: type) -> np.ndarray:
            return self.training_set.compute_kernel(rows, slice(rows.stop), dtype)

        system = RegularizedSystem(create_panel, self.create_targets, self.training_set.weights)
        solutions = solve_system(system, C_values, self._select_dtype(C_values), thread_count)
        return [Expansion(coef.T, self.intercept) for coef in solutions]

    def _select_dtype(self, C_values: Sequence[float]) -> type:
        """Return float32, which halves time and memory, where its rounding is far below the regularizer."""
        row_count = len(self.support_indices)
        if row_count <= (_MAX_FLOAT64_ROWS if len(C_values) > 1 else _MAX_FLOAT64_ROWS_SINGLE_C):
            return np.float64
        scaled_diagonal = (
            max(C_values) * self.training_set.weights * self.training_set.compute_kernel_diagonal()
        )
        rounding_fraction = np.finfo(np.float32).eps * np.sqrt(row_count) * np.abs(scaled_diagonal).max()
        return np.float32 if rounding_fraction <= _MAX_ROUNDING_FRACTION else np.float64


class PrimalProblem(LeastSquaresProblem):
    """The exact solution for a linear kernel, with one coefficient for each feature and class."""

    def __init__(self, training_set: KernelTrainingSet) -> None:
        super().__init__(training_set)
        self.support_indices = training_set.indices[:0]
        self.basis_size = training_set.features.values.shape[1]

    def estimate_memory(self, C_count: int) -> int:
        return 8 * self.basis_size * (4 * self.basis_size + C_count * len(self.intercept))

    def compute_basis_values(self, indices: np.ndarray) -> np.ndarray:
        return self.training_set.features.values[indices].astype(np.float64, copy=False)

    def solve(self, C_values: Sequence[float], thread_count: int) -> list[Expansion]:
        solutions = self._solve_normal_equations(*self._compute_normal_equations(), C_values, thread_count)
        return [Expansion(coef.T, self.intercept) for coef in solutions]

    def _compute_normal_equations(self) -> tuple[np.ndarray, np.ndarray]:
        """Return BᵀWB (M, M) and BᵀWY (M, K), for basis values B, diagonal weights W and targets Y."""
        indices, scale = self.training_set.indices, np.sqrt(self.training_set.weights)[:, None]
        matrix = np.zeros((self.basis_size, self.basis_size))
        targets = np.zeros((self.basis_size, len(self.intercept)))
        for rows in split_range(len(indices), _ROWS_PER_BLOCK):
            basis_values = scale[rows] * self.compute_basis_values(indices[rows])
            matrix += basis_values.T @ basis_values
            targets += basis_values.T @ (scale[rows] * self.create_targets(np.float64, rows))
        return matrix, targets

    @staticmethod
    def _solve_normal_equations(
        matrix: np.ndarray, targets: np.ndarray, C_values: Sequence[float], thread_count: int
    ) -> list[np.ndarray]:
        system = RegularizedSystem(
            lambda rows, dtype: matrix[rows, : rows.stop].astype(dtype), targets.astype, np.ones(len(matrix))
        )
        return solve_system(system, C_values, np.float64, thread_count)


class NystromProblem(PrimalProblem):
    """A low-rank approximation of the kernel (Williams and Seeger, 2001), from seeded landmark rows."""

    def __init__(self, training_set: KernelTrainingSet) -> None:
        super().__init__(training_set)
        self.support_indices = np.sort(
            np.random.default_rng(0).permutation(training_set.indices)[:_LANDMARK_COUNT]
        )
        self.basis_size = len(self.support_indices)

    def compute_basis_values(self, indices: np.ndarray) -> np.ndarray:
        features, kernel = self.training_set.features, self.training_set.kernel
        return features.compute_kernel(kernel, indices, self.support_indices, np.float64)

    def solve(self, C_values: Sequence[float], thread_count: int) -> list[Expansion]:
        landmark_kernel = self.compute_basis_values(self.support_indices)
        require(np.isfinite(landmark_kernel).all(), OVERFLOW_MESSAGE)
        eigenvalues, eigenvectors = eigh(landmark_kernel, overwrite_a=True, driver="evd")
        keep_mask = eigenvalues > _MIN_RELATIVE_EIGENVALUE * eigenvalues[-1]
        # In these coordinates, the dot product of two rows approximates their kernel value.
        whitening = eigenvectors[:, keep_mask] / np.sqrt(eigenvalues[keep_mask])
        matrix, targets = self._compute_normal_equations()
        solutions = self._solve_normal_equations(
            whitening.T @ matrix @ whitening, whitening.T @ targets, C_values, thread_count
        )
        return [Expansion((whitening @ coef).T, self.intercept) for coef in solutions]

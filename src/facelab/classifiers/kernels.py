"""Kernel functions, and kernel matrices computed from one shared Gram matrix."""

from types import ModuleType
from typing import Any, NamedTuple

import cv2
import numpy as np

from facelab.jit import compile_kernel

KERNEL_NAMES = ("linear", "rbf", "poly", "sigmoid")
GAMMA_NAMES = ("scale", "auto", "distance")
OVERFLOW_MESSAGE = "the kernel overflows: lower the classifier's gamma or degree"

_MAX_FLOAT64_ROWS = 8192
_MAX_GRAM_ROWS = 32_768  # 4 GiB in float32
_MIN_RELATIVE_VARIANCE = 1e-13  # a smaller variance is rounding error
_ROWS_PER_GATHER = 1024
_VALUES_PER_BLOCK = 2**16  # fits in the CPU cache


class Kernel(NamedTuple):
    """A kernel function, with the parameters of scikit-learn's `SVC` and a numeric `gamma`."""

    name: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    def transform_dot_products(
        self, dot_products: Any, left_norms: Any, right_norms: Any, array_module: ModuleType = np
    ) -> Any:
        """Overwrite `dot_products` with kernel values, and return it.

        Args:
            dot_products: Floating point, any shape.
            left_norms: Squared norms of the left vectors, broadcastable to `dot_products`.
            right_norms: The same for the right vectors.
            array_module: `numpy` for arrays, or `torch` for tensors.
        """
        values = dot_products
        if self.name == "rbf":
            values *= 2 * self.gamma
            values -= self.gamma * left_norms
            values -= self.gamma * right_norms
            if array_module is np and values.dtype == np.float64:  # NumPy vectorizes it only with AVX-512
                values[...] = cv2.exp(values).reshape(values.shape)
                return values
            return array_module.exp(values, out=values)
        if self.name != "linear":
            values *= self.gamma
            values += self.coef0
        if self.name == "sigmoid":
            array_module.tanh(values, out=values)
        if self.name == "poly":
            base = array_module.asarray(values, copy=True)
            for _ in range(self.degree - 1):  # repeated multiplication is much faster than `pow`
                values *= base
        return values


def compute_squared_norms(vectors: np.ndarray) -> np.ndarray:
    """Return the squared norm of each row of `vectors` (N, D), as float64 of shape (N,)."""
    return np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64)


def split_range(length: int, slice_length: int) -> list[slice]:
    """Return consecutive slices of at most `slice_length` items that cover `range(length)`."""
    return [slice(start, min(start + slice_length, length)) for start in range(0, length, slice_length)]


class FeatureMatrix:
    """Feature vectors, with the statistics and dot products that all kernels and folds share.

    Above `_MAX_FLOAT64_ROWS` rows, dot products are float32, the precision of libsvm's kernel cache. The
    vectors are centered first, so that a large mean does not round their differences away.

    Args:
        values: float32 or float64, shape (N, D). The methods' indices select its rows.
    """

    def __init__(self, values: np.ndarray) -> None:
        self.values, self.squared_norms = values, compute_squared_norms(values)
        self._row_sums, mean = values.sum(axis=1, dtype=np.float64), values.mean(axis=0, dtype=np.float64)
        self._mean, self._dtype = mean, np.float64 if len(values) <= _MAX_FLOAT64_ROWS else np.float32
        # values[i] @ values[j] == centered[i] @ centered[j] + offsets[i] + offsets[j]
        self._offsets = np.einsum("ij,j->i", values, mean) - mean @ mean / 2
        self._gram_matrix: np.ndarray | None = None

    def cache_gram_matrix(self) -> None:
        """Compute all dot products once. Above `_MAX_GRAM_ROWS` rows, each kernel computes its own."""
        if self._gram_matrix is None and len(self.values) <= _MAX_GRAM_ROWS:
            centered = self._center_rows(slice(None))
            self._gram_matrix = centered @ centered.T

    def compute_gamma(self, name: str, indices: np.ndarray) -> float:
        """Return the value of a gamma in `GAMMA_NAMES` for the training rows `indices`.

        "auto" and "scale" are scikit-learn's. "distance" is 1 over the mean squared distance between two
        rows. Unlike "scale", it ignores differences between the features' means, which histograms have.
        """
        feature_count = self.values.shape[1]
        if name == "auto":
            return 1 / feature_count
        if name == "scale":
            value_count = len(indices) * feature_count
            mean = self._row_sums[indices].sum() / value_count
            variance = self.squared_norms[indices].sum() / value_count - mean**2
            return float(1 / (feature_count * variance)) if variance > 0 else 1.0
        row_fractions = np.bincount(indices, minlength=len(self.values)) / len(indices)
        mean_vector = np.einsum("i,ij->j", row_fractions, self.values)
        mean_squared_norm = self.squared_norms[indices].mean()
        total_variance = mean_squared_norm - mean_vector @ mean_vector
        is_constant = total_variance <= _MIN_RELATIVE_VARIANCE * mean_squared_norm
        return 1.0 if is_constant else float(1 / (2 * total_variance))

    def compute_kernel_diagonal(self, kernel: Kernel, indices: np.ndarray) -> np.ndarray:
        """Return the kernel between each of the rows `indices` (R,) and itself, as float64 of shape (R,)."""
        norms = self.squared_norms[indices]
        with np.errstate(over="ignore"):
            return kernel.transform_dot_products(norms.copy(), norms, norms)

    def compute_kernel(
        self, kernel: Kernel, row_indices: np.ndarray, column_indices: np.ndarray, dtype: Any
    ) -> np.ndarray:
        """Return the kernel between `row_indices` (R,) and `column_indices` (C,), with shape (R, C).

        The values are computed in float64 and rounded to `dtype`. An overflow gives infinity.
        """
        values = np.empty((len(row_indices), len(column_indices)), dtype)
        column_offsets, column_norms = self._offsets[column_indices], self.squared_norms[column_indices]
        if self._gram_matrix is None:
            row_vectors = self._center_rows(row_indices)
            column_groups = np.array_split(column_indices, 1 + len(column_indices) // _ROWS_PER_GATHER)
            centered_products = np.hstack(
                [row_vectors @ self._center_rows(group).T for group in column_groups]
            )
        for block in split_range(len(row_indices), 1 + _VALUES_PER_BLOCK // len(column_indices)):
            block_indices = row_indices[block]
            if self._gram_matrix is None:
                dot_products = centered_products[block] + column_offsets
            else:
                dot_products = _gather_submatrix(self._gram_matrix, block_indices, column_indices)
                dot_products += column_offsets
            dot_products += self._offsets[block_indices, None]
            with np.errstate(over="ignore"):
                values[block] = kernel.transform_dot_products(
                    dot_products, self.squared_norms[block_indices, None], column_norms
                )
        return values

    def _center_rows(self, indices: np.ndarray | slice) -> np.ndarray:
        rows = self.values[indices]
        return np.subtract(rows, self._mean, out=np.empty(rows.shape, self._dtype))


@compile_kernel()
def _gather_submatrix(matrix: np.ndarray, row_indices: np.ndarray, column_indices: np.ndarray) -> np.ndarray:
    """Return `matrix[np.ix_(row_indices, column_indices)]` as float64, several times as fast as NumPy."""
    submatrix = np.empty((len(row_indices), len(column_indices)))
    for i, row_index in enumerate(row_indices):
        for j, column_index in enumerate(column_indices):
            submatrix[i, j] = matrix[row_index, np.uint64(column_index)]  # unsigned: no wraparound check
    return submatrix

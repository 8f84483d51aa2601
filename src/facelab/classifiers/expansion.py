"""Models whose score for each class is a weighted sum of kernel values."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from facelab.classifiers.kernels import Kernel, compute_squared_norms, split_range
from facelab.classifiers.problem import Problem
from facelab.errors import require
from facelab.parallel import limit_blas_threads, map_in_threads

_QUERIES_PER_BATCH = 256
_BASIS_VALUES_PER_BLOCK = 2048  # only one block at a time is converted to float64


class Expansion(NamedTuple):
    """A score for each of K classes, as an affine function of M basis values."""

    coef: Any  # float32 or float64, shape (K, M); a dense array or a `csr_array`
    intercept: np.ndarray  # float64, shape (K,)

    def compute_scores(self, basis_values: np.ndarray) -> np.ndarray:
        """Return float64 scores (R, K) for `basis_values` (R, M)."""
        return self._sum_over_blocks(basis_values.shape, lambda block: basis_values[:, block])

    def compute_kernel_scores(
        self, kernel: Kernel, support_vectors: np.ndarray, queries: np.ndarray
    ) -> np.ndarray:
        """Return float64 scores (R, K) for `queries` (R, D), with `support_vectors` (M, D) as the basis."""
        support_norms = compute_squared_norms(support_vectors)

        def score_batch(batch: slice) -> np.ndarray:
            vectors = queries[batch].astype(np.float64)
            norms = compute_squared_norms(vectors)[:, None]

            def compute_kernel_block(block: slice) -> np.ndarray:
                dot_products = vectors @ support_vectors[block].astype(np.float64, copy=False).T
                return kernel.transform_dot_products(dot_products, norms, support_norms[block])

            return self._sum_over_blocks((len(vectors), len(support_vectors)), compute_kernel_block)

        batches = split_range(len(queries), _QUERIES_PER_BATCH)
        with limit_blas_threads():
            return np.concatenate(list(map_in_threads(score_batch, batches)))

    def _sum_over_blocks(
        self, basis_shape: tuple[int, ...], get_basis_block: Callable[[slice], np.ndarray]
    ) -> np.ndarray:
        """Return the scores for basis values of shape (R, M), whose columns `get_basis_block` returns."""
        query_count, basis_size = basis_shape
        expected_shape = (len(self.intercept), basis_size)
        require(
            self.coef.shape == expected_shape,
            f"the classifier's coefficients have shape {self.coef.shape}, expected {expected_shape}",
        )
        scores = np.tile(self.intercept, (query_count, 1))
        for block in split_range(basis_size, _BASIS_VALUES_PER_BLOCK):
            scores += get_basis_block(block) @ self.coef[:, block].astype(np.float64, copy=False).T
        return scores


class ExpansionProblem(Problem[Expansion]):
    """A problem whose solutions predict the class with the highest score."""

    def compute_basis_values(self, indices: np.ndarray) -> np.ndarray:
        """Return the float64 basis values (R, M) of the feature rows `indices` (R,)."""
        return self.training_set.compute_query_kernel(indices)

    def predict_class_indices(self, solutions: list[Expansion], indices: np.ndarray) -> np.ndarray:
        basis_values = self.compute_basis_values(indices)
        return np.array([solution.compute_scores(basis_values).argmax(axis=1) for solution in solutions])

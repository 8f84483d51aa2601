"""Random access to a training set's kernel matrix, in float32."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from facelab.classifiers.kernels import OVERFLOW_MESSAGE, split_range
from facelab.classifiers.problem import KernelTrainingSet, Positions
from facelab.errors import require
from facelab.jit import compile_kernel
from facelab.parallel import map_in_threads

_MAX_STORED_VALUES = 2**30  # 4 GiB, or 46,340 rows
_ROWS_PER_BLOCK = 512
_MIRROR_TILE_SIZE = 32
_STORED_COLUMNS_PER_STRIP = 256  # a strip stays in the CPU cache
_COMPUTED_COLUMNS_PER_STRIP = 1024


def count_stored_values(row_count: int) -> int:
    """Return how many float32 values a `KernelStore` of `row_count` rows holds."""
    triangle_size = row_count * (row_count + 1) // 2
    return triangle_size if triangle_size <= _MAX_STORED_VALUES else 0


class KernelStore:
    """The lower triangle of the kernel matrix K (N, N). If that is too large, values are computed on demand.

    The methods' indices are ascending positions in `training_set`.
    """

    def __init__(self, training_set: KernelTrainingSet, thread_count: int) -> None:
        self.training_set, self.thread_count = training_set, thread_count
        self.size = len(training_set.indices)
        self._row_starts = np.cumsum(np.arange(self.size + 1, dtype=np.uint64))
        self._triangle = np.empty(count_stored_values(self.size), np.float32)
        if self._triangle.size:
            list(map_in_threads(self._store_rows, split_range(self.size, _ROWS_PER_BLOCK), thread_count))

    @cached_property
    def matrix(self) -> np.ndarray:
        """All of K, with shape (N, N)."""
        return self._create_submatrix(np.arange(self.size))

    def get_submatrix(self, indices: np.ndarray) -> np.ndarray:
        """Return K between `indices` (R,) and themselves, with shape (R, R)."""
        return self.matrix if len(indices) == self.size else self._create_submatrix(indices)

    def subtract_product(self, coef: csr_array, output: np.ndarray) -> None:
        """Subtract `coef @ K` from `output`. Both are float64, with shape (P, N)."""
        used_rows, strip_rows = np.unique(coef.indices, return_inverse=True)

        def multiply_strip(columns: slice) -> None:
            if self._triangle.size:
                strip = _gather_strip(
                    self._triangle, self._row_starts, used_rows, columns.start, columns.stop
                )
            else:
                strip = self._compute_values(used_rows, columns)
            output[:, columns] -= _multiply_sparse(coef.indptr, strip_rows, coef.data, strip)

        strip_width = _STORED_COLUMNS_PER_STRIP if self._triangle.size else _COMPUTED_COLUMNS_PER_STRIP
        list(map_in_threads(multiply_strip, split_range(self.size, strip_width), self.thread_count))

    def _create_submatrix(self, indices: np.ndarray) -> np.ndarray:
        if self._triangle.size:
            return _gather_symmetric(self._triangle, self._row_starts, indices.astype(np.uint64))
        return self._compute_values(indices, indices)

    def _compute_values(self, rows: Positions, columns: Positions) -> np.ndarray:
        values = self.training_set.compute_kernel(rows, columns, np.float32)
        require(np.isfinite(values).all(), OVERFLOW_MESSAGE)
        return values

    def _store_rows(self, rows: slice) -> None:
        for row, values in enumerate(self._compute_values(rows, slice(rows.stop)), rows.start):
            self._triangle[self._row_starts[row] : self._row_starts[row + 1]] = values[: row + 1]


@compile_kernel()
def _gather_symmetric(triangle: np.ndarray, row_starts: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return `K[np.ix_(indices, indices)]`. Rows are mirrored a tile at a time, while they are cached."""
    submatrix = np.empty((len(indices), len(indices)), np.float32)
    for tile_start in range(0, len(indices), _MIRROR_TILE_SIZE):
        tile_stop = min(tile_start + _MIRROR_TILE_SIZE, len(indices))
        for i in range(tile_start, tile_stop):
            row_start = row_starts[indices[i]]
            for j in range(i + 1):
                submatrix[i, j] = triangle[row_start + indices[j]]
        for j in range(tile_stop):
            for i in range(np.uint64(max(tile_start, j + 1)), np.uint64(tile_stop)):
                submatrix[j, i] = submatrix[i, j]
    return submatrix


@compile_kernel()
def _gather_strip(
    triangle: np.ndarray, row_starts: np.ndarray, rows: np.ndarray, start: int, stop: int
) -> np.ndarray:
    """Return `K[rows, start:stop]`."""
    strip, column_starts = np.empty((len(rows), stop - start), np.float32), row_starts[start:stop]
    for i, row in enumerate(rows):
        stored_count = min(max(row - start, 0), stop - start)  # the others are read from the transpose
        for j in range(np.uint64(stored_count)):
            strip[i, j] = triangle[row_starts[row] + np.uint64(start) + j]
        for j in range(np.uint64(stored_count), np.uint64(stop - start)):
            strip[i, j] = triangle[column_starts[j] + np.uint64(row)]
    return strip


@compile_kernel(fastmath={"contract"})
def _multiply_sparse(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, dense: np.ndarray
) -> np.ndarray:
    """Return a CSR matrix times the float32 `dense`, in float64. SciPy would convert `dense` first."""
    product = np.zeros((len(indptr) - 1, dense.shape[1]))
    for i in range(len(product)):
        for entry in range(indptr[i], indptr[i + 1]):
            factor, row = data[entry], indices[entry]
            for j in range(dense.shape[1]):
                product[i, j] += factor * dense[row, j]
    return product

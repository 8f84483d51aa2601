"""The interface between a kernel classifier's solver and the grid search."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from facelab.classifiers.kernels import FeatureMatrix, Kernel

type Positions = np.ndarray | slice  # within a training set


class KernelTrainingSet(NamedTuple):
    """The N rows of `features` that a classifier is fitted on, and its kernel."""

    features: FeatureMatrix
    kernel: Kernel
    indices: np.ndarray  # int, shape (N,): rows of `features`
    classes: np.ndarray  # shape (K,), sorted
    class_indices: np.ndarray  # int, shape (N,): indices into `classes`
    weights: np.ndarray  # float64, shape (N,), positive

    def compute_kernel(self, rows: Positions, columns: Positions, dtype: type) -> np.ndarray:
        """Return the kernel between this set's `rows` and `columns`, with shape (R, C)."""
        return self.features.compute_kernel(self.kernel, self.indices[rows], self.indices[columns], dtype)

    def compute_kernel_diagonal(self) -> np.ndarray:
        """Return the diagonal of this set's kernel, as float64 of shape (N,)."""
        return self.features.compute_kernel_diagonal(self.kernel, self.indices)

    def compute_query_kernel(self, query_indices: np.ndarray) -> np.ndarray:
        """Return the float64 kernel (R, N) between the rows `query_indices` of `features` and this set."""
        return self.features.compute_kernel(self.kernel, query_indices, self.indices, np.float64)


class Problem[Solution](ABC):
    """The optimization problem of one training set, for any value of C."""

    def __init__(self, training_set: KernelTrainingSet) -> None:
        self.training_set = training_set

    @abstractmethod
    def estimate_memory(self, C_count: int) -> int:
        """Return the approximate peak bytes of `solve` for `C_count` values of C."""

    @abstractmethod
    def solve(self, C_values: Sequence[float], thread_count: int) -> list[Solution]:
        """Return one solution for each of the ascending `C_values`. `thread_count` does not change them."""

    @abstractmethod
    def predict_class_indices(self, solutions: list[Solution], indices: np.ndarray) -> np.ndarray:
        """Return each solution's class index for the feature rows `indices` (R,), with shape (S, R)."""

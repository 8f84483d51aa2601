"""The LS-SVM's dual on a torch device. Import this module only where a job asks for such a device."""

import threading
from collections.abc import Sequence

import numpy as np
import torch

from facelab.classifiers.expansion import Expansion
from facelab.classifiers.kernels import OVERFLOW_MESSAGE
from facelab.classifiers.lssvm.linear_systems import SINGULAR_MESSAGE
from facelab.classifiers.lssvm.problems import DualProblem
from facelab.classifiers.problem import KernelTrainingSet
from facelab.errors import FacelabError, require

# One problem at a time uses the device. That bounds its memory, and torch's lazy loading of its CUDA linear
# algebra library is not thread-safe.
_DEVICE_LOCK = threading.Lock()


def check_device(device: str) -> None:
    """Raise a `FacelabError` unless torch can compute in float64 on `device`."""
    try:
        torch.ones(1, dtype=torch.float64, device=device).item()
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:  # the type depends on the backend
        cause = str(error).strip().splitlines()[0]
        raise FacelabError(f"the LSSVM cannot use device={device!r}: {cause}") from error


class TorchDualProblem(DualProblem):
    """`DualProblem`, with the training kernel and its factorizations on `device`, in float64."""

    def __init__(self, training_set: KernelTrainingSet, device: str) -> None:
        super().__init__(training_set)
        self.device = device

    def estimate_memory(self, C_count: int) -> int:
        return 8 * C_count * len(self.support_indices) * len(self.intercept)

    def solve(self, C_values: Sequence[float], thread_count: int) -> list[Expansion]:
        vectors = self.training_set.features.values[self.support_indices]
        with _DEVICE_LOCK:
            try:
                return [
                    Expansion(coef.T, self.intercept) for coef in self._solve_on_device(vectors, C_values)
                ]
            except torch.OutOfMemoryError as error:
                raise FacelabError(
                    f"device={self.device!r} has too little memory for {len(vectors)} rows: use device=cpu"
                ) from error

    def _solve_on_device(self, vectors: np.ndarray, C_values: Sequence[float]) -> list[np.ndarray]:
        """Return the coefficients (N, K) for each C, given the training features `vectors` (N, D)."""
        features, weights, targets = (
            torch.as_tensor(array, device=self.device).double()
            for array in (vectors, self.training_set.weights, self.create_targets(np.float64))
        )
        matrix = features @ features.T
        norms = matrix.diagonal().clone()
        matrix = self.training_set.kernel.transform_dot_products(matrix, norms[:, None], norms, torch)
        require(matrix.isfinite().all().item(), OVERFLOW_MESSAGE)
        kernel_diagonal, solutions = matrix.diagonal().clone(), []
        for C in C_values:
            matrix.diagonal().copy_(kernel_diagonal + 1 / (C * weights))
            solutions.append(_solve_symmetric(matrix, targets).cpu().numpy())
        return solutions


def _solve_symmetric(matrix: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Solve by Cholesky or, if `matrix` (N, N) is not positive definite, by LU."""
    factor, error_code = torch.linalg.cholesky_ex(matrix)
    if not error_code:
        return torch.cholesky_solve(targets, factor)
    solution, error_code = torch.linalg.solve_ex(matrix, targets)
    require(not error_code, SINGULAR_MESSAGE)
    return solution

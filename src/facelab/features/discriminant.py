"""A discriminant projection: ridge regression onto one-hot identity labels."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from sklearn.utils.validation import check_is_fitted

from facelab.errors import require, require_number
from facelab.features.base import Embedder, normalize_rows

DEFAULT_ALPHAS = (0.03, 0.1, 0.3, 1.0)
_MAX_SELECTION_SAMPLES = 1000  # on which alpha is selected
_COLUMNS_PER_BLOCK = 4096


class Discriminant(Embedder):
    """A unit vector with one feature per training identity. `fit` selects the penalty from `alphas`."""

    stored_attributes = ("weights_", "bias_", "alpha_")

    def __init__(self, alphas: Sequence[float] = DEFAULT_ALPHAS) -> None:
        self.alphas = alphas

    def check_params(self) -> None:
        is_sequence = isinstance(self.alphas, list | tuple) and self.alphas
        require(is_sequence, f"alphas must be a list of numbers, not {self.alphas!r}")
        for alpha in self.alphas:
            require_number("each of alphas", alpha, 1e-3)

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Fit on features `X` (N, D) and identities `y` (N,). See `solve_ridge` for `groups`."""
        self.check_params()
        require(y is not None, "a discriminant needs the identity labels y")
        targets = np.asarray(y)[:, None] == np.unique(y)
        weights, bias, self.alpha_ = solve_ridge(np.asarray(X), targets, self.alphas, groups)
        # An identity with few images gets a short weight vector, which would bias its scores toward zero.
        norms = np.linalg.norm(weights, axis=0) + 1e-12
        self.weights_, self.bias_ = weights / norms, bias / norms
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return normalize_rows(X @ self.weights_ + self.bias_)


def solve_ridge(
    X: np.ndarray, targets: np.ndarray, alphas: Sequence[float], groups: Any = None
) -> tuple[np.ndarray, np.ndarray, float]:
    """Fit a ridge regression from `X` (N, D) to `targets` (N, K), selecting alpha by leave-one-out error.

    Args:
        alphas: Candidate penalties, relative to the total variance of the features.
        groups: Shape (N,). Samples with equal values are a real image, which comes first, and its copies.

    Returns:
        The weights (D, K), the bias (K,) and the selected alpha.
    """
    mean, target_mean = X.mean(axis=0, dtype=np.float32), targets.mean(axis=0, dtype=np.float32)
    blocks = _iterate_centered_blocks(X, mean)
    variance = sum(float(np.einsum("ij,ij->", block, block, dtype=float)) for block in blocks) / len(X) or 1.0
    alpha = alphas[0]
    if len(alphas) > 1:
        # Leaving out an image but not its copies would always favor the smallest penalty.
        real_indices = np.arange(len(X)) if groups is None else np.unique(groups, return_index=True)[1]
        indices = np.random.default_rng(0).permutation(real_indices)[:_MAX_SELECTION_SAMPLES]
        alpha = _select_alpha(_compute_gram_matrix(X[indices], mean) / variance, targets[indices], alphas)
    if len(X) > X.shape[1]:
        centered = X - mean
        correlations = centered.T @ (targets - target_mean)
        weights = _solve_regularized(centered.T @ centered, alpha * variance, correlations)
    else:
        dual_weights = _solve_regularized(
            _compute_gram_matrix(X, mean), alpha * variance, targets - target_mean
        )
        weights = np.concatenate([block.T @ dual_weights for block in _iterate_centered_blocks(X, mean)])
    return weights, target_mean - mean @ weights, float(alpha)


def _iterate_centered_blocks(X: np.ndarray, mean: np.ndarray) -> Iterator[np.ndarray]:
    """Yield `X - mean` in blocks of columns, so that `X` is never copied as a whole."""
    for start in range(0, X.shape[1], _COLUMNS_PER_BLOCK):
        columns = slice(start, start + _COLUMNS_PER_BLOCK)
        yield X[:, columns] - mean[columns]


def _compute_gram_matrix(X: np.ndarray, mean: np.ndarray) -> np.ndarray:
    gram = np.zeros((len(X), len(X)), np.float32)
    for block in _iterate_centered_blocks(X, mean):
        gram += block @ block.T
    return gram


def _solve_regularized(matrix: np.ndarray, penalty: float, right_hand_side: np.ndarray) -> np.ndarray:
    """Solve `(matrix + penalty * I) x = right_hand_side`, overwriting the symmetric `matrix`."""
    matrix.flat[:: len(matrix) + 1] += penalty
    factor = cho_factor(matrix.T, overwrite_a=True, check_finite=False)
    return cho_solve(factor, right_hand_side, check_finite=False)


def _select_alpha(gram: np.ndarray, targets: np.ndarray, alphas: Sequence[float]) -> float:
    """Return the alpha of least leave-one-out error, in closed form (Rifkin and Lippert, 2007, §4)."""
    eigenvalues, eigenvectors = np.linalg.eigh(gram + 1)  # the constant models the bias
    projected_targets = eigenvectors.T @ targets

    def compute_error(alpha: float) -> float:
        scaled_vectors = eigenvectors / (eigenvalues + alpha)
        inverse_diagonal = (scaled_vectors * eigenvectors).sum(axis=1, keepdims=True)
        return float(np.square(scaled_vectors @ projected_targets / inverse_diagonal).mean())

    return min(alphas, key=compute_error)

"""A cosine for features that were not trained to be compared, learned from genuine pairs."""

import numpy as np
from scipy.linalg import eigh

from facelab.features.base import normalize_rows

_MAX_SAMPLE_SIZE, _COMPONENT_COUNT = 3000, 700  # of the principal component analysis
_SHRINKAGE = 0.5  # chosen with the number of components on LFW's development pairs
_MIN_RELATIVE_EIGENVALUE = 1e-5


def compute_principal_coordinates(gram: np.ndarray, train_indices: np.ndarray) -> np.ndarray:
    """Return unit coordinates (N, C) for a Gram matrix (N, N), along the components of `train_indices`."""
    sample = np.sort(np.random.default_rng(0).permutation(train_indices)[:_MAX_SAMPLE_SIZE])
    centered = gram[:, sample]
    centered -= centered[sample].mean(axis=0)
    centered -= centered.mean(axis=1, keepdims=True)
    index_range = (max(0, len(sample) - _COMPONENT_COUNT), len(sample) - 1)
    eigenvalues, eigenvectors = eigh(centered[sample], subset_by_index=index_range, check_finite=False)
    keep_mask = eigenvalues > _MIN_RELATIVE_EIGENVALUE * eigenvalues.max()
    return normalize_rows(centered @ (eigenvectors[:, keep_mask] / np.sqrt(eigenvalues[keep_mask])))


def whiten_within_identity(features: np.ndarray, genuine_pairs: np.ndarray) -> np.ndarray:
    """Return unit `features` (N, C), shrunk along the directions in which one identity's images differ.

    This is within-class covariance normalization. `genuine_pairs` (M, 2) indexes `features`.
    """
    differences = features[genuine_pairs[:, 0]] - features[genuine_pairs[:, 1]]
    variances, directions = np.linalg.eigh(differences.T @ differences)
    return normalize_rows(features @ (directions / np.sqrt(variances + _SHRINKAGE * variances.mean())))

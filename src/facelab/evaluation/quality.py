"""Metrics of generated images. Each takes feature matrices of shape (images, features)."""

import numpy as np
from sklearn.metrics import pairwise_distances, pairwise_distances_argmin_min


def compute_kid(first: np.ndarray, second: np.ndarray) -> float:
    """Return the unbiased squared MMD under a cubic kernel (Bińkowski et al., 2018, equation 4)."""

    def compute_kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return ((a @ b.T).astype(float) / a.shape[1] + 1) ** 3

    def compute_off_diagonal_mean(features: np.ndarray) -> float:
        kernel = compute_kernel(features, features)
        return (kernel.sum() - np.trace(kernel)) / max(1, len(features) * (len(features) - 1))

    within_sets = compute_off_diagonal_mean(first) + compute_off_diagonal_mean(second)
    return float(within_sets - 2 * compute_kernel(first, second).mean())


def compute_diversity(features: np.ndarray, labels: np.ndarray) -> float:
    """Return the mean Euclidean distance between two images with the same label."""
    is_genuine_pair = (labels[:, None] == labels) & ~np.eye(len(labels), dtype=bool)
    return float(pairwise_distances(features)[is_genuine_pair].sum() / max(1, is_genuine_pair.sum()))


def find_nearest_neighbors(queries: np.ndarray, references: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of each query's nearest reference, and the Euclidean distance to it."""
    return pairwise_distances_argmin_min(queries, references)


def compute_frechet_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Return the squared Fréchet distance between Gaussians fitted to each set (Heusel et al., 2017)."""

    def compute_covariance_factor(features: np.ndarray) -> np.ndarray:
        return (features - features.mean(axis=0, dtype=float)) / np.sqrt(max(1, len(features) - 1))

    a, b = compute_covariance_factor(first), compute_covariance_factor(second)
    shift = first.mean(axis=0, dtype=float) - second.mean(axis=0, dtype=float)
    # The trace of the root of the covariances' product is the nuclear norm of a @ b.T.
    return float(shift @ shift + np.square(a).sum() + np.square(b).sum() - 2 * np.linalg.norm(a @ b.T, "nuc"))


def compute_precision_recall(
    generated: np.ndarray, real: np.ndarray, neighbor_count: int = 3
) -> tuple[float, float]:
    """Return the fraction of each set inside the other's k-NN manifold (Kynkäänniemi et al., 2019)."""

    def compute_coverage(points: np.ndarray, centers: np.ndarray) -> float:
        radii = np.sort(pairwise_distances(centers), axis=1)[:, min(neighbor_count, len(centers) - 1)]
        return float((pairwise_distances(points, centers) < radii).any(axis=1).mean())

    return compute_coverage(generated, real), compute_coverage(real, generated)

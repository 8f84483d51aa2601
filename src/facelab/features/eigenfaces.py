"""Eigenfaces (Turk and Pentland, 1991): an exact PCA of the pixels."""

from functools import partial
from typing import Any, Self

import numpy as np
from scipy.linalg import eigh
from scipy.linalg.blas import ssymv
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.utils.validation import check_is_fitted

from facelab.errors import require, require_choice, require_count
from facelab.features.base import Embedder, as_images, stretch_contrast

_MIN_RELATIVE_EIGENVALUE = 1e-6  # smaller ones are float32 rounding errors
_MIN_LANCZOS_SIZE, _MIN_LANCZOS_ROWS_PER_COMPONENT = 1000, 8  # below either, a dense solver is as fast
_VISUALIZED_COMPONENT_COUNTS = (10, 50)
_VISUALIZED_EIGENFACE_COUNT = 7


class Eigenfaces(Embedder):
    """The coordinates of gray or RGB images on their principal components.

    Args:
        n_components: A count, which is capped at the rank of the training images, or a float below 1:
            the fraction of the variance to keep.
        whiten: Scales each coordinate to unit variance.
    """

    takes_color = True
    stored_attributes = ("mean_", "components_", "explained_variance_", "explained_variance_ratio_")

    def __init__(self, n_components: float = 150, whiten: bool = True) -> None:
        self.n_components = n_components
        self.whiten = whiten

    def check_params(self) -> None:
        if not self._is_variance_fraction:
            require_count("n_components (unless a fraction between 0 and 1)", self.n_components)
        require_choice("whiten", self.whiten, (True, False))

    @property
    def _is_variance_fraction(self) -> bool:
        return isinstance(self.n_components, float) and 0 < self.n_components < 1

    def fit(self, X: Any, y: Any = None) -> Self:
        self.check_params()
        images = _validate_images(X)
        self.mean_ = images.mean(axis=0, dtype=np.float32) / 255
        centered = self._center_images(images)
        # The Gram and scatter matrices share their eigenvalues. The smaller one is faster than an SVD.
        use_gram_matrix = len(centered) < centered.shape[1]
        matrix = centered @ centered.T if use_gram_matrix else centered.T @ centered
        matrix_size, eigenvalue_sum = len(matrix), float(np.trace(matrix))
        require(eigenvalue_sum > 1e-6, "Eigenfaces needs at least two different images")
        requested_count = (
            matrix_size if self._is_variance_fraction else min(int(self.n_components), matrix_size)
        )
        eigenvalues, eigenvectors = _compute_top_eigenpairs(matrix, requested_count)
        eigenvalues, eigenvectors = eigenvalues[::-1], eigenvectors[:, ::-1]

        rank = int((eigenvalues > eigenvalues[0] * _MIN_RELATIVE_EIGENVALUE).sum())
        component_count = min(rank, len(centered) - 1)
        if self._is_variance_fraction:
            cumulative_fractions = np.cumsum(eigenvalues) / eigenvalue_sum
            needed_count = int(np.searchsorted(cumulative_fractions, self.n_components, "right")) + 1
            component_count = min(component_count, needed_count)
        eigenvalues = eigenvalues[:component_count]
        eigenvectors = np.ascontiguousarray(eigenvectors[:, :component_count].T)
        components = eigenvectors
        if use_gram_matrix:
            components = eigenvectors @ centered / np.sqrt(eigenvalues)[:, None]
        peaks = components[np.arange(component_count), np.abs(components).argmax(axis=1)]
        self.components_ = components * np.sign(peaks)[:, None]  # scikit-learn's sign convention
        self.explained_variance_ = eigenvalues / (len(centered) - 1)
        self.explained_variance_ratio_ = eigenvalues / eigenvalue_sum
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return float32 coordinates (N, components) of uint8 images (N, H, W) or (N, H, W, 3)."""
        check_is_fitted(self)
        coordinates = self._center_images(_validate_images(X)) @ self.components_.T
        return coordinates / np.sqrt(self.explained_variance_) if self.whiten else coordinates

    def reconstruct_images(self, X: Any, n_components: int) -> np.ndarray:
        """Return the images' projections on the first `n_components`, as floats from about 0 to 1."""
        basis = self.components_[:n_components]
        projections = self._center_images(_validate_images(X)) @ basis.T @ basis
        return projections.reshape(-1, *self.mean_.shape) + self.mean_

    def visualize_features(self, faces: np.ndarray) -> dict[str, np.ndarray]:
        max_count = len(self.components_)
        counts = sorted({min(count, max_count) for count in (*_VISUALIZED_COMPONENT_COUNTS, max_count)})
        rows = {
            f"{count} components": (255 * self.reconstruct_images(faces, count).clip(0, 1)).astype(np.uint8)
            for count in counts
        }
        eigenfaces = self.components_[:_VISUALIZED_EIGENFACE_COUNT].reshape(-1, *self.mean_.shape)
        return rows | {"mean, eigenfaces": stretch_contrast([self.mean_, *eigenfaces])}

    def _center_images(self, images: np.ndarray) -> np.ndarray:
        """Return float32 rows (N, pixels): the images scaled to the range from 0 to 1, minus the mean."""
        require(
            images.shape[1:] == self.mean_.shape,
            f"the images have shape {images.shape[1:]}, but Eigenfaces was fitted on {self.mean_.shape}",
        )
        return (images / np.float32(255) - self.mean_).reshape(len(images), self.mean_.size)


def _compute_top_eigenpairs(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `count` largest eigenvalues of a symmetric `matrix`, ascending, and their column vectors."""
    size = len(matrix)
    if size < max(_MIN_LANCZOS_SIZE, _MIN_LANCZOS_ROWS_PER_COMPONENT * count):
        return eigh(matrix, subset_by_index=(size - count, size - 1), check_finite=False)
    # The symmetric product reads only half of the matrix, and the transpose has BLAS's memory order.
    operator = LinearOperator(matrix.shape, partial(ssymv, 1.0, matrix.T), dtype=np.float32)
    return eigsh(operator, count, rng=0)


def _validate_images(X: Any) -> np.ndarray:
    return as_images(X, color=np.ndim(X) == 4)

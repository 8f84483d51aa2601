"""Mean cosines within and between identities, computed from sums so that no pairs are formed."""

from typing import NamedTuple, Self

import numpy as np

from facelab.recognition.matchers import Gallery


class SimilarityStats(NamedTuple):
    """Statistics of the unit embeddings of K identities."""

    identities: np.ndarray  # (K,), sorted
    image_counts: np.ndarray  # (K,)
    means: np.ndarray  # (K, D): each identity's mean embedding
    within: np.ndarray  # (K,): the mean cosine between two images of an identity; NaN if it has one
    between: float  # the mean cosine between images of two identities; NaN if K is 1

    @classmethod
    def from_embeddings(cls, embeddings: np.ndarray, identities: np.ndarray) -> Self:
        """Compute the statistics of `embeddings` (N, D), labeled by `identities` (N,)."""
        gallery = Gallery().fit(embeddings, identities)
        image_counts, identity_count = gallery.counts_, len(gallery.counts_)
        means = gallery.sums_ / image_counts[:, None].astype(np.float32)
        squared_norms = np.square(means).sum(axis=1, dtype=float)
        within = (image_counts * squared_norms - 1) / np.where(image_counts > 1, image_counts - 1, np.nan)
        between_sum = np.square(means.sum(axis=0, dtype=float)).sum() - squared_norms.sum()
        between = between_sum / (identity_count * (identity_count - 1) or np.nan)
        return cls(gallery.classes_, image_counts, means, within, between)

    def compute_genuine_similarities(self, embeddings: np.ndarray, identities: np.ndarray) -> np.ndarray:
        """Return each face's mean cosine (N,) to its identity's other images, or 0 if there are none.

        The arguments must be those of `from_embeddings`.
        """
        labels = np.searchsorted(self.identities, identities)
        image_counts = self.image_counts[labels]
        cosines = np.einsum("ij,ij->i", embeddings, self.means[labels])
        return (image_counts * cosines - 1) / np.maximum(1, image_counts - 1)


def group_indices_by_label(labels: np.ndarray) -> list[np.ndarray]:
    """Return the ascending indices of each label from 0 to the largest in `labels` (N,)."""
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])

"""Deciding by a face network which of the images in one identity's directory show that identity."""

import logging
from dataclasses import dataclass

import numpy as np

from facelab.console import format_count, format_list
from facelab.data.faces import EmbeddedFaces, FaceSet
from facelab.features.base import Embedder
from facelab.recognition.clustering import cluster_by_average_linkage
from facelab.recognition.enrollment.comparison import SimilarityScale
from facelab.recognition.open_set.network_thresholds import get_threshold_rules
from facelab.recognition.quality import compute_template_weights, get_poor_mask
from facelab.recognition.similarity import SimilarityStats

logger = logging.getLogger(__name__)

# Fractions of the similarity scale, below which two images show different identities.
MISMATCH, CLEAR_MISMATCH = 0.5, 0.25
_AMBIGUOUS_RATE = 0.005  # two images that fewer impostor pairs equal count as one identity
_MAX_LISTED_NAMES = 5


@dataclass(frozen=True)
class IdentityCheck:
    """Good images decide who the identity is. A poor one is not expected to match them closely."""

    network: Embedder
    scale: SimilarityScale
    min_threshold: float = -np.inf  # of the mean cosine between good images that are kept together
    ambiguous_threshold: float = np.inf  # see `_select_majority_cluster`

    @classmethod
    def from_verification(cls, network: Embedder, scale: SimilarityScale) -> IdentityCheck:
        """Return a check that keeps no good images together which `verify` would separate."""
        rules = get_threshold_rules(network)
        ambiguous_threshold = rules.get_reference_threshold(_AMBIGUOUS_RATE, np.ones(1))
        return cls(network, scale, rules.get_verification_threshold(), ambiguous_threshold)

    def select_new_identity(self, faces: EmbeddedFaces) -> np.ndarray:
        """Return a keep mask (N,) for the images of an identity that is not enrolled yet."""
        poor_mask = get_poor_mask(self.network, faces.embeddings.qualities)
        lenient_threshold = self.scale.interpolate_cosine(CLEAR_MISMATCH)
        if poor_mask.all():
            return self._select_majority_cluster(faces, lenient_threshold)
        keep_mask, good_faces = np.zeros(len(faces), bool), faces[~poor_mask]
        keep_mask[~poor_mask] = self._select_majority_cluster(good_faces, self._get_threshold(good_faces))
        if keep_mask.any() and poor_mask.any():
            keep_mask[poor_mask] = self._match_references(
                faces[poor_mask], faces[keep_mask], lenient_threshold
            )
        return keep_mask

    def select_added_images(self, faces: EmbeddedFaces, enrolled_mask: np.ndarray) -> np.ndarray:
        """Return a keep mask (N,) of an identity's enrolled images, and of the others that match them."""
        good_mask = ~get_poor_mask(self.network, faces.embeddings.qualities)
        if (enrolled_mask & good_mask).any():
            references, threshold = faces[enrolled_mask & good_mask], self._get_threshold(faces[good_mask])
        else:
            references, threshold = faces[enrolled_mask], self.scale.interpolate_cosine(CLEAR_MISMATCH)
        keep_mask = enrolled_mask.copy()
        keep_mask[~enrolled_mask] = self._match_references(faces[~enrolled_mask], references, threshold)
        return keep_mask

    def _get_threshold(self, good_faces: EmbeddedFaces) -> float:
        fraction = MISMATCH if len(set(good_faces.groups)) > 2 else CLEAR_MISMATCH
        return max(self.min_threshold, self.scale.interpolate_cosine(fraction))

    def _match_references(
        self, faces: EmbeddedFaces, references: EmbeddedFaces, threshold: float
    ) -> np.ndarray:
        """Return a mask of the `faces` whose mean cosine to a cluster of `references` exceeds `threshold`."""
        clusters = cluster_by_average_linkage(references.embeddings.vectors, threshold)
        means = SimilarityStats.from_embeddings(references.embeddings.vectors, clusters).means
        keep_mask = (faces.embeddings.vectors @ means.T).max(axis=1) > threshold
        poor_mask = get_poor_mask(self.network, faces.embeddings.qualities)
        report_mislabeled(faces[~keep_mask & ~poor_mask])
        if names := faces.names[~keep_mask & poor_mask].tolist():
            logger.warning(
                f"Excluded {format_count(len(names), 'image')} whose quality is too low to confirm "
                f"{faces.people[0]}: {format_list(names)}"
            )
        return keep_mask

    def _select_majority_cluster(self, faces: EmbeddedFaces, threshold: float) -> np.ndarray:
        """Return a mask of the heaviest cluster if it has twice the next one's size or weight, else of none.

        Of two images whose cosine is between `ambiguous_threshold` and `threshold`, the better one is kept:
        they probably show one identity, but not so surely that they may share a template.
        """
        _, distinct_indices, image_indices = np.unique(faces.groups, return_index=True, return_inverse=True)
        distinct = faces.embeddings[distinct_indices]
        labels = cluster_by_average_linkage(distinct.vectors, threshold)
        if not labels.any():
            return np.ones(len(faces), bool)
        weights = np.bincount(labels, compute_template_weights(self.network, distinct.qualities))
        (first, second), clusters = np.argsort(-weights, kind="stable")[:2], labels[image_indices]
        if len(distinct) == 2:
            has_majority = distinct.vectors[0] @ distinct.vectors[1] > self.ambiguous_threshold
        else:
            sizes = np.bincount(labels)
            has_majority = sizes[first] > 1 and any(
                size[first] >= 2 * size[second] for size in (sizes, weights)
            )
        if has_majority:
            report_mislabeled(faces[clusters != first])
            return clusters == first
        first_names, second_names = (
            format_list(faces.names[clusters == label].tolist(), _MAX_LISTED_NAMES)
            for label in (first, second)
        )
        logger.warning(
            f"Excluded {faces.people[0]}, whose directory seems to hold two identities. "
            f"Split it: {first_names} against {second_names}"
        )
        return np.zeros(len(faces), bool)


def report_mislabeled(faces: FaceSet) -> None:
    """Warn that these images of one identity, if there are any, are excluded."""
    if len(faces):
        logger.warning(
            f"Excluded {format_count(len(faces), 'image')} of someone other than {faces.people[0]}: "
            f"{format_list(faces.names.tolist())}"
        )

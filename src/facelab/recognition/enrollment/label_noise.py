"""Checking that training images show the identities whose directories they are in."""

import logging
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from facelab.console import format_list
from facelab.data.faces import EmbeddedFaces, Faces, FaceSelection
from facelab.features.base import Embedder
from facelab.recognition.enrollment.comparison import SimilarityScale, embed_for_comparison
from facelab.recognition.enrollment.identity_check import CLEAR_MISMATCH, IdentityCheck, report_mislabeled
from facelab.recognition.enrollment.look_alikes import find_look_alikes
from facelab.recognition.enrollment.primary_faces import select_primary_faces
from facelab.recognition.quality import get_poor_mask
from facelab.recognition.similarity import SimilarityStats, group_indices_by_label

logger = logging.getLogger(__name__)

_MIN_NETWORK_SCALE_WIDTH = 0.45  # with this much between its cosines, a user's network can check labels
# Descriptors check labels only if all but this fraction of the images lead other identities by this margin.
_MAX_HARD_FRACTION, _MIN_EASY_MARGIN = 0.15, 0.4


class LabelNoiseResult(NamedTuple):
    selection: FaceSelection
    look_alikes: list[tuple[str, str]]


def filter_label_noise(
    train: Faces | EmbeddedFaces,
    embedder: Embedder,
    *,
    verify: bool = False,
    enrolled: Collection[str] = (),
    trust_labels: bool = False,
) -> LabelNoiseResult:
    """Return which face of each image to train on, if any, and log the images that are excluded.

    Args:
        verify: An identity's images must also pass the embedder's verification threshold, if it has one.
        enrolled: Hashes of images whose labels are settled. They are kept, and the others must match them.
        trust_labels: Exclude no image.
    """
    faces = embed_for_comparison(train, embedder) if isinstance(train, Faces) else train
    selection = select_primary_faces(faces, SimilarityScale.from_faces(faces, embedder.score_model))
    faces = faces.select_faces(selection)
    if not trust_labels:
        keep_mask = _check_labels(faces, embedder, verify, np.isin(faces.hashes, list(enrolled)))
        selection |= dict.fromkeys(faces.hashes[~keep_mask].tolist())
        faces = faces[keep_mask]
        if verify and not keep_mask.all():
            logger.warning("If those labels are right, use --trust-labels (in Python, trust_labels=True).")
    if verify:
        _report_poor_identities(faces, embedder, enrolled)
    return LabelNoiseResult(selection, find_look_alikes(faces, embedder) if len(faces) else [])


def _check_labels(
    faces: EmbeddedFaces, embedder: Embedder, verify: bool, enrolled_mask: np.ndarray
) -> np.ndarray:
    """Return a mask (N,) of the images that fit their labels."""
    score_model = embedder.score_model
    scale = SimilarityScale.from_faces(faces, score_model)
    if not (score_model or (embedder.is_face_network and scale.width > _MIN_NETWORK_SCALE_WIDTH)):
        return _exclude_outliers(faces, scale) | enrolled_mask
    create_check = IdentityCheck.from_verification if verify and score_model else IdentityCheck
    check, keep_mask = create_check(embedder, scale), np.ones(len(faces), bool)
    for indices in group_indices_by_label(faces.labels):
        if len(set(faces.groups[indices])) < 2 or enrolled_mask[indices].all():
            continue
        if enrolled_mask[indices].any():
            keep_mask[indices] = check.select_added_images(faces[indices], enrolled_mask[indices])
        else:
            keep_mask[indices] = check.select_new_identity(faces[indices])
    return keep_mask


def _exclude_outliers(faces: EmbeddedFaces, scale: SimilarityScale) -> np.ndarray:
    """Return a keep mask. Descriptors cannot tell a hard image from an impostor's unless most are easy."""
    vectors, labels = faces.embeddings.vectors, faces.labels
    stats = SimilarityStats.from_embeddings(vectors, faces.people)
    genuine_cosines = stats.compute_genuine_similarities(vectors, faces.people)
    impostor_cosines = vectors @ stats.means.T
    impostor_cosines[np.arange(len(faces)), labels] = -1
    margins = (genuine_cosines - impostor_cosines.max(axis=1)) / scale.width
    outlier_mask = (
        (stats.image_counts[labels] > 2)
        & (margins < 0)
        & (genuine_cosines < scale.interpolate_cosine(CLEAR_MISMATCH))
        & (np.quantile(margins, _MAX_HARD_FRACTION) > _MIN_EASY_MARGIN)
    )
    for identity in np.unique(faces.people[outlier_mask]):
        report_mislabeled(faces[outlier_mask & (faces.people == identity)])
    return ~outlier_mask


def _report_poor_identities(faces: EmbeddedFaces, embedder: Embedder, enrolled: Collection[str]) -> None:
    """Warn of the identities that gain images and still have only poor ones."""
    good_identities = faces.people[~get_poor_mask(embedder, faces.embeddings.qualities)]
    changed_identities = faces.people[~np.isin(faces.hashes, list(enrolled))]
    if identities := np.setdiff1d(changed_identities, good_identities).tolist():
        logger.warning(f"Only poor faces were given of {format_list(identities)}: add a sharp, frontal one.")

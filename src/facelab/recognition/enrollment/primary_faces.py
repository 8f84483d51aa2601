"""Choosing, in a training image with several faces, the face of the identity that it is labeled with."""

import logging

import numpy as np

from facelab.console import format_list
from facelab.data.faces import EmbeddedFaces, FaceSelection
from facelab.recognition.enrollment.comparison import SimilarityScale
from facelab.recognition.similarity import group_indices_by_label

logger = logging.getLogger(__name__)

_MIN_AGREEMENT_GAIN = 0.15  # as a fraction of the similarity scale's width


def select_primary_faces(faces: EmbeddedFaces, scale: SimilarityScale) -> FaceSelection:
    """Return the images in which a secondary face agrees clearly better with the identity's other images."""
    selection: FaceSelection = {}
    for indices in group_indices_by_label(faces.labels):
        selection |= _select_for_identity(faces[indices], _MIN_AGREEMENT_GAIN * scale.width)
    if names := faces.names[np.isin(faces.hashes, list(selection))].tolist():
        logger.info(
            f"Took the face that matches the identity's other images, not the largest: {format_list(names)}"
        )
    return selection


def _select_for_identity(faces: EmbeddedFaces, min_gain: float) -> FaceSelection:
    hashes = faces.hashes.tolist()
    if len(set(faces.groups)) < 2 or faces.secondary_faces.keys().isdisjoint(hashes):
        return {}
    candidates_by_image = [
        np.vstack([vector, faces.secondary_faces[image_hash].vectors])
        if image_hash in faces.secondary_faces
        else vector[None]
        for image_hash, vector in zip(hashes, faces.embeddings.vectors, strict=True)
    ]
    all_candidates = np.concatenate(candidates_by_image)
    image_starts = np.cumsum([0, *map(len, candidates_by_image[:-1])])
    selection: FaceSelection = {}
    for index, candidates in enumerate(candidates_by_image):
        if len(candidates) > 1:
            # The identity is in all its images, though not always as the primary face.
            best_cosines = np.maximum.reduceat(candidates @ all_candidates.T, image_starts, axis=1)
            agreements = best_cosines[:, faces.groups != faces.groups[index]].mean(axis=1)
            if agreements.max() - agreements[0] > min_gain:
                selection[hashes[index]] = int(agreements.argmax()) - 1
    return selection

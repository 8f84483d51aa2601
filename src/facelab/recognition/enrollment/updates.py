"""Checking the images that `add` is given against those that a recognizer holds."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from facelab.console import format_list
from facelab.data.faces import EmbeddedFaces
from facelab.data.ingest.face_loader import embed_identity_files
from facelab.data.ingest.scanner import NEAR_DUPLICATE_SIGNATURES, Scanner
from facelab.errors import require
from facelab.recognition.enrollment.gallery import EnrolledImages
from facelab.recognition.model import Model


def load_new_faces(
    identity: str, files: Sequence[Path], model: Model, enrolled: EnrolledImages
) -> EmbeddedFaces:
    """Return the faces in `files`, without the images that are enrolled already.

    It is an error if there is no face, or if an image is enrolled under another identity.
    """
    faces = embed_identity_files(
        identity, files, Scanner(model.crop, model.embedder, signature_columns=NEAR_DUPLICATE_SIGNATURES)
    )
    require(len(faces), f"none of these images shows a face that could be {identity}'s")
    duplicate_mask = enrolled.match_duplicates(faces)
    other_identities = enrolled.identities[duplicate_mask.any(axis=1) & (enrolled.identities != identity)]
    require(
        not len(other_identities),
        f"one of these images is already enrolled as {format_list(other_identities.tolist(), 1)}",
    )
    return faces[~np.isin(faces.groups, faces.groups[duplicate_mask.any(axis=0)])]

"""Reading and writing recognizer files."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec import convert

from facelab.data.duplicates.perceptual_hash import HASH_BYTES
from facelab.data.embeddings import Embeddings
from facelab.errors import require
from facelab.recognition.enrollment.gallery import EnrolledImages
from facelab.recognition.model import Model
from facelab.recognition.serialization.estimators import deserialize_estimator, serialize_estimator
from facelab.recognition.serialization.header import RecognizerHeader
from facelab.recognition.serialization.migration import migrate_archive
from facelab.storage.archive import Archive
from facelab.storage.schema import reject_malformed

KIND = "recognizer"


class RecognizerState(NamedTuple):
    """All that a recognizer file holds."""

    params: dict[str, Any]  # the `extractor`, `classifier`, `augment` and `false_accept_rate` of its fit
    model: Model
    hashes_by_identity: dict[str, list[str]]
    enrolled: EnrolledImages | None  # in the order of `hashes_by_identity`; None if it cannot be updated


def write_recognizer(path: Path, state: RecognizerState) -> None:
    """Write `state` to `path` atomically, in the current format."""
    params, model, hashes_by_identity, enrolled = state
    arrays = {}
    if enrolled:
        arrays = {
            "embeddings": enrolled.embeddings.vectors,
            "qualities": enrolled.embeddings.qualities,
            "perceptual_hashes": enrolled.perceptual_hashes,
            "added": enrolled.added_mask,
        }
    if model.template_deficits is not None:
        arrays["template_deficits"] = model.template_deficits
    header = {
        "extractor": serialize_estimator(params["extractor"], "extractor", None),
        "classifier": serialize_estimator(params["classifier"], "classifier", None),
        "augment": params["augment"],
        "false_accept_rate": float(params["false_accept_rate"]),
        "crop": asdict(model.crop),
        "embedder": serialize_estimator(model.embedder, "embedder", arrays),
        "matcher": serialize_estimator(model.matcher, "matcher", arrays),
        "threshold": model.threshold,
        "photos": hashes_by_identity,
    }
    Archive(header, arrays).save(path, KIND)


def read_recognizer(path: Path) -> RecognizerState:
    """Return the content of a recognizer file of any format."""
    archive = Archive.load(path, KIND)
    with reject_malformed(path):
        archive = migrate_archive(archive)
        header = convert(archive.header, RecognizerHeader)
        extractor, classifier, embedder, matcher = (
            deserialize_estimator(archive.header[name], name, archive)
            for name in ("extractor", "classifier", "embedder", "matcher")
        )
        holds_network = embedder.is_face_network and embedder.stored_attributes  # whose own file may be gone
        params = {
            "extractor": embedder if holds_network else extractor,
            "classifier": classifier,
            "augment": header.augment,
            "false_accept_rate": header.false_accept_rate,
        }
        model = Model(
            header.crop, embedder, matcher, header.threshold, archive.arrays.get("template_deficits")
        )
        identities = model.people.tolist()
        enrolled = _read_enrolled_images(archive.arrays, header.photos, identities)
        return RecognizerState(params, model, header.photos, enrolled)


def _read_enrolled_images(
    arrays: dict[str, np.ndarray], hashes_by_identity: dict[str, list[str]], identities: list[str]
) -> EnrolledImages | None:
    if "embeddings" not in arrays:
        return None
    hashes = np.array([key for keys in hashes_by_identity.values() for key in keys])
    columns: dict[str, np.ndarray] = {  # format 2 has only the embeddings
        "qualities": np.ones(len(hashes), np.float32),
        "perceptual_hashes": np.zeros((len(hashes), HASH_BYTES), np.uint8),
        "added": np.zeros(len(hashes), bool),
        "embeddings": arrays["embeddings"],
    }
    columns = {name: arrays.get(name, default) for name, default in columns.items()}
    require(
        set(map(len, columns.values())) == {len(hashes)} and set(hashes_by_identity) == set(identities),
        "the images in its header are not those of its embeddings",
    )
    return EnrolledImages(
        np.repeat(list(hashes_by_identity), list(map(len, hashes_by_identity.values()))),
        hashes,
        Embeddings(columns["embeddings"], columns["qualities"]),
        columns["perceptual_hashes"],
        columns["added"],
    )

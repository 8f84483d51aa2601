"""The one check for images that two sets share, also re-encoded, rescaled, mirrored, cropped or retouched."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from facelab.data.duplicates.perceptual_hash import match_perceptual_hashes
from facelab.data.duplicates.registration import convert_to_portraits, match_portraits
from facelab.data.duplicates.thumbnails import THUMBNAIL_SIDE, match_thumbnails
from facelab.data.faces import Faces, FaceSet
from facelab.storage.archive import Archive
from facelab.storage.cache import CacheEntry
from facelab.vision.alignment import Crop

type HeldOut = dict[str, Faces]  # images that nothing may learn from, by a plural noun that describes them

_MAX_RESIDUAL_RATIO = 0.6  # of the residual against a reference to the residual against an allowed image


@dataclass(frozen=True)
class Signatures:
    """What is known of N images. Two sets are compared on all that both have."""

    hashes: np.ndarray  # of the pixels: finds exact copies
    thumbnails: np.ndarray | None = None  # uint8 (N, 576): finds re-encoded, rescaled and mirrored copies
    faces: np.ndarray | None = None  # uint8 (N, H, W) or (N, H, W, 3): also finds crops and retouching
    crop: Crop | None = None  # of `faces`; None if they may have been warped since
    # Where no face may be stored, a query's portraits are compared with the references' perceptual hashes.
    portraits: Sequence[np.ndarray] | None = None  # N arrays (faces in the image, 64, 64)
    perceptual_hashes: np.ndarray | None = None  # uint8 (N, 64)

    @classmethod
    def from_faces(cls, faces: FaceSet) -> Self:
        images = faces.images if isinstance(faces, Faces) else None
        return cls(faces.hashes, faces.thumbnails, images, faces.crop)


class Leak(NamedTuple):
    """Queries that duplicate images of one held-out set."""

    description: str  # of the set
    query_indices: np.ndarray
    image_names: list[str]  # for each of those queries, the image that it duplicates

    @property
    def image_count(self) -> int:
        return len(set(self.image_names))


def find_near_duplicates(
    queries: Signatures, references: Signatures, allowed: Signatures | None = None
) -> np.ndarray:
    """Return sorted rows of (query index, reference index) that show the same image.

    Args:
        allowed: Images that the queries may duplicate, such as a training set. One of them may nearly equal
            a reference, so a query then counts only if it is clearly closer to the reference.
    """
    indices = np.arange(len(queries.hashes))
    if allowed:
        indices = indices[~np.isin(queries.hashes, allowed.hashes)]
    if not len(indices) or not len(references.hashes):
        return np.zeros((0, 2), int)

    index_by_hash = {key: index for index, key in enumerate(references.hashes.tolist())}
    hashes = enumerate(queries.hashes[indices].tolist())
    pairs = [(index, index_by_hash[key]) for index, key in hashes if key in index_by_hash]
    if queries.thumbnails is not None and references.thumbnails is not None:
        pairs += _match_thumbnails(queries.thumbnails[indices], references.thumbnails)
    if queries.faces is not None and references.faces is not None:
        face_sets = queries.faces[indices], references.faces, allowed.faces if allowed else None
        pairs += _match_faces(*face_sets, _are_aligned(queries.crop, references.crop))
    if queries.portraits is not None and references.perceptual_hashes is not None:
        pairs += [
            (position, match)
            for position, index in enumerate(indices.tolist())
            for portrait in queries.portraits[index]
            for match in match_perceptual_hashes(portrait, references.perceptual_hashes)
        ]
    return np.array(sorted({(indices[query], reference) for query, reference in pairs}), int).reshape(-1, 2)


def find_leak(queries: Signatures, train: Faces, held_out: HeldOut) -> Leak | None:
    """Return the held-out set of which `queries` duplicate the most images, if they duplicate any."""
    leaks = []
    for description, faces in held_out.items():
        pairs = find_near_duplicates(queries, Signatures.from_faces(faces), Signatures.from_faces(train))
        if len(pairs):
            leaks.append(Leak(description, pairs[:, 0], faces.names[pairs[:, 1]].tolist()))
    return max(leaks, key=lambda leak: leak.image_count, default=None)


def _are_aligned(first: Crop | None, second: Crop | None) -> bool:
    """Return whether landmarks put both sets' faces in one frame, which undoes any crop of their images."""
    return bool(
        first and second and first.method == second.method == "aligned" and first.window == second.window
    )


def _match_thumbnails(queries: np.ndarray, references: np.ndarray) -> list[tuple[int, int]]:
    mirrored = references.reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)[:, :, ::-1].reshape(references.shape)
    return [pair for view in (references, mirrored) for pair in match_thumbnails(queries, view).tolist()]


def _match_faces(
    queries: np.ndarray, references: np.ndarray, allowed: np.ndarray | None, aligned: bool
) -> list[tuple[int, int]]:
    """Return the (query, reference) indices that register as one image, with caching."""

    def build_pairs() -> Archive:
        residuals = _compute_residuals(queries, references, aligned)
        matched_queries = sorted({query for query, _ in residuals})
        allowed_residuals = np.ones(len(queries))
        if allowed is not None and matched_queries:
            for (position, _), residual in _compute_residuals(
                queries[matched_queries], allowed, aligned
            ).items():
                allowed_residuals[matched_queries[position]] = min(
                    allowed_residuals[matched_queries[position]], residual
                )
        limits = _MAX_RESIDUAL_RATIO * allowed_residuals
        pairs = [pair for pair, residual in residuals.items() if residual < limits[pair[0]]]
        return Archive(arrays={"pairs": np.array(pairs, int).reshape(-1, 2)})

    entry = CacheEntry.from_inputs("leaks", __name__, queries, references, allowed, aligned)
    return entry.get_or_build(build_pairs).arrays["pairs"].tolist()


def _compute_residuals(
    queries: np.ndarray, references: np.ndarray, aligned: bool
) -> dict[tuple[int, int], float]:
    """Return the residual for each (query, reference) that registers as one image."""
    queries, references = convert_to_portraits(queries), convert_to_portraits(references)
    residuals = {}
    if not aligned:  # either image may be the crop
        residuals = {
            (match.reference_index, match.query_index): match.residual
            for match in match_portraits(references, queries)
        }
    for match in match_portraits(queries, references, aligned=aligned):
        pair = match.query_index, match.reference_index
        residuals[pair] = min(match.residual, residuals.get(pair, 1))
    return residuals

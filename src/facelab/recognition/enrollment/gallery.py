"""What a recognizer stores of each enrolled image, so that it can be updated without the images."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from facelab.data.duplicates.perceptual_hash import HASH_BYTES, compute_perceptual_hash
from facelab.data.duplicates.search import Signatures, find_near_duplicates
from facelab.data.duplicates.thumbnails import THUMBNAIL_SIDE
from facelab.data.embeddings import Embeddings
from facelab.data.faces import EmbeddedFaces
from facelab.vision.alignment import Crop

_DUPLICATE_COSINE = 0.995  # a re-encoded copy is above it, and so are many frames of one sitting


@dataclass(frozen=True)
class EnrolledImages:
    """N distinct images, sorted by identity in the order of first appearance. No pixels are kept."""

    identities: np.ndarray  # str (N,)
    hashes: np.ndarray  # str (N,): of the pixels
    embeddings: Embeddings
    perceptual_hashes: np.ndarray  # uint8 (N, HASH_BYTES); zeros for an image enrolled before 0.3.0
    added_mask: np.ndarray  # bool (N,): whether `add`, and not `fit`, enrolled the image

    @classmethod
    def from_faces(
        cls, faces: EmbeddedFaces, earlier: EnrolledImages | None = None, added_hashes: Collection[str] = ()
    ) -> Self:
        """Enroll the distinct `faces`. Those in `earlier` keep their perceptual hash and added flag."""
        keys = zip(faces.people.tolist(), faces.hashes.tolist(), strict=True)
        index_by_key = {key: index for index, key in enumerate(keys)}
        hashes_by_identity = faces.get_hashes_by_identity()
        faces = faces[
            [index_by_key[name, key] for name, hashes in hashes_by_identity.items() for key in hashes]
        ]
        earlier_hashes, added = {}, set(added_hashes)
        if earlier:
            earlier_hashes = dict(zip(earlier.hashes.tolist(), earlier.perceptual_hashes, strict=True))
            added.update(earlier.hashes[earlier.added_mask].tolist())
        perceptual_hashes = np.zeros((len(faces), HASH_BYTES), np.uint8)
        for index, key in enumerate(faces.hashes.tolist()):
            portraits = faces.portraits.get(key)
            perceptual_hashes[index] = (
                earlier_hashes.get(key, 0) if portraits is None else compute_perceptual_hash(portraits[0])
            )
        added_mask = np.isin(faces.hashes, list(added))
        return cls(faces.people, faces.hashes, faces.embeddings, perceptual_hashes, added_mask)

    def restore_faces(self, crop: Crop) -> EmbeddedFaces:
        """Return the images as faces that can be enrolled again, with blank names and thumbnails."""
        image_count = len(self.hashes)
        return EmbeddedFaces(
            crop,
            people=self.identities,
            names=np.full(image_count, "an earlier image"),
            hashes=self.hashes,
            thumbnails=np.broadcast_to(np.uint8(0), (image_count, THUMBNAIL_SIDE**2)),
            groups=np.arange(image_count),
            embeddings=self.embeddings,
        )

    def match_duplicates(self, faces: EmbeddedFaces) -> np.ndarray:
        """Return a mask (N, len(faces)) of near-duplicates. Without a perceptual hash, embeddings decide."""
        cosines = self.embeddings.vectors @ faces.embeddings.vectors.T
        duplicate_mask = (cosines > _DUPLICATE_COSINE) & ~self.perceptual_hashes.any(axis=1, keepdims=True)
        queries = Signatures(faces.hashes, portraits=[faces.portraits[key] for key in faces.hashes.tolist()])
        references = Signatures(self.hashes, perceptual_hashes=self.perceptual_hashes)
        query_indices, reference_indices = find_near_duplicates(queries, references).T
        duplicate_mask[reference_indices, query_indices] = True
        return duplicate_mask


def concatenate_faces(earlier: EmbeddedFaces, new: EmbeddedFaces) -> EmbeddedFaces:
    """Return both sets as one, with the secondary faces and portraits of `new` and no shared group."""
    new = replace(new, groups=new.groups + earlier.groups.max(initial=-1) + 1)
    columns: dict[str, Any] = {
        name: (Embeddings.concatenate if name == "embeddings" else np.concatenate)(
            [column, new.columns[name]]
        )
        for name, column in earlier.columns.items()
    }
    return replace(new, **columns)

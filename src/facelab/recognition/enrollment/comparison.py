"""The embeddings by which training images are compared with each other, and the scale of their cosines."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from facelab.data.embeddings import Embeddings
from facelab.data.faces import EmbeddedFaces, Faces
from facelab.features.base import Embedder, normalize_rows
from facelab.features.score_model import ScoreModel
from facelab.recognition.similarity import SimilarityStats
from facelab.storage.archive import Archive
from facelab.storage.cache import CacheEntry
from facelab.vision.alignment import convert_to_gray

_SKETCH_SIZE = 4096
_IMAGES_PER_BATCH = 512
_MIN_SCALE_WIDTH = 0.01


class SimilarityScale(NamedTuple):
    """The typical cosines between images of two identities, and between two images of one."""

    impostor: float
    genuine: float

    @classmethod
    def from_faces(cls, faces: EmbeddedFaces, score_model: ScoreModel | None) -> Self:
        """Measure the scale on `faces`. With a `score_model`, they can only raise its genuine cosine."""
        distinct = faces[faces.distinct_indices]
        stats = SimilarityStats.from_embeddings(distinct.embeddings.vectors, distinct.people)
        within = stats.within[stats.image_counts > 1]
        if score_model:
            genuine = float(np.median(within)) if len(within) else -1.0
            return cls(score_model.impostor_mean, max(score_model.genuine_median, genuine))
        impostor = stats.between if len(stats.identities) > 1 else 0.0
        genuine = max(float(np.median(within)), impostor + _MIN_SCALE_WIDTH) if len(within) else 1.0
        return cls(impostor, genuine)

    @property
    def width(self) -> float:
        return self.genuine - self.impostor

    def interpolate_cosine(self, fraction: float) -> float:
        """Return the cosine at `fraction` of the way from the impostor's to the genuine one."""
        return self.impostor + fraction * self.width


def embed_for_comparison(faces: Faces, embedder: Embedder) -> EmbeddedFaces:
    """Return unit embeddings: by `embedder` if it is a face network, else by descriptors, which need none."""
    embed: Callable[[np.ndarray], Embeddings] = embedder.embed_faces
    if embedder.is_face_network:
        entry = CacheEntry.from_inputs("embeddings", __name__, embedder.fingerprint, faces.images)
        embeddings = Embeddings(
            **entry.get_or_build(lambda: Archive(arrays=vars(embed(faces.images)))).arrays
        )
    else:
        entry = CacheEntry.from_inputs("sketches", __name__, faces.images)
        archive = entry.get_or_build(lambda: Archive(arrays={"sketches": _sketch_descriptors(faces.images)}))
        mean_sketch = archive.arrays["sketches"].mean(axis=0)

        def center_sketches(sketches: np.ndarray) -> Embeddings:
            return Embeddings(normalize_rows(sketches - mean_sketch), np.ones(len(sketches), np.float32))

        embeddings = center_sketches(archive.arrays["sketches"])
        embed = lambda images: center_sketches(_sketch_descriptors(images))  # noqa: E731
    hashes = faces.secondary_faces.keys() & faces.hashes.tolist()
    return EmbeddedFaces(
        faces.crop,
        **{name: column for name, column in faces.columns.items() if name != "images"},
        embeddings=embeddings,
        secondary_faces={image_hash: embed(faces.secondary_faces[image_hash]) for image_hash in hashes},
    )


def _sketch_descriptors(images: np.ndarray) -> np.ndarray:
    """Return `fusion`'s descriptors, summed with random signs into (N, 4096). That keeps their angles."""
    from facelab.features.fusion import MirroredDescriptors

    sketches = []
    for batch in np.array_split(convert_to_gray(images), 1 + len(images) // _IMAGES_PER_BATCH):
        descriptors = MirroredDescriptors().transform(batch)
        descriptors *= np.random.default_rng(0).choice([-1, 1], descriptors.shape[1])
        padded = np.pad(descriptors, ((0, 0), (0, -descriptors.shape[1] % _SKETCH_SIZE)))
        sketches.append(padded.reshape(len(batch), -1, _SKETCH_SIZE).sum(axis=1))
    return np.concatenate(sketches)

"""Finding enrolled identities that a recognizer cannot tell apart."""

import numpy as np

from facelab.data.faces import EmbeddedFaces
from facelab.features.base import Embedder
from facelab.recognition.enrollment.comparison import SimilarityScale
from facelab.recognition.open_set.network_thresholds import get_threshold_rules
from facelab.recognition.similarity import SimilarityStats

# Fractions of the similarity scale: a pair's least cosine, and how far it may be below their genuine ones.
_MIN_SIMILARITY, _GENUINE_TOLERANCE = 0.7, 0.1
_CHANCE_RATE = 0.01
_IDENTITIES_PER_BLOCK = 512


def find_look_alikes(faces: EmbeddedFaces, embedder: Embedder) -> list[tuple[str, str]]:
    """Return the pairs of identities whose images are about as similar as each identity's own."""
    scale = SimilarityScale.from_faces(faces, embedder.score_model)
    stats = SimilarityStats.from_embeddings(faces.embeddings.vectors, faces.people)
    min_cosine = scale.interpolate_cosine(_MIN_SIMILARITY)
    if embedder.score_model:  # among many identities, some are similar by chance
        rules = get_threshold_rules(embedder)
        min_cosine = max(min_cosine, rules.get_reference_threshold(_CHANCE_RATE, stats.image_counts))
    genuine_cosines = np.nan_to_num(stats.within, nan=scale.genuine) - _GENUINE_TOLERANCE * scale.width
    pairs = []
    for start in range(0, len(stats.identities), _IDENTITIES_PER_BLOCK):
        block = slice(start, start + _IDENTITIES_PER_BLOCK)
        thresholds = np.maximum(min_cosine, (genuine_cosines[block, None] + genuine_cosines) / 2)
        matches = np.argwhere(stats.means[block] @ stats.means.T > thresholds)
        pairs += [(start + first, second) for first, second in matches if start + first < second]
    return [(str(stats.identities[first]), str(stats.identities[second])) for first, second in pairs]

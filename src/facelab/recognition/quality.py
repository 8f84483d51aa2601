"""How a face's quality changes its scores and its weight in a template.

The embeddings of blurred, tiny or hidden faces drift toward each other, whoever they show. So a score is a
cosine less the product of both sides' deficits, which is zero if either side is a good face.
"""

import numpy as np

from facelab.features.base import Embedder

POOR_QUALITY = 0.5  # a face below it decides no label and starts no group
# Piecewise-linear functions of the quality, chosen on blurred and downscaled auxiliary identities.
_DEFICIT_QUALITIES, _DEFICITS = (0.1, 0.375, 0.66), (0.72, 0.55, 0.0)
_WEIGHT_QUALITIES, _ROOT_WEIGHTS = (0.35, 0.75), (0.1, 1.0)


def get_poor_mask(embedder: Embedder, qualities: np.ndarray) -> np.ndarray:
    """Return a mask (N,) of the faces whose embeddings by `embedder` are unreliable."""
    return _get_effective_qualities(embedder, qualities) < POOR_QUALITY


def compute_deficits(embedder: Embedder, qualities: np.ndarray) -> np.ndarray:
    """Return float32 (N,): how far each embedding has drifted toward other poor faces; 0 for a good face."""
    qualities = _get_effective_qualities(embedder, qualities)
    return np.interp(qualities, _DEFICIT_QUALITIES, _DEFICITS).astype(np.float32)


def compute_template_weights(embedder: Embedder, qualities: np.ndarray) -> np.ndarray:
    """Return float32 (N,): each face's weight in a mean embedding, from 0.01 to 1."""
    qualities = _get_effective_qualities(embedder, qualities)
    return np.interp(qualities, _WEIGHT_QUALITIES, _ROOT_WEIGHTS).astype(np.float32) ** 2


def _get_effective_qualities(embedder: Embedder, qualities: np.ndarray) -> np.ndarray:
    return qualities if embedder.quality_predicts_errors else np.ones_like(qualities)

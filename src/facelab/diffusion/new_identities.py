"""Embeddings of identities that do not exist, apart from each other and from a prior's training set."""

import numpy as np

from facelab.diffusion.generator import Generator
from facelab.errors import FacelabError
from facelab.features.base import normalize_rows

MAX_COSINE = 0.3  # between a new identity and any other; well below the threshold of `verify`
_REPULSION_MARGIN = 0.02
_REPULSION_RATE = 0.5
_MAX_REPULSION_STEPS = 200
_BLOCK_SIZE = 128
_IDENTITY_STREAM = 9  # separates this use of the seed from the others


def sample_identity_embeddings(prior: Generator, count: int, seed: int) -> np.ndarray:
    """Return unit embeddings (count, 128) whose cosines to each other and to `prior.templates` are low.

    They start as samples of a normal distribution that is fitted to the templates.
    """
    assert prior.templates is not None
    rng, templates = (
        np.random.default_rng([seed, _IDENTITY_STREAM]),
        normalize_rows(prior.templates.astype(np.float32)),
    )
    starts = rng.multivariate_normal(templates.mean(axis=0), np.cov(templates.T), count, method="eigh")
    embeddings = np.concatenate([templates, normalize_rows(starts).astype(np.float32)])
    for start in range(len(templates), len(embeddings), _BLOCK_SIZE):
        _repel_block(embeddings[: start + _BLOCK_SIZE], start)
    return embeddings[len(templates) :]


def _repel_block(embeddings: np.ndarray, start: int) -> None:
    """Move the rows from `start` on away from all rows that are too close to them, in place."""
    block = embeddings[start:]
    for _ in range(_MAX_REPULSION_STEPS):
        cosines = block @ embeddings.T
        np.fill_diagonal(cosines[:, start:], 0)
        if cosines.max() < MAX_COSINE:
            return
        force = np.maximum(0, cosines - MAX_COSINE + _REPULSION_MARGIN, out=cosines) @ embeddings
        block[:] = normalize_rows(
            block - _REPULSION_RATE * force / np.maximum(1, np.linalg.norm(force, axis=1, keepdims=True))
        )
    raise FacelabError(
        f"there is no room for more than {start:,} identities, the training identities included"
    )

"""Detection of exact, re-encoded and resized copies of an image, by a pixel hash and a gray thumbnail."""

import hashlib

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

THUMBNAIL_SIDE = 24
_HASH_LENGTH = 20  # hexadecimal digits
# Limits on the difference of two zero-mean thumbnails, in gray levels. The peak limit separates images
# from a fixed camera that differ only in the face.
_MAX_RMS_DIFFERENCE = 3.0
_MAX_PEAK_DIFFERENCE = 14.0
_BLOCK_SIZE = 1024  # thumbnails


def compute_pixel_hash(pixels: np.ndarray) -> str:
    """Return a hexadecimal hash of uint8 RGB `pixels` (H, W, 3)."""
    return hashlib.sha256(np.ascontiguousarray(pixels).data).hexdigest()[:_HASH_LENGTH]


def create_thumbnail(pixels: np.ndarray) -> np.ndarray:
    """Reduce uint8 RGB `pixels` (H, W, 3) to a flat gray thumbnail, uint8 (THUMBNAIL_SIDE**2,)."""
    gray = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    return cv2.resize(gray, (THUMBNAIL_SIDE, THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA).ravel()


def match_thumbnails(queries: np.ndarray, references: np.ndarray) -> np.ndarray:
    """Return rows of (query index, reference index) for thumbnails (N, 576) of the same image."""
    queries, references = (
        thumbnails - thumbnails.mean(axis=1, keepdims=True, dtype=np.float32)
        for thumbnails in (queries, references)
    )
    reference_norms = np.square(references).sum(axis=1)
    max_squared_distance = _MAX_RMS_DIFFERENCE**2 * queries.shape[1]
    pairs = [np.empty((0, 2), int)]
    for start in range(0, len(queries), _BLOCK_SIZE):
        block = queries[start : start + _BLOCK_SIZE]
        squared_distances = np.square(block).sum(axis=1)[:, None] + reference_norms - 2 * block @ references.T
        candidates = np.argwhere(squared_distances < max_squared_distance)
        peak_differences = np.abs(block[candidates[:, 0]] - references[candidates[:, 1]]).max(axis=1)
        pairs.append(candidates[peak_differences < _MAX_PEAK_DIFFERENCE] + np.array([start, 0]))
    return np.concatenate(pairs)


def group_duplicates(thumbnails: np.ndarray, known_pairs: np.ndarray | None = None) -> np.ndarray:
    """Return group indices (N,) that are equal for copies of one image.

    Args:
        known_pairs: Index pairs (M, 2) that another check has found to be copies.
    """
    pairs = match_thumbnails(thumbnails, thumbnails)
    if known_pairs is not None:
        pairs = np.concatenate([pairs, known_pairs])
    adjacency = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(thumbnails),) * 2)
    _, groups = connected_components(adjacency, directed=False)
    return groups

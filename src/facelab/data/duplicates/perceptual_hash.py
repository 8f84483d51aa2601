"""A 64-byte hash that identifies one image of a face after mirroring, cropping or re-encoding.

The bits are the signs of random projections of the face's fine detail (SimHash; Charikar, 2002), in which
even two images of one session differ. Recognizers store them, so the way they are computed may not change.
"""

import hashlib
from functools import cache
from itertools import product

import cv2
import numpy as np

from facelab.vision.geometry import blur_image

HASH_BYTES = 64
_WINDOW_SIDE = 40  # the central pixels of a portrait, which a tight crop still contains
_MIN_SIMILARITY = 0.96  # `python -m benchmarks.near_duplicates` measures the errors

# A view is a 2×3 affine transform about the portrait's center. Landmarks move by about a pixel in a copy.
_COARSE_VIEWS = np.array(
    [
        [[flip * scale, 0, x], [0, scale, y]]
        for flip, scale, x, y in product((1, -1), (0.95, 1, 1.05), (-1, 0, 1), (-1, 0, 1))
    ]
)
_VIEW_STEPS = np.concatenate([np.zeros((1, 6)), np.eye(6), -np.eye(6)]).reshape(-1, 2, 3) * [0.04, 0.04, 0.6]
_CANDIDATE_COUNT = 3
_MIN_COARSE_SIMILARITY = 0.5


def compute_perceptual_hash(portrait: np.ndarray) -> np.ndarray:
    """Return uint8 (HASH_BYTES,) for an aligned uint8 `portrait` (64, 64)."""
    return np.packbits(_project_views(_compute_detail(portrait), np.eye(2, 3)[None])[0] > 0)


def match_perceptual_hashes(portrait: np.ndarray, hashes: np.ndarray) -> list[int]:
    """Return the indices of the `hashes` (N, HASH_BYTES) that were computed from the image in `portrait`."""
    detail, signs = _compute_detail(portrait), _convert_to_signs(hashes)
    similarities = _project_views(detail, _COARSE_VIEWS) @ signs.T
    matches = []
    for index in np.argsort(-similarities.max(axis=0))[:_CANDIDATE_COUNT].tolist():
        if similarities[:, index].max() > _MIN_COARSE_SIMILARITY:
            best_view = _COARSE_VIEWS[similarities[:, index].argmax()]
            if _refine_similarity(detail, best_view, signs[index]) > _MIN_SIMILARITY:
                matches.append(index)
    return matches


def _refine_similarity(detail: np.ndarray, view: np.ndarray, signs: np.ndarray) -> float:
    """Return the highest similarity that a compass search from `view` finds."""
    for step_size in (1, 0.5, 0.25):
        while True:
            views = view + step_size * _VIEW_STEPS
            similarities = _project_views(detail, views) @ signs
            if similarities.max() < similarities[0] + 1e-4:
                break
            view = views[similarities.argmax()]
    return float(similarities[0])


def _compute_detail(portrait: np.ndarray) -> np.ndarray:
    """Return a band-pass image at even local contrast, so that no single edge dominates."""
    detail = blur_image(portrait, 0.7) - blur_image(portrait, 1.3)
    energy = blur_image(detail**2, 3)
    return detail / np.sqrt(energy + 0.1 * energy.mean() + 1e-6)


def _project_views(detail: np.ndarray, views: np.ndarray) -> np.ndarray:
    """Return each view's projections at unit L1 norm: a product with a hash's signs estimates correlation."""
    transforms = views.copy()
    transforms[..., 2] += (len(detail) - 1) / 2 - views[..., :2].sum(axis=2) * (_WINDOW_SIDE - 1) / 2
    size, flags = (_WINDOW_SIDE, _WINDOW_SIDE), cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    windows = np.stack([cv2.warpAffine(detail, transform, size, flags=flags) for transform in transforms])
    projections = windows.reshape(len(views), -1) @ _get_projection()
    return projections / (np.abs(projections).sum(axis=1, keepdims=True) + 1e-6)


@cache
def _get_projection() -> np.ndarray:
    """Return fixed random signs. SHAKE, unlike NumPy's generators, gives the same stream in every release."""
    stream = hashlib.shake_128(b"facelab perceptual hash").digest(_WINDOW_SIDE**2 * HASH_BYTES)
    return _convert_to_signs(np.frombuffer(stream, np.uint8).reshape(-1, HASH_BYTES))


def _convert_to_signs(packed_bits: np.ndarray) -> np.ndarray:
    return np.unpackbits(packed_bits, axis=1).astype(np.float32) * 2 - 1

"""A coarse search for pairs of portraits that may be one image, as the first stage of registration.

A view is a float32 2×3 affine transform from an edited copy's pixel coordinates to its original's.
"""

from itertools import product

import cv2
import numpy as np

from facelab.vision.geometry import resize_images

type Candidates = dict[tuple[int, int], np.ndarray]  # the best view of each (query index, reference index)

_FACE_REGION = np.array([[0.6, 0, 12.6], [0, 0.6, 16], [0, 0, 1]])  # of an aligned 64×64 portrait
_DESCRIPTOR_SIZE = (12, 12)
_CANDIDATES_PER_QUERY = 2
_MIN_SIMILARITY = 0.7
_VALUES_PER_BLOCK = 2**23


def find_candidates(queries: np.ndarray, references: np.ndarray, *, aligned: bool) -> Candidates:
    """Return the references that are most similar to each query. Both are uint8 portraits (N, 64, 64).

    If `queries` is `references`, no portrait is paired with itself.

    Args:
        aligned: Whether landmarks have aligned the portraits, so that they can differ only by mirroring.
    """
    candidates: Candidates = {}
    if len(queries) and len(references):
        views = _create_views(references.shape[1], aligned)
        # A head can move against its background, so an aligned face is also compared alone.
        for region in (_FACE_REGION, np.eye(3)) if aligned else (np.eye(3),):
            candidates |= _match_region(queries, references, views, region)
    return candidates


def apply_view(image: np.ndarray, view: np.ndarray, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    """Return `image` (H, W) as it would appear in a copy with that `view`, at the same size."""
    flags = interpolation | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, view, image.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _create_views(side_length: int, aligned: bool) -> list[np.ndarray]:
    """Return the views of typical crops, each with and without mirroring."""
    # Width and height as fractions of the original's; x and y as fractions of the space that is left.
    windows = [(1.0, 1.0, 0.0, 0.0)]
    if not aligned:
        windows += [(size, size, x, y) for size in (0.9, 0.8, 0.7) for x, y in product((0, 0.5, 1), repeat=2)]
        windows += [(0.82, 1.0, 0.5, 0.0), (1.0, 0.82, 0.0, 0.5)]
    views = []
    for (width, height, x, y), is_mirrored in product(windows, (False, True)):
        offset_x = (side_length - 1) * ((1 - width) * x + width * is_mirrored)
        offset_y = (side_length - 1) * (1 - height) * y
        scale_x = -width if is_mirrored else width
        views.append(np.array([[scale_x, 0, offset_x], [0, height, offset_y]], np.float32))
    return views


def _match_region(
    queries: np.ndarray, references: np.ndarray, views: list[np.ndarray], region: np.ndarray
) -> Candidates:
    """Return the candidates by the similarity of one `region`, a 3×3 transform into the portraits."""
    reference_descriptors = np.stack([_compute_descriptors(references, view @ region).T for view in views])
    query_descriptors = _compute_descriptors(queries, region[:2])
    block_size = max(1, _VALUES_PER_BLOCK // len(views) // len(references))
    candidates: Candidates = {}
    for start in range(0, len(queries), block_size):
        view_similarities = query_descriptors[start : start + block_size] @ reference_descriptors
        similarities = view_similarities.max(axis=0)  # (query, reference)
        indices = np.arange(len(similarities))
        if queries is references:
            similarities[indices, start + indices] = 0
        for _ in range(_CANDIDATES_PER_QUERY):
            nearest = similarities.argmax(axis=1)
            for index in indices[similarities[indices, nearest] > _MIN_SIMILARITY].tolist():
                best_view = views[view_similarities[:, index, nearest[index]].argmax()]
                candidates[start + index, int(nearest[index])] = best_view
            similarities[indices, nearest] = 0
    return candidates


def _compute_descriptors(portraits: np.ndarray, view: np.ndarray) -> np.ndarray:
    """Return unit vectors (N, D) of coarse gradients, which omit most of the shading that all faces share."""
    warped = np.stack([apply_view(portrait, view) for portrait in portraits])
    reduced = resize_images(warped, _DESCRIPTOR_SIZE).astype(np.float32)
    gradients = np.hstack([np.diff(reduced, axis=axis).reshape(len(reduced), -1) for axis in (1, 2)])
    return gradients / (np.linalg.norm(gradients, axis=1, keepdims=True) + 1e-6)

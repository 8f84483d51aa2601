"""Boxes, transforms and resampling.

A transform is a 3×3 affine matrix on (x, y) coordinates whose origin is the top left corner of the first
pixel, not its center.
"""

from math import ceil, sqrt
from typing import NamedTuple

import cv2
import numpy as np

type Size = tuple[int, int]  # height, width

# The (x, y) of the eyes, the nose and the mouth corners in ArcFace's 112×112 frame.
LANDMARK_TEMPLATE = np.array([[38.29, 51.70], [73.53, 51.50], [56.03, 71.74], [41.55, 92.37], [70.73, 92.20]])

_MAX_SUPERSAMPLING = 16
_TOLERATED_UNDERSAMPLING = 0.2  # a reduction by up to 1.2 does not alias visibly


class Box(NamedTuple):
    """An axis-aligned rectangle in pixels; (x, y) is its top left corner."""

    x: float
    y: float
    width: float
    height: float

    @property
    def center(self) -> np.ndarray:
        return np.array([self.x + self.width / 2, self.y + self.height / 2])

    def contains_point(self, point: np.ndarray) -> bool:
        return bool(0 <= point[0] - self.x <= self.width and 0 <= point[1] - self.y <= self.height)


def transform_points(points: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """Apply `transform` to `points` of shape (..., 2)."""
    return points @ transform[:2, :2].T + transform[:2, 2]


def get_scale(transform: np.ndarray) -> float:
    """Return the geometric mean of the factors by which `transform` scales lengths."""
    (a, b), (c, d) = transform[:2, :2].tolist()
    return sqrt(abs(a * d - b * c))


def invert_transform(transform: np.ndarray) -> np.ndarray:
    return cv2.invert(transform.astype(float))[1]  # less overhead than NumPy's, at this size


def estimate_similarity_transform(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the least-squares rotation, scale and translation from `source` to `target` points (N, 2)."""
    source_points, target_points = source @ [1, 1j], target @ [1, 1j]
    centered_source = source_points - source_points.mean()
    # As complex numbers, the rotation and the scale are one factor.
    factor = np.vdot(centered_source, target_points) / np.vdot(centered_source, centered_source)
    translation = target_points.mean() - factor * source_points.mean()
    return np.array(
        [
            [factor.real, -factor.imag, translation.real],
            [factor.imag, factor.real, translation.imag],
            [0, 0, 1],
        ]
    )


def get_window_transform(window: Box, size: Size) -> np.ndarray:
    """Return the transform that maps `window` onto an image of `size`."""
    scale_x, scale_y = size[1] / window.width, size[0] / window.height
    return np.array([[scale_x, 0, -scale_x * window.x], [0, scale_y, -scale_y * window.y], [0, 0, 1]])


def warp_image(pixels: np.ndarray, transform: np.ndarray, size: Size) -> np.ndarray:
    """Resample `pixels` (H, W) or (H, W, C) to `size`, with supersampling against aliasing.

    `transform` maps source coordinates to output coordinates. The source's border pixels are repeated.
    """
    reduction = 1 / get_scale(transform)
    supersampling = min(max(1, ceil(reduction - _TOLERATED_UNDERSAMPLING)), _MAX_SUPERSAMPLING)
    matrix = np.diag([supersampling, supersampling, 1.0]) @ transform
    matrix[:2, 2] += matrix[:2, :2].sum(axis=1) / 2 - 0.5  # OpenCV's origin is the first pixel's center
    width, height = size[1] * supersampling, size[0] * supersampling
    warped = cv2.warpAffine(pixels, matrix[:2], (width, height), borderMode=cv2.BORDER_REPLICATE)
    return resize_image(warped, size)


def resize_image(image: np.ndarray, size: Size) -> np.ndarray:
    """Resize `image` (H, W) or (H, W, C), by area averaging or, to enlarge it, bicubic interpolation."""
    if image.shape[:2] == size:
        return image
    is_reduction = size[0] <= image.shape[0] and size[1] <= image.shape[1]
    return cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA if is_reduction else cv2.INTER_CUBIC)


def resize_images(images: np.ndarray, size: Size) -> np.ndarray:
    """Apply `resize_image` to each of `images` (N, H, W) or (N, H, W, C)."""
    if images.shape[1:3] == size:
        return images
    resized = np.empty((len(images), *size, *images.shape[3:]), images.dtype)
    for index, image in enumerate(images):
        resized[index] = resize_image(image, size)
    return resized


def blur_image(image: np.ndarray, sigma: float) -> np.ndarray:
    """Return `image` as float32 after a Gaussian blur of `sigma` pixels."""
    return cv2.GaussianBlur(np.asarray(image, np.float32), (0, 0), sigma)

"""Random affine warps of uint8 arrays. `training.transforms` is the counterpart for tensors."""

from collections.abc import Iterator

import cv2
import numpy as np

from facelab.vision.geometry import Size

_MAX_ROTATION = 0.12  # radians, at strength 1
_MAX_LOG_SCALE = 0.08
_MAX_SHIFT = 0.04  # a fraction of the width
_WARP_STREAM = 6  # separates this use of the seed from the others


def sample_affine_maps(count: int, size: Size, strength: float, seed: int) -> Iterator[np.ndarray]:
    """Yield `count` maps for `remap_image`: complex64 of shape `size`, each pixel's source as x + iy."""
    y, x = np.indices(size)
    center = (size[1] - 1 + 1j * (size[0] - 1)) / 2
    offsets = (x + 1j * y - center).astype(np.complex64)
    rng = np.random.default_rng([seed, _WARP_STREAM])
    for rotation, log_scale, shift_x, shift_y in rng.uniform(-strength, strength, (count, 4)):
        shift = _MAX_SHIFT * size[1] * (shift_x + 1j * shift_y)
        factor = np.exp(_MAX_LOG_SCALE * log_scale + 1j * _MAX_ROTATION * rotation)
        yield offsets * np.complex64(factor) + np.complex64(center + shift)


def remap_image(image: np.ndarray, source_map: np.ndarray) -> np.ndarray:
    """Resample `image` (H, W) or (H, W, 3) at the points x + iy of `source_map` (H, W)."""
    return cv2.remap(image, source_map.real, source_map.imag, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def flip_selected(images: np.ndarray, flip_mask: np.ndarray) -> np.ndarray:
    """Flip the `images` for which `flip_mask` (N,) is true horizontally, in place, and return all."""
    images[flip_mask] = images[flip_mask, :, ::-1]
    return images


def apply_random_affine(images: np.ndarray, flip_mask: np.ndarray, strength: float, seed: int) -> np.ndarray:
    """Warp uint8 `images` (N, H, W) or (N, H, W, 3) at random, then flip those in `flip_mask` (N,)."""
    maps = sample_affine_maps(len(images), images.shape[1:3], strength, seed)
    return flip_selected(np.stack(list(map(remap_image, images, maps, strict=True))), flip_mask)

"""Degradations of test images, for measuring robustness.

A face is corrupted in a reference crop at the scale of LANDMARK_TEMPLATE, where the eyes are 35 pixels apart,
and is then resampled for the extractor. So every extractor gets the same degraded face, whatever its size.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import ceil, floor

import cv2
import numpy as np

from facelab.errors import require_choice, require_count, require_number
from facelab.parallel import map_in_threads
from facelab.vision.alignment import Crop
from facelab.vision.geometry import Box, blur_image, resize_image
from facelab.vision.reframing import reframe_images

NO_CORRUPTION = "none"
STRENGTHS = {  # for severities 1 to 5
    "blur": (1, 2, 3, 4, 6),  # the Gaussian's σ in pixels
    "noise": (8, 16, 32, 48, 64),  # σ in gray levels
    "jpeg": (30, 15, 10, 6, 3),  # the encoder's quality
    "occlusion": (24, 32, 40, 52, 64),  # the square's side in pixels
    "low_resolution": (3, 4, 6, 8, 12),  # the factor of the reduction
}
_MAX_SEVERITY = 5
_REFERENCE_WINDOW = Box(0, 0, 112, 128)  # contains the window of every built-in extractor
_UNALIGNED_REFERENCE_SIZE = (112, 84)  # of the default window, which other crop methods resemble
_JPEG_BLOCK_SIDE = 16
_OCCLUDED_REGION = Box(14, 28, 84, 84)  # from the forehead to the chin, in the template's coordinates
_OCCLUDER_LEVEL = 128


@dataclass(frozen=True)
class Corruption:
    """The `corruption` keys."""

    kind: str = NO_CORRUPTION
    severity: int = 3

    def __post_init__(self) -> None:
        require_choice("corruption", self.kind, (NO_CORRUPTION, *STRENGTHS))
        require_count("corruption.severity", self.severity)
        require_number("corruption.severity", self.severity, 1, _MAX_SEVERITY)

    def __bool__(self) -> bool:
        return self.kind != NO_CORRUPTION

    def corrupt_faces(self, references: np.ndarray, hashes: Sequence[str], crop: Crop) -> np.ndarray:
        """Return the corrupted faces, uint8 (N, *crop.shape).

        Args:
            references: uint8 (N, H, W, 3), cropped by `get_reference_crop(crop)`.
            hashes: Each image's hexadecimal hash. It is the only seed, so neither the split nor the order of
                the images changes a result.
        """
        reference_crop, strength = get_reference_crop(crop), STRENGTHS[self.kind][self.severity - 1]

        def corrupt_face(index: int) -> np.ndarray:
            rng = np.random.default_rng(int(hashes[index], 16))
            corrupted = _FUNCTIONS[self.kind](references[index], strength, rng, reference_crop.window)
            return crop.convert_images(reframe_images(corrupted[None], reference_crop, crop))[0]

        faces = np.empty((len(references), *crop.shape), np.uint8)
        for index, face in enumerate(map_in_threads(corrupt_face, range(len(references)))):
            faces[index] = face
        return faces


def get_reference_crop(crop: Crop) -> Crop:
    """Return the RGB crop in which faces are corrupted for `crop`, whose method is not `auto`."""
    if crop.method != "aligned":
        return replace(crop, size=_UNALIGNED_REFERENCE_SIZE, color=True)
    windows, step = (_REFERENCE_WINDOW, crop.window), _JPEG_BLOCK_SIDE
    left = step * floor(min(window.x for window in windows) / step)
    top = step * floor(min(window.y for window in windows) / step)
    width = ceil(max(window.x + window.width for window in windows)) - left
    height = ceil(max(window.y + window.height for window in windows)) - top
    return replace(crop, size=(height, width), color=True, window=Box(left, top, width, height))


def _convert_to_pixels(values: np.ndarray) -> np.ndarray:
    return values.round().clip(0, 255).astype(np.uint8)


def _apply_blur(image: np.ndarray, sigma: int, *_: object) -> np.ndarray:
    return _convert_to_pixels(blur_image(image, sigma))


def _add_noise(image: np.ndarray, sigma: int, rng: np.random.Generator, _: Box) -> np.ndarray:
    """The noise is equal in all channels, since a conversion to gray would average it away in part."""
    return _convert_to_pixels(image + sigma * rng.standard_normal((*image.shape[:2], 1), np.float32))


def _compress_as_jpeg(image: np.ndarray, quality: int, *_: object) -> np.ndarray:
    encoded = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))


def _occlude_square(image: np.ndarray, side: int, rng: np.random.Generator, window: Box) -> np.ndarray:
    region = _OCCLUDED_REGION
    left = round(region.x - window.x + rng.random() * (region.width - side))
    top = round(region.y - window.y + rng.random() * (region.height - side))
    occluded = image.copy()
    occluded[top : top + side, left : left + side] = _OCCLUDER_LEVEL
    return occluded


def _reduce_resolution(image: np.ndarray, factor: int, *_: object) -> np.ndarray:
    height, width = image.shape[:2]
    return resize_image(resize_image(image, (round(height / factor), round(width / factor))), (height, width))


_FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "blur": _apply_blur,
    "noise": _add_noise,
    "jpeg": _compress_as_jpeg,
    "occlusion": _occlude_square,
    "low_resolution": _reduce_resolution,
}

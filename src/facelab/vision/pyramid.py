"""The image pyramid in which YuNet, which detects faces of 10 to 300 pixels, finds faces of any size."""

from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

import cv2
import numpy as np

from facelab.vision.decoding import MAX_REDUCTION, DecodedImage
from facelab.vision.geometry import invert_transform
from facelab.vision.yunet import DEFAULT_MIN_SCORE, run_yunet


class PyramidLevel(NamedTuple):
    """One scale at which an image is scanned."""

    side_length: float  # the longer side in pixels, with the margins
    margin: float = 0  # black padding at each edge, as a fraction of the image's longer side
    min_score: float = DEFAULT_MIN_SCORE  # of a candidate that is worth verifying


TIGHT_CROP_LEVEL = PyramidLevel(128, margin=0.4)  # for a face that fills the image
_SMALL_IMAGE_LEVEL = PyramidLevel(160)
_LARGE_FACE_LEVEL = PyramidLevel(160, margin=0.1)
_MAX_SMALL_IMAGE_LENGTH = 256
_MEDIUM_SCALE = 0.6
_MAX_MEDIUM_LENGTH = 960
_MAX_COARSE_LENGTH = 480
_MIN_SMALL_FACE_SCORE = 0.35
_PIXELS_PER_BAND = 2**21
_BAND_OVERLAP = 128  # rows


def get_pyramid_levels(image: DecodedImage, *, coarse: bool = False) -> list[PyramidLevel]:
    """Return the levels that cover all face sizes in `image` or, with `coarse`, all but the small ones."""
    side_length = max(image.pixels.shape[:2])
    if side_length <= _MAX_SMALL_IMAGE_LENGTH:
        return [_SMALL_IMAGE_LEVEL]
    medium_length = max(side_length * _MEDIUM_SCALE, _MAX_SMALL_IMAGE_LENGTH)
    medium_length = min(medium_length, _MAX_COARSE_LENGTH if coarse else _MAX_MEDIUM_LENGTH)
    fine_length = 0 if coarse else min(side_length, ceil(side_length * image.reduction / MAX_REDUCTION))
    levels = [_LARGE_FACE_LEVEL]
    if fine_length > medium_length:
        levels.append(PyramidLevel(fine_length, min_score=_MIN_SMALL_FACE_SCORE))
    if not medium_length < fine_length <= 2 * medium_length:  # else the fine level covers its face sizes
        levels.append(PyramidLevel(medium_length))
    return levels


def scan_level(
    pixels: np.ndarray, level: PyramidLevel, quarter_turns: int, min_score: float
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Run YuNet on one level of `pixels` (H, W, 3), in horizontal bands that bound its memory.

    Args:
        quarter_turns: Counterclockwise rotations by 90° that are applied first.
        min_score: The lowest score that is returned, which may be below the level's.

    Yields:
        For each band, the rows of `run_yunet` and the transform from their coordinates to those of `pixels`.
    """
    scaled, transform = _scale_image(pixels, level)
    for _ in range(quarter_turns):
        transform = np.array([[0, 1, 0], [-1, 0, scaled.shape[1]], [0, 0, 1]]) @ transform
        scaled = np.rot90(scaled)
    band_height = max(2 * _BAND_OVERLAP, _PIXELS_PER_BAND // scaled.shape[1])
    for top in range(0, max(1, len(scaled) - _BAND_OVERLAP), band_height - _BAND_OVERLAP):
        to_image = invert_transform(transform) @ [[1, 0, 0], [0, 1, top], [0, 0, 1]]
        yield run_yunet(scaled[top : top + band_height], min_score), to_image


def _scale_image(pixels: np.ndarray, level: PyramidLevel) -> tuple[np.ndarray, np.ndarray]:
    """Return `pixels` resized and padded for `level`, and the transform to the new coordinates."""
    height, width = pixels.shape[:2]
    scale = level.side_length / max(height, width) / (1 + 2 * level.margin)
    scaled_width, scaled_height = (max(1, round(length * scale)) for length in (width, height))
    if scale != 1:
        pixels = cv2.resize(pixels, (scaled_width, scaled_height), interpolation=cv2.INTER_AREA)
    if padding := round(level.margin * max(scaled_width, scaled_height)):
        pixels = cv2.copyMakeBorder(pixels, padding, padding, padding, padding, cv2.BORDER_CONSTANT)
    transform = np.array(
        [[scaled_width / width, 0, padding], [0, scaled_height / height, padding], [0, 0, 1]]
    )
    return pixels, transform

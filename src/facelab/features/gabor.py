"""Gabor energy (Liu and Wechsler, 2002), pooled over cells and normalized for contrast."""

from functools import cache
from math import prod
from typing import Any

import numpy as np

from facelab.errors import require, require_count, require_number
from facelab.features.base import Descriptor, as_images, run_kernel

_ENVELOPE_SIGMA = 0.57  # wavelengths
_RESPONSES_PER_CELL = 2  # along each axis
_BATCH_SIZE = 8  # images whose responses fit in the CPU cache
_BRIGHTNESS_FLOOR = 0.15  # fraction of the mean brightness; it limits the noise in shadows
_CONTRAST_FLOOR = 0.3  # fraction of the mean contrast; it limits the noise in flat regions


class Gabor(Descriptor):
    """The magnitude of each orientation's response in square cells. `wavelength` is in pixels."""

    def __init__(self, wavelength: float = 4.5, orientations: int = 8, pixels_per_cell: int = 4) -> None:
        self.wavelength = wavelength
        self.orientations = orientations
        self.pixels_per_cell = pixels_per_cell

    def check_params(self) -> None:
        require_number("wavelength", self.wavelength, 2, 128)
        require_count("orientations", self.orientations)
        require_count("pixels_per_cell", self.pixels_per_cell)

    def transform(self, X: Any) -> np.ndarray:
        """Return float32 features (N, D) of uint8 gray images (N, H, W)."""
        self.check_params()
        images, cell_size = as_images(X), self.pixels_per_cell
        height, width = images.shape[1:]
        require(
            min(height, width) >= cell_size,
            f"images of {images.shape[1:]} are smaller than one cell of {cell_size}",
        )
        features = np.empty(
            (len(images), self.orientations, height // cell_size, width // cell_size), np.float32
        )
        filters = _build_filters(height, width, self.wavelength, self.orientations, cell_size)
        run_kernel(_compute_energy, images, features, *filters)
        return features.reshape(len(features), prod(features.shape[1:]))


@cache
def _build_filters(
    height: int, width: int, wavelength: float, orientations: int, cell_size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the two factors of the separable filters, so that filtering is two matrix products.

    The vertical one is complex64 (orientations, responses, H). The horizontal one is float32
    (orientations, W, 2 * responses), with real and imaginary parts interleaved.
    """
    angles = np.arange(orientations) * np.pi / orientations

    def build_axis_filters(length: int, direction_cosines: np.ndarray) -> np.ndarray:
        response_count = length // cell_size * _RESPONSES_PER_CELL
        centers = (np.arange(response_count) + 0.5) * cell_size / _RESPONSES_PER_CELL - 0.5
        offsets = np.arange(length) - centers[:, None]
        envelope = np.exp(-0.5 * (offsets / (_ENVELOPE_SIGMA * wavelength)) ** 2)
        envelope[envelope < 1e-6] = 0  # subnormal numbers would slow the products tenfold
        carrier = np.exp(2j * np.pi * direction_cosines[:, None, None] * offsets / wavelength)
        return (carrier * envelope / envelope.sum(axis=1, keepdims=True)).astype(np.complex64)

    filters_x = np.ascontiguousarray(build_axis_filters(width, np.cos(angles)).transpose(0, 2, 1))
    return build_axis_filters(height, np.sin(angles)), filters_x.view(np.float32)


def _compute_energy(
    images: np.ndarray, out: np.ndarray, filters_y: np.ndarray, filters_x: np.ndarray
) -> None:
    """Fill `out` (N, orientations, rows, columns) with the square root of the normalized magnitudes."""
    step = _RESPONSES_PER_CELL
    for start in range(0, len(images), _BATCH_SIZE):
        batch = slice(start, start + _BATCH_SIZE)
        pixels = images[batch, None].astype(np.float32)
        # Illumination is multiplicative, so the logarithm turns it into an offset.
        brightness = np.log(pixels + (_BRIGHTNESS_FLOOR * _compute_spatial_mean(pixels) + 1))
        responses_x = ((brightness - _compute_spatial_mean(brightness)) @ filters_x).view(np.complex64)
        magnitudes = np.abs(filters_y @ responses_x)
        pooled_rows = magnitudes[:, :, ::step] + magnitudes[:, :, 1::step]
        pooled = pooled_rows[..., ::step] + pooled_rows[..., 1::step]
        contrast = pooled.sum(axis=1, keepdims=True)
        np.sqrt(
            pooled / (contrast + _CONTRAST_FLOOR * _compute_spatial_mean(contrast) + 1e-5), out=out[batch]
        )


def _compute_spatial_mean(maps: np.ndarray) -> np.ndarray:
    return maps.mean(axis=(2, 3), keepdims=True)

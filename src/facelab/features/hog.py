"""Histograms of oriented gradients (Dalal and Triggs, 2005), equal to scikit-image's with L2-Hys."""

from functools import cache
from math import prod
from typing import Any

import numpy as np

from facelab.errors import require, require_count, require_number
from facelab.features.base import Descriptor, as_images, parse_size_pair, run_kernel, stretch_contrast
from facelab.jit import compile_kernel

_MAX_GRADIENT = 255  # of an 8-bit image
_GRADIENT_COUNT = 2 * _MAX_GRADIENT + 1
_L2_HYS_CLIP = 0.2
_GLYPH_RADIUS = 6  # pixels


class HOG(Descriptor):
    """Histograms of unsigned gradient orientations in cells, normalized in overlapping blocks of cells.

    `pixels_per_cell` and `cells_per_block` are a number or (height, width).
    """

    def __init__(
        self,
        orientations: int = 9,
        pixels_per_cell: int | tuple[int, int] = (6, 6),
        cells_per_block: int | tuple[int, int] = (2, 2),
    ) -> None:
        self.orientations = orientations
        self.pixels_per_cell = pixels_per_cell
        self.cells_per_block = cells_per_block

    def check_params(self) -> None:
        require_count("orientations", self.orientations)
        require_number("orientations", self.orientations, 1, 180)
        parse_size_pair("pixels_per_cell", self.pixels_per_cell)
        parse_size_pair("cells_per_block", self.cells_per_block)

    def transform(self, X: Any) -> np.ndarray:
        """Return float32 features (N, D) of uint8 gray images (N, H, W)."""
        blocks = self.compute_blocks(X)
        return blocks.reshape(len(blocks), prod(blocks.shape[1:]))

    def compute_blocks(self, X: Any) -> np.ndarray:
        """Return the features with the axes (image, block row, block column, cell row, cell column, bin)."""
        self.check_params()
        images = as_images(X)
        cell_size = parse_size_pair("pixels_per_cell", self.pixels_per_cell)
        block_size = parse_size_pair("cells_per_block", self.cells_per_block)
        grid_shape = np.array(images.shape[1:]) // cell_size - block_size + 1
        require(
            grid_shape.min() > 0,
            f"images of {images.shape[1:]} are smaller than a block of {block_size} cells of {cell_size}",
        )
        blocks = np.empty((len(images), *grid_shape, *block_size, self.orientations), np.float32)
        run_kernel(_compute_hog, images, blocks, *cell_size, _build_bin_table(int(self.orientations)))
        return blocks

    def visualize_features(self, faces: np.ndarray) -> dict[str, np.ndarray]:
        return {"HOG": stretch_contrast(map(_render_blocks, self.compute_blocks(faces)))}


def _render_blocks(blocks: np.ndarray) -> np.ndarray:
    """Return an image with a glyph for each block: a line along each orientation, as bright as its energy."""
    energies = np.square(blocks.mean(axis=(2, 3)))
    row_count, column_count, orientations = energies.shape
    angles = (np.arange(orientations)[:, None, None] + 0.5) * np.pi / orientations
    y, x = np.mgrid[-_GLYPH_RADIUS : _GLYPH_RADIUS + 1, -_GLYPH_RADIUS : _GLYPH_RADIUS + 1]
    disk_mask = x**2 + y**2 <= _GLYPH_RADIUS**2
    lines = np.clip(1 - np.abs(x * np.cos(angles) + y * np.sin(angles)), 0, 1) * disk_mask
    glyphs = (energies[..., None, None] * lines).max(axis=2)
    return glyphs.transpose(0, 2, 1, 3).reshape(row_count * len(y), column_count * len(x))


@cache
def _build_bin_table(orientations: int) -> np.ndarray:
    """Return the orientation bin of all 511² gradients (y, x) of an 8-bit image, to avoid the arctangent."""
    gradients = np.arange(-_MAX_GRADIENT, _MAX_GRADIENT + 1, dtype=float)
    degrees = np.rad2deg(np.arctan2(gradients[:, None], gradients)) % 180
    # The edges are float32, as in scikit-image: their rounding decides the bin of an exact diagonal.
    edges = np.float32(180 / orientations) * np.arange(1, orientations, dtype=np.float32)
    return np.searchsorted(edges, degrees.ravel(), side="right").astype(np.uint8)


@compile_kernel(fastmath=True, error_model="numpy")
def _compute_hog(
    images: np.ndarray, out: np.ndarray, cell_height: int, cell_width: int, bin_table: np.ndarray
) -> None:
    """Fill `out` as `HOG.compute_blocks` describes. Unsigned indices spare Numba its wraparound checks."""
    _, height, width = images.shape
    _, block_rows, block_columns, block_height, block_width, orientations = out.shape
    cell_rows, cell_columns = height // cell_height, width // cell_width
    cells = np.empty((cell_rows, cell_columns * orientations), np.float32)
    bin_offsets = (np.arange(cell_columns * cell_width) // cell_width * orientations).astype(np.uint32)
    gradients_x = np.zeros(width, np.int32)
    table_indices, magnitudes = np.empty(width, np.uint32), np.empty(width, np.float32)
    pixel_weight = np.float32(1 / (cell_height * cell_width))
    row_length = block_width * orientations  # the values in one row of a block's cells

    for index in range(len(images)):
        image = images[index]
        cells[:] = 0
        for y in range(cell_rows * cell_height):
            is_interior = 0 < y < height - 1
            above, below = image[y - 1 if is_interior else y], image[y + 1 if is_interior else y]
            pixels = image[y]
            for x in range(width - 2):
                gradients_x[x + 1] = np.int32(pixels[x + 2]) - np.int32(pixels[x])
            for x in range(width):
                gradient_x, gradient_y = gradients_x[x], np.int32(below[x]) - np.int32(above[x])
                table_indices[x] = (gradient_y + _MAX_GRADIENT) * _GRADIENT_COUNT + gradient_x + _MAX_GRADIENT
                squared_magnitude = np.float32(gradient_y * gradient_y + gradient_x * gradient_x)
                magnitudes[x] = np.sqrt(squared_magnitude) * pixel_weight
            histograms = cells[y // cell_height]
            # Consecutive iterations update different cells, so the CPU can pipeline them.
            for offset in range(cell_width):
                for column in range(cell_columns):
                    pixel = np.uint32(column * cell_width + offset)
                    histograms[bin_offsets[pixel] + bin_table[table_indices[pixel]]] += magnitudes[pixel]

        blocks = out[index].reshape(block_rows * block_columns, block_height * row_length)
        for row in range(block_rows):
            for column in range(block_columns):
                block = blocks[row * block_columns + column]
                for row_offset in range(block_height):
                    for offset in range(row_length):
                        value = cells[row + row_offset, np.uint32(column * orientations + offset)]
                        block[np.uint32(row_offset * row_length + offset)] = value
                _normalize_block(block, np.float32(_L2_HYS_CLIP))
                _normalize_block(block, np.float32(1.0))


@compile_kernel(inline="always", fastmath=True, error_model="numpy")
def _normalize_block(block: np.ndarray, max_value: np.float32) -> None:
    """Scale `block` in place to unit L2 norm, and clip it at `max_value`."""
    squared_norm = np.float32(1e-10)
    for index in range(len(block)):
        squared_norm += block[index] * block[index]
    scale = np.float32(1) / np.sqrt(squared_norm)
    for index in range(len(block)):
        block[index] = min(block[index] * scale, max_value)

"""Spatial histograms of uniform local binary patterns (Ahonen et al., 2006), with scikit-image's codes."""

from functools import cache
from math import prod
from typing import Any

import numpy as np

from facelab.errors import require, require_choice, require_count, require_number
from facelab.features.base import Descriptor, as_images, parse_size_pair, run_kernel, stretch_contrast
from facelab.jit import compile_kernel


class LBP(Descriptor):
    """The square root of each cell's histogram of codes, so that Euclidean distance is Hellinger distance.

    Args:
        n_points: The number of neighbors on a circle of `radius` pixels.
        pixels_per_cell: A number or (height, width).
        method: "uniform" has one code for all rotations of a pattern; "nri_uniform" has one for each.
    """

    def __init__(
        self,
        n_points: int = 8,
        radius: float = 2,
        pixels_per_cell: int | tuple[int, int] = (8, 8),
        method: str = "nri_uniform",
    ) -> None:
        self.n_points = n_points
        self.radius = radius
        self.pixels_per_cell = pixels_per_cell
        self.method = method

    def check_params(self) -> None:
        require_count("n_points", self.n_points)
        require_number("n_points", self.n_points, 2, 24)
        require_number("radius", self.radius, 0.5, 32)
        require_choice("method", self.method, ("nri_uniform", "uniform"))
        parse_size_pair("pixels_per_cell", self.pixels_per_cell)

    def transform(self, X: Any) -> np.ndarray:
        """Return float32 features (N, D) of uint8 gray images (N, H, W)."""
        histograms, _ = self._compute_histograms(X, keep_codes=False)
        return histograms.reshape(len(histograms), prod(histograms.shape[1:]))

    def compute_codes(self, X: Any) -> np.ndarray:
        """Return the code of each pixel, uint16 (N, H, W)."""
        return np.stack([self._compute_histograms(image[None], keep_codes=True)[1] for image in as_images(X)])

    def visualize_features(self, faces: np.ndarray) -> dict[str, np.ndarray]:
        return {"LBP codes": stretch_contrast(self.compute_codes(faces))}

    def _compute_histograms(self, X: Any, *, keep_codes: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the histograms (N, rows, columns, bins) and, with `keep_codes`, the last image's codes."""
        self.check_params()
        images = as_images(X)
        cell_size = parse_size_pair("pixels_per_cell", self.pixels_per_cell)
        grid_shape = np.array(images.shape[1:]) // cell_size
        require(
            grid_shape.min() > 0, f"images of {images.shape[1:]} are smaller than one cell of {cell_size}"
        )
        angles = 2 * np.pi * np.arange(self.n_points) / self.n_points
        offsets = np.round([-self.radius * np.sin(angles), self.radius * np.cos(angles)], 5)
        code_table = _build_code_table(int(self.n_points), self.method)
        bin_count = self.n_points + 2 if self.method == "uniform" else self.n_points * (self.n_points - 1) + 3
        histograms = np.empty((len(images), *grid_shape, bin_count), np.float32)
        codes = np.empty(images.shape[1:] if keep_codes else (0, 0), np.uint16)
        run_kernel(_compute_lbp, images, histograms, codes, *cell_size, offsets, code_table)
        return histograms, codes


@cache
def _build_code_table(point_count: int, method: str) -> np.ndarray:
    """Return the code of each of the 2**point_count bit patterns.

    A uniform pattern has one circular run of ones. All other patterns share the last code.
    """
    separates_rotations = method == "nri_uniform"
    all_ones_code = point_count * (point_count - 1) + 1 if separates_rotations else point_count
    table = np.full(1 << point_count, all_ones_code + 1, np.uint16)
    table[0], table[-1] = 0, all_ones_code
    for run_length in range(1, point_count):
        for start in range(point_count):
            pattern = sum(1 << (start + offset) % point_count for offset in range(run_length))
            rotated_code = 1 + (run_length - 1) * point_count + -start % point_count
            table[pattern] = rotated_code if separates_rotations else run_length
    return table


# No fastmath: in a flat region a neighbor ties with the center, and the order of operations decides the bit.
@compile_kernel(error_model="numpy")
def _compute_lbp(
    images: np.ndarray,
    out: np.ndarray,
    codes: np.ndarray,
    cell_height: int,
    cell_width: int,
    offsets: np.ndarray,
    code_table: np.ndarray,
) -> None:
    """Fill `out` with histograms. `offsets` (2, n_points) holds the y and x of each neighbor."""
    _, height, width = images.shape
    _, cell_rows, cell_columns, bin_count = out.shape
    # The image is copied to a flat, zero-padded buffer, in which each neighbor has a constant offset.
    padding = int(np.abs(offsets).max()) + 1
    stride = width + padding
    length, origin = height * stride, padding * stride + padding
    buffer = np.zeros(length + 2 * origin)
    fractions = np.empty((offsets.shape[1], 2, length))
    for point in range(offsets.shape[1]):
        for position in range(length):
            fractions[point, 0, position] = (position // stride + offsets[0, point]) % 1
            fractions[point, 1, position] = (position % stride + offsets[1, point]) % 1
    patterns, centers = np.empty(length, np.uint32), buffer[origin:]
    bin_offsets = (np.arange(cell_columns * cell_width) // cell_width * bin_count).astype(np.uint32)
    pixel_weight = np.float32(1 / (cell_height * cell_width))

    for index in range(len(images)):
        for y in range(height):
            target, source = centers[y * stride :], images[index, y]
            for x in range(width):
                target[x] = source[x]
        patterns[:] = 0
        for point in range(offsets.shape[1]):
            start = origin + int(np.floor(offsets[0, point])) * stride + int(np.floor(offsets[1, point]))
            upper, lower, bit = buffer[start:], buffer[start + stride :], np.uint32(1 << point)
            if offsets[0, point] % 1 == 0 and offsets[1, point] % 1 == 0:
                for position in range(length):
                    patterns[position] |= bit if upper[position] >= centers[position] else np.uint32(0)
                continue
            weight_y, weight_x = fractions[point, 0], fractions[point, 1]
            for position in range(length):
                top = (1 - weight_x[position]) * upper[position] + weight_x[position] * upper[position + 1]
                bottom = (1 - weight_x[position]) * lower[position] + weight_x[position] * lower[position + 1]
                neighbor = (1 - weight_y[position]) * top + weight_y[position] * bottom
                patterns[position] |= bit if neighbor >= centers[position] else np.uint32(0)

        cells = out[index].reshape(cell_rows, cell_columns * bin_count)
        cells[:] = 0
        for y in range(cell_rows * cell_height):
            histograms, row_patterns = cells[y // cell_height], patterns[y * stride :]
            # Consecutive iterations update different cells, so the CPU can pipeline them.
            for offset in range(cell_width):
                for column in range(cell_columns):
                    pixel = np.uint32(column * cell_width + offset)
                    histograms[bin_offsets[pixel] + code_table[row_patterns[pixel]]] += np.float32(1)
        values = cells.ravel()
        for value_index in range(len(values)):
            values[value_index] = np.sqrt(values[value_index] * pixel_weight)
    for y in range(codes.shape[0]):  # the last image's, unless `codes` is empty
        for x in range(width):
            codes[y, x] = code_table[patterns[y * stride + x]]

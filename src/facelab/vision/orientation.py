"""EXIF orientation: the mapping between an image's stored pixels and its upright view."""

from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image

type Edges = tuple[int, int, int, int]  # left, top, right, bottom


class Orientation(NamedTuple):
    """The operations that make stored pixels upright, in the order in which they are applied."""

    transpose: bool = False
    flip_horizontally: bool = False
    flip_vertically: bool = False

    @classmethod
    def from_tag(cls, tag: int) -> Orientation:
        """Decode an EXIF orientation from 1 to 8. Any other value means upright."""
        return cls(tag in (5, 6, 7, 8), tag in (2, 3, 6, 7), tag in (3, 4, 7, 8))

    @classmethod
    def from_image(cls, image: Image.Image) -> Orientation:
        """Read the orientation tag, also where other tags are invalid, on which `exif_transpose` raises."""
        tag = 1
        with suppress(Exception):  # Pillow raises many exception types for corrupt metadata
            value = image.getexif().get(ExifTags.Base.Orientation, 1)
            tag = value[0] if isinstance(value, bytes | tuple) else int(value)
        return cls.from_tag(tag)

    def make_upright(self, image: Image.Image | np.ndarray) -> np.ndarray:
        """Return the upright pixels of a stored `image` (H, W, 3)."""
        pixels = np.asarray(image)
        if self.transpose:
            pixels = cv2.transpose(pixels)
        if self.flip_horizontally:
            pixels = cv2.flip(pixels, 1)
        return cv2.flip(pixels, 0) if self.flip_vertically else pixels

    def get_stored_edges(self, upright_edges: Edges, stored_size: tuple[int, int]) -> Edges:
        """Clip a rectangle of the upright view, and map it to a stored image of (width, height) pixels."""
        width, height = stored_size[::-1] if self.transpose else stored_size
        left, top, right, bottom = np.clip(upright_edges, 0, [width, height] * 2).tolist()
        if self.flip_horizontally:
            left, right = width - right, width - left
        if self.flip_vertically:
            top, bottom = height - bottom, height - top
        return (top, left, bottom, right) if self.transpose else (left, top, right, bottom)

"""Image grids, and images annotated with their recognized faces."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from facelab.recognition.inference import UNKNOWN
from facelab.recognition.results import Match
from facelab.storage.atomic_write import write_atomically
from facelab.vision.decoding import read_image
from facelab.vision.pillow_state import MAX_PIXELS

_WHITE = 255
_JPEG_QUALITY = 92
_UNKNOWN_COLOR, _IDENTIFIED_COLOR = "#c62828", "#00796b"
_MIN_FONT_SIZE = 11  # pixels


def create_image_grid(
    rows: Sequence[Sequence[np.ndarray] | np.ndarray] | np.ndarray, gap: tuple[int, int] = (2, 2)
) -> np.ndarray:
    """Return one uint8 image that shows `rows` of images on white, in color if any row is.

    Args:
        rows: uint8 images of one size, each of shape (H, W) or (H, W, 3). Rows can differ in length.
        gap: The pixels below each image, and to its right.
    """
    height, width = rows[0][0].shape[:2]
    channel_shape = (3,) if any(row[0].ndim == 3 for row in rows) else ()
    cell_height, cell_width = height + gap[0], width + gap[1]
    shape = (len(rows) * cell_height, max(map(len, rows)) * cell_width, *channel_shape)
    grid = np.full(shape, _WHITE, np.uint8)
    for row_index, row in enumerate(rows):
        for column_index, image in enumerate(row):
            top, left = row_index * cell_height, column_index * cell_width
            grid[top : top + height, left : left + width] = np.atleast_3d(image) if channel_shape else image
    return grid


def save_image(path: Path, image: np.ndarray | Image.Image) -> None:
    """Write `image` atomically, in the format of the suffix of `path`."""
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image)
    with write_atomically(path) as temporary_path:
        image.save(temporary_path, quality=_JPEG_QUALITY)


def annotate_image(matches: Sequence[Match]) -> Image.Image:
    """Return the image that all `matches` are from, with a box and a name at each face."""
    assert matches[0].image
    image = Image.fromarray(read_image(matches[0].image, max_side=MAX_PIXELS).pixels)
    draw = ImageDraw.Draw(image)
    for match in matches:
        if not match.box:
            continue
        x, y, width, height = match.box
        color = _UNKNOWN_COLOR if match.name == UNKNOWN else _IDENTIFIED_COLOR
        font_size = max(_MIN_FONT_SIZE, width / 7)
        font, line_width = load_font(font_size), round(font_size / 6)
        draw.rectangle((x, y, x + width, y + height), outline=color, width=line_width)
        left = max(0, min(x, image.width - draw.textlength(match.name, font)))
        top = min(y + height, image.height - 1.3 * font_size)
        draw.text((left, top), match.name, "white", font, stroke_width=line_width, stroke_fill=color)
    return image


def load_font(size: float) -> ImageFont.FreeTypeFont:
    """Return DejaVu Sans at `size` pixels. Pillow's own font has few characters beyond ASCII."""
    from matplotlib import get_data_path

    return ImageFont.truetype(Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), size)

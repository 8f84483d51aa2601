"""The metadata of an image file: how its upright view relates to its stored pixels, and its tags."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from facelab.vision.decoding import convert_decoder_errors, open_frame
from facelab.vision.embedded_metadata import EmbeddedMetadata, read_embedded_metadata
from facelab.vision.formats import Frame
from facelab.vision.orientation import Orientation
from facelab.vision.pillow_state import configure_pillow

__all__ = ["EmbeddedMetadata", "ImageMetadata", "read_embedded_metadata", "read_metadata"]

_FORMATS_WITH_UPRIGHT_SIZE = ("HEIF", "JXL", "TIFF")  # their decoders apply the orientation


class ImageMetadata(NamedTuple):
    stored_size: tuple[int, int]  # width and height before the orientation is applied
    orientation: Orientation


def read_metadata(path: Path) -> ImageMetadata:
    """Return the geometry of the first frame of `path`, or raise `UnusableImageError`."""
    with configure_pillow(), open_frame(path) as frame, convert_decoder_errors():
        orientation = _get_orientation(frame)
        is_size_transposed = orientation.transpose and frame.format in _FORMATS_WITH_UPRIGHT_SIZE
        width, height = frame.size[::-1] if is_size_transposed else frame.size
        return ImageMetadata((width, height), orientation)


def _get_orientation(frame: Frame) -> Orientation:
    if frame.header is None:
        return Orientation.from_tag(frame.orientation_tag)
    return (
        _get_heif_orientation(frame.header)
        if frame.format == "HEIF"
        else Orientation.from_image(frame.header)
    )


def _get_heif_orientation(image: Any) -> Orientation:
    """Compose the file's `irot` and `imir` properties. HEIF decoders apply those, and not the EXIF tag."""
    stored = upright = np.arange(6, dtype=np.uint8).reshape(2, 3)
    for name, value, *_ in image._heif_file[image.tell()]._c_image.transformations:  # it has no public getter
        if name == "irot":
            upright = np.rot90(upright, value // 90)
        elif name == "imir":
            upright = np.flip(upright, axis=value)
    orientations = map(Orientation.from_tag, range(1, 9))
    return next(option for option in orientations if np.array_equal(option.make_upright(stored), upright))

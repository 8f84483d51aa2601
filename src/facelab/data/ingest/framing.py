"""Recognizing, by their sizes, images that are face crops already, and crops that are aligned already."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from facelab.vision.alignment import Crop
from facelab.vision.decoding import DecodedImage, read_image
from facelab.vision.detection import detect_faces
from facelab.vision.geometry import LANDMARK_TEMPLATE, Box, Size, get_window_transform, transform_points
from facelab.vision.refinement import Detection
from facelab.vision.unusable_images import UnusableImageError

MAX_CROPPED_SIDE = 128  # pixels; with crop=auto, images no larger than this are taken to be face crops
_SAMPLE_SIZE = 20  # images that decide for their set
_MAX_LOG_ASPECT_ERROR = 0.03
# The region of LANDMARK_TEMPLATE that an aligned image shows, by its size: ArcFace's frame, in which the
# field publishes its datasets, and the default crop, which `facelab sample` writes.
_ALIGNED_WINDOWS = {(112, 112): Box(0, 0, 112, 112), Crop().size: Crop().window}


def sample_image_sizes[Item](
    items: Sequence[Item], decode: Callable[..., DecodedImage] = read_image
) -> list[Size]:
    """Return the (height, width) of a few evenly spaced images. `items` are paths, or what `decode` takes."""
    sizes = []
    for item in items[:: 1 + len(items) // _SAMPLE_SIZE]:
        with suppress(UnusableImageError):  # the scanner reports it
            height, width = decode(item).pixels.shape[:2]
            sizes.append((height, width))
    return sizes


def are_mostly_cropped(sizes: Sequence[Size], crop_size: Size | None = None) -> bool:
    """Return whether most `sizes` are small or, given a `crop_size`, have its aspect ratio."""

    def is_cropped(height: int, width: int) -> bool:
        if crop_size is None or max(height, width) <= MAX_CROPPED_SIDE:
            return max(height, width) <= MAX_CROPPED_SIDE
        crop_height, crop_width = crop_size
        has_same_aspect = abs(np.log(height * crop_width / (width * crop_height))) < _MAX_LOG_ASPECT_ERROR
        is_large_square = crop_height == crop_width and height > crop_height  # as whole images often are
        return has_same_aspect and not is_large_square

    return 2 * sum(is_cropped(*size) for size in sizes) >= len(sizes)


def are_mostly_aligned(sizes: Sequence[Size]) -> bool:
    """Return whether most `sizes` are those of aligned faces, 112×112 or 64×48."""
    return 2 * sum(size in _ALIGNED_WINDOWS for size in sizes) > len(sizes)


def locate_aligned_face(image: DecodedImage) -> list[Detection]:
    """Return the face of an aligned image without the detector. An image of another size is scanned."""
    height, width = image.pixels.shape[:2]
    if (window := _ALIGNED_WINDOWS.get((height, width))) is None:
        return detect_faces(image)
    landmarks = transform_points(LANDMARK_TEMPLATE, get_window_transform(window, (height, width)))
    return [Detection(Box(0, 0, width, height), landmarks, 1.0)]

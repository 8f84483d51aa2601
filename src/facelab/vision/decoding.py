"""Decoding of image files to upright sRGB pixels, in bounded memory."""

import struct
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import islice
from math import ceil
from pathlib import Path

import numpy as np
from PIL import Image

from facelab.errors import require, require_choice
from facelab.parallel import ResourceBudget
from facelab.vision.color import convert_to_srgb
from facelab.vision.formats import Frame, iterate_frames
from facelab.vision.frame_paths import get_frame_path, split_frame_path
from facelab.vision.orientation import Edges, Orientation
from facelab.vision.pillow_state import MAX_PIXELS, configure_pillow
from facelab.vision.unusable_images import READ_ERROR, UnusableImageError

MAX_FRAMES = 1000
# A larger image is reduced to a longer side of WORKING_SIDE_LENGTH pixels while it is decoded, but by no
# more than MAX_REDUCTION, at which the smallest supported faces can still be detected.
WORKING_SIDE_LENGTH = 2048
MAX_REDUCTION = 2.5

_DRAFT_TOLERANCE = 1.2  # lets a phone's JPEG of 4,032 pixels be decoded at half size
_PIXELS_PER_BAND = 2**23
_DECODER_ERRORS = (
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    struct.error,
)
_reserve_memory = ResourceBudget(1_200_000_000)  # bytes, for all threads that decode


@dataclass(frozen=True)
class DecodedImage:
    """An image at the working resolution.

    Attributes:
        pixels: Upright sRGB, uint8 (H, W, 3).
        reduction: The file's side length divided by that of `pixels`.
        read_region: Returns a rectangle of the upright image at the file's resolution. It is None unless
            the image was reduced, and is valid only while the file is open.
    """

    pixels: np.ndarray
    reduction: float = 1.0
    read_region: Callable[[Edges], np.ndarray] | None = None


@contextmanager
def open_image(path: Path, max_side: int | None = None) -> Iterator[DecodedImage]:
    """Decode one frame at the working resolution or, with `max_side`, at no more than that many pixels.

    `path` is a file, for its first frame, or a frame path (see `get_frame_path`).
    """
    with configure_pillow(), open_frame(path) as frame, _decode_frame(frame, path, max_side) as image:
        yield image


def map_frames[Result](
    function: Callable[[DecodedImage], Result], path: Path
) -> list[Result | UnusableImageError]:
    """Return the result of `function` for each frame of `path`, decoding one frame at a time.

    The first frame that cannot be used has an `UnusableImageError` as its result, and is the last. A frame
    path gives one result.
    """
    results: list[Result | UnusableImageError] = []
    try:
        if split_frame_path(path)[1] is not None:
            with open_image(path) as image:
                return [function(image)]
        with configure_pillow(), closing(_iterate_checked_frames(path)) as frames:
            for index, frame in enumerate(frames):
                if index == MAX_FRAMES:
                    raise UnusableImageError(f"frames past the limit of {MAX_FRAMES:,}")
                with _decode_frame(frame, get_frame_path(path, index), None) as image:
                    results.append(function(image))
    except UnusableImageError as error:
        results.append(UnusableImageError(str(error)))  # its traceback would keep the pixels in memory
    return results


def read_image(path: Path, max_side: int | None = None) -> DecodedImage:
    """Decode one frame as `open_image` does, and close the file. The result has no `read_region`."""
    with open_image(path, max_side) as image:
        return DecodedImage(image.pixels, image.reduction)


def convert_to_image(pixels: np.ndarray | Image.Image, channels: str = "rgb") -> DecodedImage:
    """Convert a Pillow image or an array to upright sRGB, at its own resolution.

    Args:
        pixels: An array is uint8, of shape (H, W) or (H, W, C) with 1, 3 or 4 channels.
        channels: The channel order of an array, "rgb" or "bgr".
    """
    require_choice("channels", channels, ("rgb", "bgr"))
    image = _convert_array(pixels, channels) if isinstance(pixels, np.ndarray) else pixels
    with configure_pillow():
        with convert_decoder_errors():
            image.load()  # Pillow applies a TIFF's orientation here, and removes the tag
        return DecodedImage(Orientation.from_image(image).make_upright(convert_to_srgb(image, image)))


def _convert_array(pixels: np.ndarray, channels: str) -> Image.Image:
    require(
        pixels.dtype == np.uint8 and pixels.ndim >= 2 and pixels.size,
        f"expected an image as uint8 gray or RGB pixels, not {pixels.dtype} of shape {pixels.shape}",
    )
    if channels == "bgr" and pixels.shape[2:] in ((3,), (4,)):
        pixels = pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


@contextmanager
def convert_decoder_errors() -> Iterator[None]:
    """Raise an `UnusableImageError` that names the cause, whichever exception a decoder raises."""
    try:
        yield
    except UnusableImageError:
        raise
    except Image.DecompressionBombError as error:
        raise UnusableImageError(f"larger than the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except _DECODER_ERRORS as error:
        if cause := getattr(error, "strerror", None):
            raise UnusableImageError(f"{READ_ERROR} ({cause})") from error
        raise UnusableImageError(f"unreadable ({' '.join(str(error).split())})") from error


def _iterate_checked_frames(file: Path) -> Generator[Frame]:
    with convert_decoder_errors():
        yield from iterate_frames(file)


@contextmanager
def open_frame(path: Path) -> Iterator[Frame]:
    """Open the frame that `path` names, without decoding it."""
    file, index = split_frame_path(path)
    with closing(_iterate_checked_frames(file)) as frames:
        if (frame := next(islice(frames, index or 0, None), None)) is None:
            raise UnusableImageError(f"the file has no frame {index}")
        yield frame


@contextmanager
def _decode_frame(frame: Frame, path: Path, max_side: int | None) -> Iterator[DecodedImage]:
    """Decode `frame` within the memory budget. `read_region` reopens `path` if it needs the full size."""
    with ExitStack() as stack:
        with convert_decoder_errors():
            if frame.pixel_count > MAX_PIXELS:
                raise Image.DecompressionBombError
            stack.enter_context(_reserve_memory(frame.peak_bytes))
            side_length = max(frame.size)
            tolerance = 1.0 if max_side else _DRAFT_TOLERANCE
            max_side = max_side or max(WORKING_SIDE_LENGTH, ceil(side_length / MAX_REDUCTION))
            draft = frame.decode(tolerance * side_length / max_side if side_length > max_side else 1)
            side_length = max(side_length, *draft.size)  # LibRaw stretches pixels that are not square
            orientation = Orientation.from_image(draft)
            pixels = orientation.make_upright(_reduce_image(draft, max_side))

        @cache
        def decode_full_size() -> Image.Image:
            if max(draft.size) >= side_length:
                return draft
            full_frame = stack.enter_context(open_frame(path))
            with convert_decoder_errors():
                return full_frame.decode(1)

        def read_region(edges: Edges) -> np.ndarray:
            full_image = decode_full_size()
            region = full_image.crop(orientation.get_stored_edges(edges, full_image.size))
            return orientation.make_upright(convert_to_srgb(region, draft))

        reduction = side_length / max(pixels.shape[:2])
        yield DecodedImage(pixels, reduction, read_region if reduction > 1 else None)


def _reduce_image(image: Image.Image, max_side: int) -> np.ndarray:
    """Return sRGB pixels with a longer side of at most `max_side`.

    The image is converted in horizontal bands, so that no second copy of it is held at full size.
    """
    scale = min(1, max_side / max(image.size))
    if scale == 1:
        return np.asarray(convert_to_srgb(image, image))
    width, height = (max(1, round(side_length * scale)) for side_length in image.size)
    pixels = np.empty((height, width, 3), np.uint8)
    row_step = image.height / height  # source rows for each output row
    band_height = max(1, int(_PIXELS_PER_BAND / image.width / row_step))
    for start in range(0, height, band_height):
        end = min(start + band_height, height)
        top, bottom = int(start * row_step), min(ceil(end * row_step), image.height)
        band = convert_to_srgb(image.crop((0, top, image.width, bottom)), image)
        window = (0, start * row_step - top, image.width, min(end * row_step, bottom) - top)
        pixels[start:end] = np.asarray(band.resize((width, end - start), box=window, reducing_gap=2))
    return pixels

"""InsightFace's verification sets, such as cfp_fp.bin: a pickle of 2N encoded images and N labels.

Nothing that the pickle names is imported or called. Its opcodes are checked first, and the few functions
that such a file refers to are replaced by inert ones.
"""

import io
import mmap
import pickle
import pickletools
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, UnidentifiedImageError

from facelab.data.sources.pair_lists import DEFAULT_FOLD_COUNT, PairList
from facelab.errors import FacelabError, format_error, require
from facelab.vision.decoding import DecodedImage, convert_decoder_errors, convert_to_image
from facelab.vision.pillow_state import configure_pillow
from facelab.vision.unusable_images import UnusableImageError

MAX_FILE_BYTES = 2 * 10**9
MAX_PAIRS = 50_000
_MAX_OPCODES = 50 * MAX_PAIRS  # an image that is stored as an array takes about 20
_MAX_IMAGE_SIDE = 1024  # pixels
_MAX_REASON_LENGTH = 160
_IMAGE_FORMATS = ("JPEG", "PNG", "BMP")
_MEMO_OPCODES = {"PUT", "BINPUT", "LONG_BINPUT"}
_ALLOWED_OPCODES = _MEMO_OPCODES | {
    *("PROTO", "FRAME", "STOP", "MARK", "MEMOIZE", "GET", "BINGET", "LONG_BINGET"),
    *("NONE", "NEWTRUE", "NEWFALSE", "INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1"),
    *("STRING", "BINSTRING", "SHORT_BINSTRING", "UNICODE", "BINUNICODE", "SHORT_BINUNICODE"),
    *("BINBYTES", "SHORT_BINBYTES", "BYTEARRAY8"),
    *("EMPTY_LIST", "LIST", "APPEND", "APPENDS", "EMPTY_TUPLE", "TUPLE", "TUPLE1", "TUPLE2", "TUPLE3"),
    *("GLOBAL", "STACK_GLOBAL", "REDUCE", "BUILD"),
}


def read_bin_file(path: Path) -> tuple[PairList, list[bytes]]:
    """Return the pairs, in InsightFace's ten consecutive folds, and the encoded image for each image name.

    An image's name is the index at which its bytes first occur in the file.
    """
    byte_count = path.stat().st_size
    require(byte_count <= MAX_FILE_BYTES, f"{path} has {byte_count:,} bytes: the limit is {MAX_FILE_BYTES:,}")
    try:
        images, is_genuine = _parse_content(_load_pickle(path))
    except (pickle.UnpicklingError, ValueError, TypeError, LookupError, AttributeError, EOFError) as error:
        reason = format_error(error)[:_MAX_REASON_LENGTH]
        raise FacelabError(f"{path} is not a verification set in InsightFace's format ({reason})") from error
    names_by_image: dict[bytes, str] = {}
    names = [names_by_image.setdefault(image, f"{index:06}") for index, image in enumerate(images)]
    blocks = np.array_split(is_genuine, min(DEFAULT_FOLD_COUNT, max(1, len(is_genuine))))
    folds = np.repeat(np.arange(len(blocks)), list(map(len, blocks)))
    pairs = list(zip(names[::2], names[1::2], strict=True))
    return PairList.from_names(path, pairs, is_genuine, folds), list(names_by_image)


def decode_image_bytes(content: bytes) -> DecodedImage:
    """Decode one image of a .bin file. Raises `UnusableImageError`."""
    with configure_pillow(), convert_decoder_errors():
        try:
            image = Image.open(io.BytesIO(content), formats=_IMAGE_FORMATS)
        except UnidentifiedImageError:
            raise UnusableImageError("not a JPEG, PNG or BMP image") from None
        if max(image.size) > _MAX_IMAGE_SIDE:
            raise UnusableImageError(f"larger than the limit of {_MAX_IMAGE_SIDE:,} pixels a side")
    return convert_to_image(image)


class _Record:
    """Stands in for a NumPy array, scalar or dtype, and holds only its bytes."""

    def __init__(self, arguments: tuple[Any, ...]) -> None:
        self.buffer = next((value for value in arguments if isinstance(value, bytes | bytearray)), None)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.buffer = state[-1]


class _InertUnpickler(pickle.Unpickler):
    def __init__(self, file: Any) -> None:
        super().__init__(file, encoding="bytes")  # Python 2's strings are the images
        self._encode_text = cache(lambda text: text.encode("latin-1"))  # so that repeats take no memory

    def find_class(self, module: str, name: str) -> Any:
        is_numpy = module.partition(".")[0] == "numpy"
        if is_numpy and name in ("ndarray", "dtype", "scalar", "_reconstruct", "_frombuffer"):
            return lambda *arguments: _Record(arguments[:2])
        if (module, name) == ("_codecs", "encode"):  # how protocol 2 stores bytes
            return lambda text, _: self._encode_text(text if isinstance(text, str) else None)
        raise FacelabError(f"it refers to {f'{module}.{name}'!r}, which is not run")


def _load_pickle(path: Path) -> Any:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        # This also shows that every length is within the file, before the unpickler allocates by it.
        for count, (opcode, argument, _) in enumerate(pickletools.genops(content)):  # type: ignore[arg-type]
            require(count < _MAX_OPCODES, f"it has more than the limit of {MAX_PAIRS:,} pairs")
            require(opcode.name in _ALLOWED_OPCODES, f"it has the pickle opcode {opcode.name}")
            limit = (
                len(content) if opcode.name == "FRAME" else count if opcode.name in _MEMO_OPCODES else None
            )
            require(limit is None or argument <= limit, f"its {opcode.name} is out of range")  # type: ignore[operator]
        return _InertUnpickler(file).load()


def _parse_content(content: Any) -> tuple[list[bytes], np.ndarray]:
    require(isinstance(content, list | tuple) and len(content) == 2, "expected two lists")
    images, labels = content
    require(isinstance(images, list | tuple), "its images are not a list")
    if isinstance(labels, _Record):  # an array of booleans
        labels = _get_buffer(labels)
    require(len(labels) <= MAX_PAIRS, f"it has more than the limit of {MAX_PAIRS:,} pairs")
    require(len(images) == 2 * len(labels), f"it has {len(images):,} images for {len(labels):,} labels")
    values = [ord(_get_buffer(label)) if isinstance(label, _Record) else label for label in labels]
    require(all(isinstance(value, int) and value in (0, 1) for value in values), "its labels are not boolean")
    # A pickle can refer to one buffer any number of times, so each is copied only once.
    buffers = list(map(_get_buffer, images))
    copies = {key: bytes(buffer) for key, buffer in {id(buffer): buffer for buffer in buffers}.items()}
    return [copies[id(buffer)] for buffer in buffers], np.array(values, bool)


def _get_buffer(value: Any) -> bytes | bytearray:
    """Return the bytes of a string, or of the array or scalar that a record stands in for."""
    buffer = value.buffer if isinstance(value, _Record) else value
    if not isinstance(buffer, bytes | bytearray):
        raise FacelabError("it has an item that is neither bytes nor an array")
    return buffer

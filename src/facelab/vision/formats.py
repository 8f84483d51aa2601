"""Recognizing an image file's format from its content, and decoding its frames to Pillow images."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from facelab.vision.unusable_images import HEIC_DECODER_MISSING, SIDECAR_OR_VIDEO, UnusableImageError

_PILLOW_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP", "PPM", "AVIF")
_BYTES_PER_PIXEL = {"WEBP": 16, "HEIF": 12, "AVIF": 12, "RAW": 20, "JXL": 32}
_DEFAULT_BYTES_PER_PIXEL = 8

_HEADER_LENGTH = 64
JPEG_XL_CONTAINER_SIGNATURE = b"\0\0\0\x0cJXL "
TIFF_SIGNATURES = (b"II*\0", b"MM\0*")
TIFF_VARIANT_SIGNATURES = (b"IIRO", b"IIRS", b"MMOR", b"IIU\0")  # Olympus's ORF and Panasonic's RW2
RAF_SIGNATURE = b"FUJIFILMCCD-RAW"
CR3_BRAND = b"crx "
_JPEG_XL_SIGNATURES = (b"\xff\x0a", JPEG_XL_CONTAINER_SIGNATURE)
_RAW_SIGNATURES = (RAF_SIGNATURE, *TIFF_VARIANT_SIGNATURES, b"\0MRM", b"FOVb")
_AVIF_BRANDS = {b"avif", b"avis"}
_HEIF_BRANDS = {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"hevm", b"hevs", b"mif1", b"msf1"}
_RAW_SUFFIXES = {
    *(".3fr", ".arw", ".cr2", ".crw", ".dcr", ".dng", ".erf", ".fff", ".iiq", ".kdc", ".mef", ".mos"),
    *(".nef", ".nrw", ".pef", ".raw", ".rwl", ".sr2", ".srf", ".srw"),
}
_SIDECAR_AND_VIDEO_SUFFIXES = {
    *(".aae", ".acr", ".arp", ".cos", ".dop", ".json", ".on1", ".pp3", ".xml", ".xmp"),
    *(".3g2", ".3gp", ".avi", ".flv", ".lrv", ".m2ts", ".m4v", ".mkv", ".mod", ".mov", ".mp", ".mp4"),
    *(".mpeg", ".mpg", ".mts", ".ogv", ".vob", ".webm", ".wmv"),
}

_END_OF_JPEG = b"\xff\xd9"
_THUMBNAIL_OR_MASK = 0b101  # bits of TIFF's NewSubfileType
_MIN_PREVIEW_SCALE = 0.9  # of the sensor's longer side; cameras crop a margin
_LIBRAW_FLIP_TO_ORIENTATION = (1, 2, 4, 3, 5, 8, 6, 7)


class Frame(NamedTuple):
    """An image, a page or an animation frame whose pixels are not decoded yet."""

    size: tuple[int, int]  # width, height
    format: str
    # Takes the factor by which the result may be smaller than `size`. It can be called once.
    decode: Callable[[float], Image.Image]
    header: Image.Image | None = None  # the undecoded image, if Pillow decodes it
    orientation_tag: int = 1  # without a `header`: the EXIF orientation that `decode` applies

    @property
    def pixel_count(self) -> int:
        return self.size[0] * self.size[1]

    @property
    def peak_bytes(self) -> int:
        """An upper estimate of the memory that decoding takes."""
        return self.pixel_count * _BYTES_PER_PIXEL.get(self.format, _DEFAULT_BYTES_PER_PIXEL)


def iterate_frames(path: Path) -> Iterator[Frame]:
    """Yield the frames of the file at `path`, at least one. Each is valid until the next is requested."""
    with path.open("rb") as file:
        header = file.read(_HEADER_LENGTH)
    brands, suffix = _get_brands(header), path.suffix.lower()
    has_raw_suffix = suffix in _RAW_SUFFIXES
    is_tiff_based_raw = has_raw_suffix and header.startswith(TIFF_SIGNATURES)
    if is_tiff_based_raw or header.startswith(_RAW_SIGNATURES) or CR3_BRAND in brands:
        yield from _iterate_raw_frames(path)
    elif header.startswith(_JPEG_XL_SIGNATURES):
        yield from _iterate_jpeg_xl_frames(path)
    elif brands & _HEIF_BRANDS and not brands & _AVIF_BRANDS:
        yield from _iterate_pillow_frames(_open_heif(path), path)
    elif (image := open_with_pillow(path)) is not None:
        yield from _iterate_pillow_frames(image, path)
    elif has_raw_suffix:
        yield from _iterate_raw_frames(path)
    else:
        raise UnusableImageError(
            SIDECAR_OR_VIDEO if suffix in _SIDECAR_AND_VIDEO_SUFFIXES else "not an image"
        )


def _get_brands(header: bytes) -> set[bytes]:
    """Return the major and compatible brands of an ISO base media file, and none for any other file."""
    box = header[: int.from_bytes(header[:4])] if header[4:8] == b"ftyp" else b""
    return {box[offset : offset + 4] for offset in range(8, len(box), 4)}


def open_with_pillow(path: Path) -> Image.Image | None:
    """Open `path` without decoding it, or return None if it has none of the supported Pillow formats."""
    try:
        return Image.open(path, formats=_PILLOW_FORMATS)
    except UnidentifiedImageError:
        return None


def _open_heif(path: Path) -> Image.Image:
    """Open the file without registering the plugin, which would change the host's `Image.open`."""
    try:
        from pillow_heif import HeifImageFile
    except ImportError as error:
        raise UnusableImageError(HEIC_DECODER_MISSING) from error
    return HeifImageFile(path)


def _iterate_pillow_frames(image: Image.Image, path: Path) -> Iterator[Frame]:
    """Yield the primary frame first, and no thumbnails or masks unless the file has nothing else."""
    with image:
        tags = getattr(image, "tag_v2", {})
        if ExifTags.Base.DNGVersion in tags or (_is_auxiliary(image) and ExifTags.Base.SubIFDs in tags):
            yield from _iterate_raw_frames(path)  # Pillow sees only its thumbnail
            return
        primary_index, has_yielded = image.tell(), False
        for _ in _seek_frames(image):
            if not _is_auxiliary(image):
                has_yielded = True
                yield _create_pillow_frame(image, path.read_bytes)
        if not has_yielded:
            image.seek(primary_index)
            yield _create_pillow_frame(image, path.read_bytes)


def _seek_frames(image: Image.Image) -> Iterator[int]:
    """Seek to each frame in turn. The frames are counted late, so a corrupt tail does not hide the first."""
    yield (primary_index := image.tell())
    if image.format != "MPO":  # its other frames are previews, gain maps or a second view of the scene
        for index in range(getattr(image, "n_frames", 1)):
            if index != primary_index:
                image.seek(index)
                yield index


def _is_auxiliary(image: Image.Image) -> bool:
    return bool(getattr(image, "tag_v2", {}).get(ExifTags.Base.NewSubfileType, 0) & _THUMBNAIL_OR_MASK)


def _create_pillow_frame(image: Image.Image, read_bytes: Callable[[], bytes]) -> Frame:
    return Frame(image.size, image.format or "", partial(_decode_with_pillow, image, read_bytes), image)


def _decode_with_pillow(image: Image.Image, read_bytes: Callable[[], bytes], reduction: float) -> Image.Image:
    """Load `image`. A JPEG decodes faster at 1/2, 1/4 or 1/8 of its size, and may lack its last bytes."""
    size = (max(1, int(image.width / reduction)), max(1, int(image.height / reduction)))
    image.draft(None, size)
    try:
        image.load()
        return image
    except OSError:
        if image.format not in ("JPEG", "MPO"):
            raise
        image.close()
        repaired = Image.open(io.BytesIO(read_bytes() + _END_OF_JPEG))
        repaired.draft(None, size)
        row = repaired.height - min(max(17, repaired.height // 20), repaired.height)
        # The decoder fills the missing blocks with one color. Only the rows below `row` may be missing.
        if len(repaired.crop((0, row, repaired.width, row + 1)).getcolors(repaired.width) or []) == 1:
            raise
        return repaired


def _iterate_raw_frames(path: Path) -> Iterator[Frame]:
    """Yield the camera's JPEG preview if it has full size, and else the demosaiced sensor data."""
    import rawpy

    def demosaic_sensor_data(_reduction: float) -> Image.Image:
        try:
            return Image.fromarray(raw.postprocess(use_camera_wb=True))
        except rawpy.LibRawError as error:
            raise _create_raw_error(error) from error

    try:
        with path.open("rb") as file, rawpy.RawPy() as raw:
            raw.open_buffer(file)
            sizes, preview = raw.sizes, _open_raw_preview(raw)
            orientation_tag = _LIBRAW_FLIP_TO_ORIENTATION[sizes.flip]
            if preview and max(preview.size) >= _MIN_PREVIEW_SCALE * max(sizes.width, sizes.height):
                preview.getexif()[ExifTags.Base.Orientation] = orientation_tag
                yield _create_pillow_frame(preview, bytes)
            else:
                yield Frame((sizes.width, sizes.height), "RAW", demosaic_sensor_data, None, orientation_tag)
    except rawpy.LibRawError as error:
        raise _create_raw_error(error) from error


def _open_raw_preview(raw: Any) -> Image.Image | None:
    import rawpy

    try:
        thumbnail = raw.extract_thumb()
        is_jpeg = thumbnail.format == rawpy.ThumbFormat.JPEG
        return Image.open(io.BytesIO(thumbnail.data), formats=["JPEG"]) if is_jpeg else None
    except rawpy.LibRawNonFatalError, UnidentifiedImageError:
        return None


def _create_raw_error(error: Exception) -> UnusableImageError:
    return UnusableImageError(f"a RAW file that LibRaw cannot decode ({type(error).__name__})")


def _iterate_jpeg_xl_frames(path: Path) -> Iterator[Frame]:
    from imagecodecs import jpegxl_decode, jpegxl_info

    content = path.read_bytes()
    info = jpegxl_info(content, planar=False)
    height, width = info["shape"][info["frames"] > 1 :][:2]

    def decode_frame(index: int, _reduction: float) -> Image.Image:
        values = jpegxl_decode(content, index, planar=False)  # libjxl applies the orientation
        if values.dtype != np.uint8:
            white = 1 if values.dtype.kind == "f" else 2 ** info["bitspersample"] - 1
            values = (values * np.float32(255 / white)).round().clip(0, 255).astype(np.uint8)
        image = Image.fromarray(values)
        image.info["icc_profile"] = info["iccprofile"]
        return image

    orientation_tag = jpegxl_info(content, keeporientation=True)["orientation"]
    for index in range(info["frames"]):
        yield Frame((width, height), "JXL", partial(decode_frame, index), None, orientation_tag)

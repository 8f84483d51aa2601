"""Locating the XMP, EXIF and IPTC blocks of an image file, also in containers that Pillow cannot open."""

import io
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from PIL import ExifTags, Image, PngImagePlugin, TiffImagePlugin, TiffTags

from facelab.vision import formats
from facelab.vision.decoding import convert_decoder_errors, open_frame
from facelab.vision.pillow_state import configure_pillow
from facelab.vision.unusable_images import UnusableImageError

_HEADER_LENGTH = 92
_RAF_PREVIEW_FIELDS_OFFSET = 84
_GIF_SIGNATURE = b"GIF8"
_GIF_XMP_EXTENSION = b"\x21\xff\x0bXMP DataXMP"
_GIF_XMP_TRAILER = b"\x01\xff\xfe"
_TIFF_SIGNATURES = (*formats.TIFF_SIGNATURES, *formats.TIFF_VARIANT_SIGNATURES)
_CANON_UUID = bytes.fromhex("85c0b687820f11e08111f4ce462b6a48")
_XMP_UUID = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_IPTC_RESOURCE_ID = 0x0404  # among Photoshop's image resources
_MAX_DECOMPRESSED_BYTES = 2**25


class EmbeddedMetadata(NamedTuple):
    xmp_packet: bytes = b""
    exif_tags: Mapping[int, Any] = {}  # of IFD0 and the Exif IFD, with Pillow's value types
    is_exif_little_endian: bool = False
    iptc_block: bytes = b""  # IIM datasets


def read_embedded_metadata(path: Path) -> EmbeddedMetadata:
    """Return the metadata in `path`, or raise `UnusableImageError`. Corrupt EXIF tags are omitted."""
    with configure_pillow(), convert_decoder_errors(), path.open("rb") as file:
        header = file.read(_HEADER_LENGTH)
        if header.startswith(_TIFF_SIGNATURES):
            return _read_tiff(file)
        if header.startswith(formats.JPEG_XL_CONTAINER_SIGNATURE):  # a bare codestream has no metadata
            return _read_jpeg_xl(file)
        if header.startswith(b"ftyp" + formats.CR3_BRAND, 4):
            return _read_cr3(file)
        if header.startswith(formats.RAF_SIGNATURE):  # its metadata is in its JPEG preview
            offset, length = struct.unpack_from(">II", header, _RAF_PREVIEW_FIELDS_OFFSET)
            file.seek(offset)
            return _read_pillow_image(Image.open(io.BytesIO(file.read(length)), formats=["JPEG"]))
        if header.startswith(_GIF_SIGNATURE):
            extension = path.read_bytes().partition(_GIF_XMP_EXTENSION)[2]
            return EmbeddedMetadata(extension.partition(_GIF_XMP_TRAILER)[0])
        with open_frame(path) as frame:
            return _read_pillow_image(frame.header) if frame.header else EmbeddedMetadata()


def _read_pillow_image(image: Image.Image) -> EmbeddedMetadata:
    if isinstance(image, PngImagePlugin.PngImageFile):
        image.load()  # metadata chunks may follow the pixels
    exif_tags: dict[int, Any] = {}
    is_little_endian = False
    with suppress(Exception):  # Pillow raises many exception types for corrupt EXIF
        exif = image.getexif()
        is_little_endian = exif.endian == "<"
        exif_tags.update(exif)
        exif_tags.update(exif.get_ifd(ExifTags.IFD.Exif))
    iptc_block = image.info.get("photoshop", {}).get(_IPTC_RESOURCE_ID) or _decode_png_profile(image, "iptc")
    packet = _convert_to_bytes(image.info.get("xmp")) or _decode_png_profile(image, "xmp")
    return EmbeddedMetadata(packet, exif_tags, is_little_endian, _unwrap_iptc_block(iptc_block))


def _decode_png_profile(image: Image.Image, name: str) -> bytes:
    """Return a block in ImageMagick's text chunk: a name, a length, and the content in hexadecimal."""
    return bytes.fromhex("".join(image.info.get(f"Raw profile type {name}", "").split("\n")[3:]))


def _unwrap_iptc_block(block: bytes) -> bytes:
    """Return the IPTC resource if `block` is a list of Photoshop's image resources, and else `block`."""
    if not block.startswith(b"8BIM"):
        return block
    _, _, resource = block.partition(b"8BIM" + _IPTC_RESOURCE_ID.to_bytes(2))
    if not resource:
        return b""
    start = (resource[0] + 2) // 2 * 2 + 4  # after a Pascal string of even size, and the length
    return resource[start : start + int.from_bytes(resource[start - 4 : start])]


def _convert_to_bytes(value: Any) -> bytes:
    """Return a block as bytes. Pillow's type for it depends on the file."""
    if isinstance(value, tuple) and len(value) == 1:
        value = value[0]
    return value.encode() if isinstance(value, str) else bytes(value or b"")


def _read_tiff(file: BinaryIO) -> EmbeddedMetadata:
    """Read IFD0 and the Exif IFD, whether or not Pillow supports the pixel format."""
    file.seek(0)
    header = file.read(8)
    if not header.startswith(_TIFF_SIGNATURES):
        return EmbeddedMetadata()
    is_little_endian = header.startswith(b"II")
    header = (b"II*\0" if is_little_endian else b"MM\0*") + header[4:]

    def load_directory(offset: int, group: int | None = None) -> TiffImagePlugin.ImageFileDirectory_v2:
        directory = TiffImagePlugin.ImageFileDirectory_v2(header, group=group)
        file.seek(offset)
        directory.load(file)
        return directory

    root = load_directory(int.from_bytes(header[4:], "little" if is_little_endian else "big"))
    block_tags = (TiffImagePlugin.XMP, TiffImagePlugin.IPTC_NAA_CHUNK, TiffImagePlugin.PHOTOSHOP_CHUNK)
    root.tagtype.update(dict.fromkeys(block_tags, TiffTags.UNDEFINED))  # writers also use LONG and ASCII
    packet, iptc_block, resources = (_convert_to_bytes(root.get(tag)) for tag in block_tags)
    exif_tags: dict[int, Any] = {}
    with suppress(Exception):  # the Exif IFD is absent, or a tag is corrupt
        exif_tags.update(root)
        exif_tags.update(load_directory(root[ExifTags.IFD.Exif], ExifTags.IFD.Exif))
    return EmbeddedMetadata(packet, exif_tags, is_little_endian, _unwrap_iptc_block(iptc_block or resources))


def _read_jpeg_xl(file: BinaryIO) -> EmbeddedMetadata:
    boxes: dict[bytes, bytes] = {}
    for box_type, length in _iterate_boxes(file):
        is_compressed = box_type == b"brob"
        content_type = file.read(4) if is_compressed else box_type
        if content_type in (b"xml ", b"Exif") and content_type not in boxes:
            content = file.read(max(0, length - 4 * is_compressed))
            boxes[content_type] = _decompress_box(content_type, content) if is_compressed else content
    exif_box = boxes.get(b"Exif", b"")
    tiff_offset = 4 + int.from_bytes(exif_box[:4])
    return _read_tiff(io.BytesIO(exif_box[tiff_offset:]))._replace(xmp_packet=boxes.get(b"xml ", b""))


def _decompress_box(box_type: bytes, content: bytes) -> bytes:
    try:
        from imagecodecs import brotli_decode

        return bytes(brotli_decode(content, out=_MAX_DECOMPRESSED_BYTES))
    except (ImportError, RuntimeError) as error:
        box_name = "Exif" if box_type == b"Exif" else "XMP"
        raise UnusableImageError(f"cannot decompress the {box_name} box: {error}") from error


def _read_cr3(file: BinaryIO) -> EmbeddedMetadata:
    """Canon stores IFD0 and the Exif IFD as two TIFF structures, in the boxes CMT1 and CMT2."""
    canon_boxes = _read_box(io.BytesIO(_read_box(file, b"moov")), _CANON_UUID)
    root, exif = (
        _read_tiff(io.BytesIO(_read_box(io.BytesIO(canon_boxes), box_type)))
        for box_type in (b"CMT1", b"CMT2")
    )
    return root._replace(
        xmp_packet=_read_box(file, _XMP_UUID), exif_tags={**root.exif_tags, **exif.exif_tags}
    )


def _read_box(file: BinaryIO, box_type: bytes) -> bytes:
    """Return the content of the first top-level box of `box_type`, or b"" if there is none."""
    return next((file.read(length) for name, length in _iterate_boxes(file) if name == box_type), b"")


def _iterate_boxes(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Yield the type or UUID and the content length of each ISOBMFF box, with `file` at its content."""
    file_size, offset = file.seek(0, io.SEEK_END), 0
    while offset + 8 <= file_size:
        file.seek(offset)
        size, box_type = struct.unpack(">I4s", file.read(8))
        if size == 1:
            size = int.from_bytes(file.read(8))
        elif size == 0:
            size = file_size - offset
        if box_type == b"uuid":
            box_type = file.read(16)
        if offset + size < file.tell():
            raise UnusableImageError(f"the box at offset {offset} has the invalid size {size}")
        offset = min(offset + size, file_size)
        yield box_type, offset - file.tell()

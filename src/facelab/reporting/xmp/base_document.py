"""The XMP to which an image's face regions are added: its sidecar, or all that a new one would hide."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from xml.dom.minidom import Document

from PIL import ExifTags

from facelab.data.ingest.discovery import normalize_name
from facelab.errors import FacelabError, require
from facelab.reporting.xmp.document import (
    Name,
    merge_missing_properties,
    parse_packet,
    read_property,
    remove_property,
)
from facelab.reporting.xmp.legacy_tags import merge_legacy_tags
from facelab.reporting.xmp.regions import create_empty_document, has_regions, merge_regions
from facelab.vision.metadata import EmbeddedMetadata, read_embedded_metadata
from facelab.vision.orientation import Orientation

SIDECAR_SUFFIX = ".xmp"
_EXIF = "http://ns.adobe.com/exif/1.0/"
_ORIENTATION = Name("http://ns.adobe.com/tiff/1.0/", "Orientation")
_DATES = (
    Name(_EXIF, "DateTimeOriginal"),
    Name(_EXIF, "GPSTimeStamp"),
    Name("http://ns.adobe.com/xap/1.0/", "CreateDate"),
)
_EMPTY_PACKET = re.compile(rb"(?:\s|</?x:x[am]pmeta[^>]*>|<\?[^>]*>)*+")
_PACKET_TRAILER = re.compile(rb"<\?xpacket\s+end=[^>]*>")


def read_base_document(image_path: Path, sidecar_path: Path, orientation: Orientation) -> Document:
    """Return the content of `sidecar_path` or, if it does not exist, the content that it must start with.

    Applications prefer IMAGE.EXT.xmp to IMAGE.xmp, either to the embedded packet, and XMP to IPTC and EXIF
    tags. So a new sidecar takes each property from the first of those that has it.
    """
    if not os.path.lexists(sidecar_path):
        return _create_initial_document(image_path, orientation)
    document = _read_sidecar(sidecar_path, "it")
    if not has_regions(document):
        embedded_document = None
        with suppress(FacelabError):  # the existing sidecar already hides an unreadable packet
            embedded_document = _parse_embedded_packet(read_embedded_metadata(image_path), orientation)
        if embedded_document:
            merge_regions(embedded_document, document)
    return document


def _create_initial_document(image_path: Path, orientation: Orientation) -> Document:
    try:
        metadata = read_embedded_metadata(image_path)
    except FacelabError as error:
        raise FacelabError(f"the image's metadata: {error}") from error
    document = _parse_embedded_packet(metadata, orientation)
    if os.path.lexists(stem_path := image_path.with_suffix(SIDECAR_SUFFIX)):
        embedded_document, document = document, _read_sidecar(stem_path, normalize_name(stem_path.name))
        merge_missing_properties(embedded_document, document)
    merge_legacy_tags(metadata, document)
    return document


def _read_sidecar(path: Path, subject: str) -> Document:
    """Parse the file at `path`, which error messages call `subject`."""
    try:
        require(path.is_file(), "not a regular file")
        return parse_packet(path.read_bytes())
    except FacelabError as error:
        raise FacelabError(f"{subject} is {error}") from error


def _normalize_packet(packet: bytes) -> bytes:
    """Return `packet` as UTF-8, without its padding and whatever follows its trailer."""
    encoding = json.detect_encoding(packet)  # UTF-8, UTF-16 or UTF-32, with or without a byte order mark
    if not encoding.startswith("utf-8"):
        packet = packet.decode(encoding, "ignore").encode()
    trailer = _PACKET_TRAILER.search(packet)
    return packet[: trailer.end() if trailer else None].strip(b"\0 \t\r\n")


def _parse_embedded_packet(metadata: EmbeddedMetadata, orientation: Orientation) -> Document:
    """Return the image's own XMP, without the copies of EXIF tags that would override them."""
    packet = _normalize_packet(metadata.xmp_packet)
    if _EMPTY_PACKET.fullmatch(packet):
        return create_empty_document()
    try:
        document = parse_packet(packet)
    except FacelabError as error:
        raise FacelabError(f"the image's embedded packet is {error}") from error
    tag = read_property(document, _ORIENTATION)
    if not tag.isdecimal() or Orientation.from_tag(int(tag)) != orientation:
        remove_property(document, _ORIENTATION)
    if ExifTags.Base.DateTimeOriginal in metadata.exif_tags:
        for name in _DATES:  # those copies often lack the time zone
            remove_property(document, name)
    return document

"""An image's IPTC-IIM and EXIF text tags as XMP properties, by the Metadata Working Group's mapping."""

import codecs
import io
import re
from html import escape
from typing import NamedTuple
from xml.dom.minidom import Document

from PIL import ExifTags, Image, IptcImagePlugin

from facelab.errors import FacelabError
from facelab.reporting.xmp.document import (
    RDF,
    Name,
    merge_missing_properties,
    parse_packet,
    read_property,
    remove_property,
)
from facelab.vision.metadata import EmbeddedMetadata

_NAMESPACES = {
    "dc": "http://purl.org/dc/elements/1.1/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
}
_Tag = ExifTags.Base


class _Property(NamedTuple):
    qualified_name: str
    iptc_dataset: int | None  # in record 2
    array_type: str = ""  # empty for a simple property
    exif_tags: tuple[int, ...] = ()  # in order of precedence, after `iptc_dataset`


_PROPERTIES = (
    _Property("dc:description", 120, "Alt", (_Tag.ImageDescription,)),
    _Property("dc:title", 5, "Alt", (_Tag.XPTitle,)),
    _Property("dc:subject", 25, "Bag", (_Tag.XPKeywords,)),
    _Property("dc:creator", 80, "Seq", (_Tag.Artist, _Tag.XPAuthor)),
    _Property("dc:rights", 116, "Alt", (_Tag.Copyright,)),
    _Property("exif:UserComment", None, "Alt", (_Tag.UserComment, _Tag.XPComment)),
    _Property("photoshop:Urgency", 10),
    _Property("photoshop:Category", 15),
    _Property("photoshop:SupplementalCategories", 20, "Bag"),
    _Property("photoshop:Instructions", 40),
    _Property("photoshop:AuthorsPosition", 85),
    _Property("photoshop:City", 90),
    _Property("Iptc4xmpCore:Location", 92),
    _Property("photoshop:State", 95),
    _Property("Iptc4xmpCore:CountryCode", 100),
    _Property("photoshop:Country", 101),
    _Property("photoshop:TransmissionReference", 103),
    _Property("photoshop:Headline", 105),
    _Property("photoshop:Credit", 110),
    _Property("photoshop:Source", 115),
    _Property("photoshop:CaptionWriter", 122),
)
_WINDOWS_TAGS = (_Tag.XPTitle, _Tag.XPKeywords, _Tag.XPAuthor, _Tag.XPComment)  # in UTF-16LE
_IPTC_CHARACTER_SET = (1, 90)
_IPTC_UTF8 = b"\x1b%G"
_CAMERA_DESCRIPTION = re.compile(r"[A-Z ]*DIGITAL CAMERA|SONY DSC|[Dd]efault")
_INVALID_XML_CHARACTERS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]+")

type _Datasets = dict[tuple[int, int], bytes | list[bytes]]


def merge_legacy_tags(metadata: EmbeddedMetadata, document: Document) -> None:
    """Set each property that is absent or blank in `document` from the IPTC or EXIF tags of `metadata`."""
    datasets = _parse_iptc_block(metadata.iptc_block)
    elements = []
    for xmp_property in _PROPERTIES:
        prefix, local_name = xmp_property.qualified_name.split(":")
        name = Name(_NAMESPACES[prefix], local_name)
        values = _get_iptc_values(datasets, xmp_property) or _get_exif_values(metadata, xmp_property)
        if values and not read_property(document, name):
            remove_property(document, name)
            elements.append(_format_property(xmp_property, values))
    declarations = " ".join(f'xmlns:{prefix}="{namespace}"' for prefix, namespace in _NAMESPACES.items())
    description = f"<rdf:Description {declarations}>{''.join(elements)}\n  </rdf:Description>"
    packet = f'<rdf:RDF xmlns:rdf="{RDF}">{description}</rdf:RDF>'
    merge_missing_properties(parse_packet(packet.encode()), document)


def _parse_iptc_block(block: bytes) -> _Datasets:
    """Parse IIM datasets. Pillow's parser takes only an image, so `block` is attached to a blank JPEG."""
    if not block:
        return {}
    Image.new("L", (1, 1)).save(file := io.BytesIO(), "JPEG")
    with Image.open(file) as image:
        image.info["photoshop"] = {0x0404: block}
        try:
            return IptcImagePlugin.getiptcinfo(image) or {}
        except (OSError, SyntaxError) as error:
            raise FacelabError(f"the image's IPTC block is corrupt ({error})") from error


def _get_iptc_values(datasets: _Datasets, xmp_property: _Property) -> list[str]:
    if xmp_property.iptc_dataset is None:
        return []
    value = datasets.get((2, xmp_property.iptc_dataset))
    is_utf8 = datasets.get(_IPTC_CHARACTER_SET) == _IPTC_UTF8
    items = filter(None, value if isinstance(value, list) else [value])
    # A dataset's length limit can truncate its last UTF-8 sequence.
    return _clean_values([item.decode(errors="ignore") if is_utf8 else _decode_text(item) for item in items])


def _get_exif_values(metadata: EmbeddedMetadata, xmp_property: _Property) -> list[str]:
    for tag in xmp_property.exif_tags:
        text = _decode_exif_tag(metadata, tag)
        if tag != _Tag.Copyright:  # which has the photographer's notice, a NUL, and the editor's
            text = text.partition("\0")[0]
        if tag == _Tag.ImageDescription and _CAMERA_DESCRIPTION.fullmatch(text.strip()):
            continue
        if values := _clean_values(text.split(";") if xmp_property.array_type in ("Bag", "Seq") else [text]):
            return values
    return []


def _decode_exif_tag(metadata: EmbeddedMetadata, tag: int) -> str:
    """Return the text of `tag`, or "" if it is absent or not text."""
    value = metadata.exif_tags.get(tag)
    if isinstance(value, str):
        value = value.encode("latin-1", "replace")  # reverses Pillow's decoding
    if not isinstance(value, bytes):
        return ""
    if tag in _WINDOWS_TAGS:
        return value.decode("utf-16-le", "ignore")
    if tag == _Tag.UserComment and value.startswith(b"UNICODE\0"):
        has_byte_order_mark = value.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), 8)
        encoding = "utf-16-le" if metadata.is_exif_little_endian else "utf-16-be"
        return value[8:].decode("utf-16" if has_byte_order_mark else encoding, "ignore")
    if tag == _Tag.UserComment and value.startswith((b"ASCII\0", bytes(8))):
        value = value[8:]
    return _decode_text(value)


def _decode_text(content: bytes) -> str:
    """Decode text without a declared character set: as UTF-8 if it is valid, else as Windows' Latin-1."""
    try:
        return content.decode()
    except UnicodeDecodeError:
        return content.decode("cp1252", "replace")


def _clean_values(texts: list[str]) -> list[str]:
    """Return `texts` without padding, characters that XML forbids, blank values and duplicates."""
    values = (_INVALID_XML_CHARACTERS.sub(" ", text).strip() for text in texts)
    return list(dict.fromkeys(filter(None, values)))


def _format_property(xmp_property: _Property, values: list[str]) -> str:
    name, array_type = xmp_property.qualified_name, xmp_property.array_type
    texts = [escape(value) for value in values]
    if array_type == "Alt":
        content = f'<rdf:Alt><rdf:li xml:lang="x-default">{"\n".join(texts)}</rdf:li></rdf:Alt>'
    elif array_type:
        items = "".join(f"<rdf:li>{text}</rdf:li>" for text in texts)
        content = f"<rdf:{array_type}>{items}</rdf:{array_type}>"
    else:
        content = ", ".join(texts)
    return f"\n   <{name}>{content}</{name}>"

"""The image's own XMP, IPTC and EXIF values in a new sidecar."""

import io
import json
import struct
from xml.etree import ElementTree

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from facelab.recognition.results import Match
from facelab.reporting.xmp import sidecars
from facelab.vision.geometry import Box
from facelab.vision.metadata import ImageMetadata
from facelab.vision.orientation import Orientation

DC = "http://purl.org/dc/elements/1.1/"
RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
SIZE = (64, 48)
Tag = ExifTags.Base


def create_packet(**values):
    properties = "".join(
        f'<dc:{name}><rdf:Alt><rdf:li xml:lang="x-default">{value}</rdf:li></rdf:Alt></dc:{name}>'
        for name, value in values.items()
    )
    description = f'<rdf:Description rdf:about="" xmlns:dc="{DC}">{properties}</rdf:Description>'
    return f'<rdf:RDF xmlns:rdf="{RDF}">{description}</rdf:RDF>'.encode()


def create_dataset(number, value, record=2):
    return struct.pack(">BBBH", 0x1C, record, number, len(value)) + value


def create_box(box_type, content):
    return struct.pack(">I4s", 8 + len(content), box_type) + content


def create_exif(tags):
    exif = Image.Exif()
    exif.update(tags)
    return exif.tobytes()


def encode_jpeg(iptc=b"", **options):
    resource = b"Photoshop 3.0\08BIM\x04\x04\0\0" + len(iptc).to_bytes(4) + iptc
    segment = b"\xff\xed" + (len(resource) + 2).to_bytes(2) + resource
    Image.new("RGB", SIZE).save(file := io.BytesIO(), "JPEG", extra=segment if iptc else b"", **options)
    return file.getvalue()


def encode_jpeg_xl(*boxes):
    codestream = imagecodecs.jpegxl_encode(np.zeros((*SIZE[::-1], 3), np.uint8), effort=1, usecontainer=False)
    header = create_box(b"JXL ", b"\r\n\x87\n") + create_box(b"ftyp", b"jxl \0\0\0\0jxl ")
    return header + create_box(b"jxlc", bytes(codestream)) + b"".join(boxes)


def encode_cr3(xmp, exif):
    canon_uuid, xmp_uuid = "85c0b687820f11e08111f4ce462b6a48", "be7acfcb97a942e89c71999491e3afac"
    canon_box = create_box(b"uuid", bytes.fromhex(canon_uuid) + create_box(b"CMT1", exif[6:]))
    large_size_box = struct.pack(">I4sQ", 1, b"mdat", 20) + bytes(4)
    xmp_box = create_box(b"uuid", bytes.fromhex(xmp_uuid) + xmp)
    return (
        create_box(b"ftyp", b"crx \0\0\0\1crx isom")
        + create_box(b"moov", canon_box)
        + large_size_box
        + xmp_box
    )


def encode_raf(xmp, exif):
    preview = encode_jpeg(xmp=xmp, exif=exif)
    header = b"FUJIFILMCCD-RAW 0201".ljust(84, b"\0") + struct.pack(">II", 148, len(preview))
    return header.ljust(148, b"\0") + preview


def write_face(image_path):
    """Write one region, and return the lines of the failures."""
    writer = sidecars.SidecarWriter()
    writer.write_matches([Match(image_path, "Ada", 0.9, Box(8, 8, 24, 24))])
    return writer.report_results()


def write_and_read_sidecar(image_path, content):
    """Return the items of each Dublin Core property in the sidecar of an image with `content`."""
    image_path.write_bytes(content)
    assert not write_face(image_path)
    assert image_path.read_bytes() == content
    elements = ElementTree.parse(f"{image_path}.xmp").findall(f".//{{{DC}}}*")
    assert len({element.tag for element in elements}) == len(elements)
    return {element.tag.removeprefix(f"{{{DC}}}"): [item.text for item in element[0]] for element in elements}


def test_new_sidecar_maps_iptc_as_exiftool_reads_it(tmp_path, run_exiftool):
    tag_names = {
        "Caption-Abstract": "Description",
        "ObjectName": "Title",
        "CopyrightNotice": "Rights",
        "SpecialInstructions": "Instructions",
        "By-lineTitle": "AuthorsPosition",
        "Sub-location": "Location",
        "Province-State": "State",
        "Country-PrimaryLocationName": "Country",
        "OriginalTransmissionReference": "TransmissionReference",
        "Writer-Editor": "CaptionWriter",
    } | {name: name for name in ("City", "Headline", "Credit", "Source")}
    paths = [tmp_path / f"a.{suffix}" for suffix in ("jpg", "tif", "png")]
    for path in paths:
        Image.new("RGB", SIZE).save(path)
    assignments = [f"-IPTC:{iptc_name}=<é€> {xmp_name}" for iptc_name, xmp_name in tag_names.items()]
    assignments += ["-IPTC:Keywords=R&D", "-IPTC:Keywords=Zoë", "-IPTC:By-line=Ben", "-IPTC:Category=A"]
    assignments += ["-IPTC:Urgency#=2", "-IPTC:SupplementalCategories=B", "-Country-PrimaryLocationCode=DEU"]
    run_exiftool(*assignments, *paths)
    assert not [line for path in paths for line in write_face(path)]

    expected = {name: f"<é€> {name}" for name in tag_names.values()}
    expected |= {"Subject": ["R&D", "Zoë"], "Creator": ["Ben"], "Category": "A", "Urgency": 2}
    expected |= {"SupplementalCategories": ["B"], "CountryCode": "DEU"}
    sidecar_paths = [f"{path}.xmp" for path in paths]
    for tags in json.loads(run_exiftool("-json", "-struct", "-n", "-XMP:all", "-Warning", *sidecar_paths)):
        assert tags.pop("SourceFile") and tags.pop("RegionInfo")["RegionList"][0]["Name"] == "Ada"
        assert tags == expected


def test_new_sidecar_has_exif_and_xmp_values_written_by_exiftool(tmp_path, run_exiftool):
    image = Image.new("RGB", SIZE)
    paths = [
        tmp_path / f"a.{suffix}" for suffix in ("jpg", "tif", "png", "webp", "avif", "gif", "heic", "jxl")
    ]
    for path in paths[:-2]:
        image.save(path)
    pillow_heif.from_pillow(image).save(paths[-2])
    paths[-1].write_bytes(encode_jpeg_xl())
    run_exiftool(
        *("-XMP:Rating=4", "-EXIF:ImageDescription=Köln", "-EXIF:Artist=Ben; Zoë", "-EXIF:Copyright=© Ben"),
        *("-EXIF:XPTitle=山", "-EXIF:XPKeywords=a;b", "-EXIF:UserComment=川", *paths),
    )
    assert not [line for path in paths for line in write_face(path)]

    expected = {"Description": "Köln", "Creator": ["Ben", "Zoë"], "Rights": "© Ben", "Title": "山"}
    expected |= {"Subject": ["a", "b"], "UserComment": "川"}
    options = ("-json", "-struct", "-XMP:all", "--XMPToolkit", "--RegionInfo", "-Warning")
    for tags in json.loads(run_exiftool(*options, *(f"{path}.xmp" for path in paths))):
        has_exif = not tags.pop("SourceFile").endswith(".gif.xmp")
        assert tags == {"Rating": 4} | (expected if has_exif else {})


@pytest.mark.parametrize(
    ("character_set", "caption", "expected"),
    [
        (b"\x1b%G", "Zoë 山".encode(), "Zoë 山"),
        (b"\x1b%G", "Zoë 山".encode()[:-1], "Zoë"),
        (b"", "Zoë 山".encode(), "Zoë 山"),
        (b"", "Zoë".encode("latin-1"), "Zoë"),
        (b"\x1b.A", "Zoë".encode("latin-1"), "Zoë"),
        (b"", b"a\x01b\nc\0", "a b\nc"),
    ],
)
def test_new_sidecar_decodes_iptc_character_set(tmp_path, character_set, caption, expected):
    iptc = create_dataset(90, character_set, record=1) + create_dataset(120, caption) + create_dataset(5, b"")
    assert write_and_read_sidecar(tmp_path / "a.jpg", encode_jpeg(iptc)) == {"description": [expected]}


def test_new_sidecar_prefers_stem_sidecar_then_xmp_then_iptc_then_exif(tmp_path):
    (tmp_path / "a.xmp").write_bytes(create_packet(title="stem"))
    content = encode_jpeg(
        b"".join(create_dataset(number, b"IPTC") for number in (5, 120, 116)),
        xmp=create_packet(title="XMP", description="XMP", rights=" "),
        exif=create_exif(dict.fromkeys((Tag.ImageDescription, Tag.Copyright, Tag.Artist), "EXIF")),
    )
    expected = {"title": ["stem"], "description": ["XMP"], "rights": ["IPTC"], "creator": ["EXIF"]}
    assert write_and_read_sidecar(tmp_path / "a.jpg", content) == expected


@pytest.mark.parametrize("description", ["", "      ", "OLYMPUS DIGITAL CAMERA     ", "SONY DSC"])
def test_new_sidecar_omits_camera_description(tmp_path, description):
    content = encode_jpeg(exif=create_exif({Tag.ImageDescription: description}))
    assert write_and_read_sidecar(tmp_path / "a.jpg", content) == {}


@pytest.mark.parametrize(
    "packet",
    [
        b'<x:xmpmeta xmlns:x="adobe:ns:meta/"> </x:xmpmeta>',
        create_packet() + b'<?xpacket end="w"?>\0\xff',
    ],
)
def test_new_sidecar_accepts_empty_packet_and_invalid_trailer(tmp_path, packet):
    assert write_and_read_sidecar(tmp_path / "a.jpg", encode_jpeg(xmp=packet)) == {}


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-16-le"])
def test_new_sidecar_decodes_utf16_packet(tmp_path, encoding):
    content = encode_jpeg(xmp=create_packet(title="Zoë").decode().encode(encoding))
    assert write_and_read_sidecar(tmp_path / "a.jpg", content) == {"title": ["Zoë"]}


def test_new_sidecar_has_compressed_jpeg_xl_boxes(tmp_path):
    content = encode_jpeg_xl(
        create_box(b"brob", b"xml " + imagecodecs.brotli_encode(create_packet(title="Zoë"))),
        create_box(
            b"brob", b"Exif" + imagecodecs.brotli_encode(b"\0\0\0\6" + create_exif({Tag.Artist: "Ben"}))
        ),
    )
    assert write_and_read_sidecar(tmp_path / "a.jxl", content) == {"title": ["Zoë"], "creator": ["Ben"]}


@pytest.mark.parametrize(("name", "encode"), [("a.cr3", encode_cr3), ("a.raf", encode_raf)])
def test_new_sidecar_has_metadata_of_raw_container(tmp_path, monkeypatch, name, encode):
    # These files have no sensor data, so LibRaw cannot give their size.
    monkeypatch.setattr(sidecars, "read_metadata", lambda _: ImageMetadata(SIZE, Orientation.from_tag(1)))
    content = encode(create_packet(title="Zoë"), create_exif({Tag.Artist: "Ben"}))
    assert write_and_read_sidecar(tmp_path / name, content) == {"title": ["Zoë"], "creator": ["Ben"]}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (encode_jpeg(xmp=create_packet(title="a")[:-20]), "embedded packet is not valid XML"),
        (encode_jpeg(create_dataset(5, b"a") + b"corrupt"), "IPTC block is corrupt"),
        (encode_jpeg_xl(create_box(b"brob", b"xml corrupt")), "cannot decompress the XMP box"),
    ],
    ids=["xmp", "iptc", "brotli"],
)
def test_unreadable_metadata_prevents_only_new_sidecar(tmp_path, content, expected):
    image_path, sidecar_path = tmp_path / "a", tmp_path / "a.xmp"
    image_path.write_bytes(content)
    (line,) = write_face(image_path)
    assert expected in line and not sidecar_path.exists()
    sidecar_path.write_bytes(create_packet())
    assert not write_face(image_path) and b"Ada" in sidecar_path.read_bytes()


def test_existing_sidecar_gets_no_iptc_or_exif_values(tmp_path):
    (tmp_path / "a.jpg.xmp").write_bytes(create_packet(title="sidecar"))
    content = encode_jpeg(create_dataset(120, b"IPTC"), exif=create_exif({Tag.Artist: "EXIF"}))
    assert write_and_read_sidecar(tmp_path / "a.jpg", content) == {"title": ["sidecar"]}

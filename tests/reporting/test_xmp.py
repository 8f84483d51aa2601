"""XMP sidecars, read back with exiftool where it is installed."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import copy_identities
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from facelab import Recognizer
from facelab.recognition.results import Match
from facelab.reporting.xmp.sidecars import SidecarWriter
from facelab.vision.geometry import Box

MWG = "http://www.metadataworkinggroup.com/schemas/regions/"
RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
BOXES = {"left": Box(20, 10, 40, 50), "right": Box(120, 30, 60, 60)}  # in an image of 200×100
# The transposition that stores an upright image under each EXIF orientation.
TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}
LEFT_AREA = 'a:x="0.21" a:y="0.33" a:w="0.3" a:h="0.6" a:unit="normalized"'
KEYWORDS = "<dc:subject><rdf:Bag><rdf:li>R&amp;D</rdf:li><rdf:li>Zoë</rdf:li></rdf:Bag></dc:subject>"
# One region that names the left face, in each of RDF's spellings.
LEFT_REGIONS = {
    "elements": '<rdf:li rdf:parseType="Resource"><m:Name>Mum</m:Name><m:Type>Face</m:Type>'
    '<m:Area rdf:parseType="Resource"><a:x>0.21</a:x><a:y>0.33</a:y>'
    "<a:w>0.3</a:w><a:h>0.6</a:h></m:Area></rdf:li>",
    "attributes": '<rdf:li><rdf:Description m:Name="Mum" m:Type="Face">'
    f"<m:Area {LEFT_AREA}/></rdf:Description></rdf:li>",
}


def create_packet(properties, attributes=""):
    return (
        '<?xpacket begin="" id="W5M0MpCehiHzreSzNTczkc9d"?><x:xmpmeta xmlns:x="adobe:ns:meta/">'
        f'<rdf:RDF xmlns:rdf="{RDF}"><rdf:Description rdf:about="" xmlns:m="{MWG}" '
        'xmlns:a="http://ns.adobe.com/xmp/sType/Area#" xmlns:dc="http://purl.org/dc/elements/1.1/" '
        'xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:tiff="http://ns.adobe.com/tiff/1.0/" '
        f'{attributes}>{properties}</rdf:Description></rdf:RDF></x:xmpmeta><?xpacket end="w"?>'
    )


def create_regions(items):
    region_list = f"<m:RegionList><rdf:Bag>{items}</rdf:Bag></m:RegionList>"
    return f'<m:Regions rdf:parseType="Resource">{region_list}</m:Regions>'


def write_faces(image_path, **names_by_position):
    """Write a face at each of `BOXES` that is named, and return the lines of the failures."""
    writer = SidecarWriter()
    writer.write_matches(
        [Match(image_path, name, 0.9, BOXES[key]) for key, name in names_by_position.items()]
    )
    return writer.report_results()


def read_names(path):
    """Return the name of each region in order, or None for one without a name."""
    (region_list,) = ElementTree.parse(path).iter(f"{{{MWG}}}RegionList")
    return [
        item.findtext(f".//{{{MWG}}}Name")
        or next(filter(None, (node.get(f"{{{MWG}}}Name") for node in item)), None)
        for item in region_list[0]
    ]


@pytest.fixture
def image_path(tmp_path):
    Image.new("RGB", (200, 100)).save(tmp_path / "a.jpg")
    return tmp_path / "a.jpg"


@pytest.fixture
def sidecar_path(image_path):
    return image_path.with_name("a.jpg.xmp")


@pytest.fixture
def read_tags(run_exiftool):
    return lambda *paths: json.loads(run_exiftool("-json", "-struct", "-n", "-XMP:all", "-Warning", *paths))


@pytest.fixture(scope="module")
def recognizer_path(caltech_paths, tmp_path_factory):
    directory = tmp_path_factory.mktemp("xmp")
    gallery = copy_identities(
        directory / "gallery", {name: caltech_paths[name][:2] for name in ("allen", "carmen")}
    )
    Recognizer().fit(gallery).save(directory / "team.facelab")
    return directory / "team.facelab"


def test_predict_xmp_locates_face_in_stored_pixels_for_all_orientations(
    facelab, recognizer_path, caltech_paths, read_tags
):
    upright = Image.new("RGB", (700, 400), "gray")
    upright.paste(Image.open(caltech_paths["allen"][2]))
    Path("images").mkdir()
    for tag in range(1, 9):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = tag
        stored = upright.transpose(TRANSPOSITIONS[tag]) if tag > 1 else upright
        stored.save(f"images/{tag}.jpg", exif=exif, quality=95)
    contents = {path: path.read_bytes() for path in sorted(Path("images").iterdir())}

    output = facelab("predict", recognizer_path, "images", "--xmp", "--json").out
    rows = map(json.loads, output.splitlines())
    for path, row, tags in zip(contents, rows, read_tags(*(f"{path}.xmp" for path in contents)), strict=True):
        assert path.read_bytes() == contents[path] and "Warning" not in tags
        stored, (region,) = Image.open(path), tags["RegionInfo"]["RegionList"]
        assert tags["RegionInfo"]["AppliedToDimensions"] == {
            "W": stored.width,
            "H": stored.height,
            "Unit": "pixel",
        }
        assert (region["Name"], region["Type"], region["Area"]["Unit"]) == ("allen", "Face", "normalized")
        center, size = (
            np.array([region["Area"][key] for key in keys]) * stored.size for keys in ("XY", "WH")
        )
        stored.paste("black", (0, 0, *stored.size))
        stored.paste("white", np.r_[center - size / 2, center + size / 2].round().astype(int).tolist())
        expected = (row["x"], row["y"], row["x"] + row["width"], row["y"] + row["height"])
        assert ImageOps.exif_transpose(stored).getbbox() == expected


def test_predict_xmp_reports_invalid_sidecar_in_one_line_and_continues(
    facelab, recognizer_path, caltech_paths
):
    for name in ("allen", "carmen"):
        shutil.copyfile(caltech_paths[name][2], f"{name}.jpg")
    Path("allen.jpg.xmp").write_text("<x:xmpmeta")
    facelab("predict", recognizer_path, "carmen.jpg")
    assert not Path("carmen.jpg.xmp").exists()

    outcome = facelab("predict", recognizer_path, ".", "--xmp", succeeds=False)
    assert len(outcome.out.splitlines()) == 2
    assert [line for line in outcome.err.splitlines() if ".xmp" in line] == [
        "facelab: did not write allen.jpg.xmp: it is not valid XML (unclosed token: line 1, column 0)"
    ]
    assert Path("allen.jpg.xmp").read_text() == "<x:xmpmeta"
    assert read_names("carmen.jpg.xmp") == ["carmen"]


def test_sidecar_written_by_exiftool_keeps_all_tags(image_path, sidecar_path, run_exiftool, read_tags):
    face, pet = (
        "{Name=Mum,Type=Face,Area={X=0.2,Y=0.3,W=0.3,H=0.6}}",
        "{Name=Rex,Type=Pet,Area={X=0.75,Y=0.6}}",
    )
    regions = f"{{RegionList=[{face},{pet}]}}"
    run_exiftool("-Subject=Zoë", "-Rating=4", "-Description-de=a\nb", f"-RegionInfo={regions}", sidecar_path)
    (expected,) = read_tags(sidecar_path)
    assert not write_faces(image_path, left="Ada", right="Ben")
    (actual,) = read_tags(sidecar_path)
    assert actual["RegionInfo"]["RegionList"].pop()["Name"] == "Ben"
    assert actual["RegionInfo"].pop("AppliedToDimensions") == {"W": 200, "H": 100, "Unit": "pixel"}
    assert actual == expected


@pytest.mark.parametrize("spelling", LEFT_REGIONS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_existing_name_is_kept_and_rerun_changes_nothing(
    image_path, sidecar_path, capsys, spelling, encoding
):
    other_content = f"<!-- note -->{KEYWORDS}<dc:source>a&#xD;b</dc:source>"
    packet = create_packet(other_content + create_regions(LEFT_REGIONS[spelling]), 'xmp:Label="a&#xA;b"')
    sidecar_path.write_text(packet, encoding)
    assert not write_faces(image_path, left="Ada", right="Ben")
    assert "a.jpg (Mum, not Ada)" in capsys.readouterr().err
    assert read_names(sidecar_path) == ["Mum", "Ben"]
    text = sidecar_path.read_text("utf-8")
    assert other_content in text and LEFT_REGIONS[spelling] in text and 'xmp:Label="a&#10;b"' in text

    inode = sidecar_path.stat().st_ino
    assert not write_faces(image_path, left="Ada", right="Ben")
    assert (sidecar_path.read_text("utf-8"), sidecar_path.stat().st_ino) == (text, inode)


def test_face_named_in_microsoft_region_is_not_added(image_path, sidecar_path):
    namespace = "http://ns.microsoft.com/photo/1.2/"
    item = (
        f'<rdf:li xmlns:r="{namespace}t/Region#" r:PersonDisplayName="Mum" r:Rectangle="0.1, 0.1, 0.2, 0.5"/>'
    )
    regions = f'<i:Regions xmlns:i="{namespace}t/RegionInfo#"><rdf:Bag>{item}</rdf:Bag></i:Regions>'
    sidecar_path.write_text(
        create_packet(
            f'<p:RegionInfo xmlns:p="{namespace}" rdf:parseType="Resource">{regions}</p:RegionInfo>'
        )
    )
    assert not write_faces(image_path, left="Ada", right="Ben")
    assert read_names(sidecar_path) == ["Ben"]


def test_new_region_precedes_unnamed_ones(image_path, sidecar_path):
    sidecar_path.write_text(
        create_packet(create_regions(LEFT_REGIONS["attributes"].replace('m:Name="Mum"', "")))
    )
    assert not write_faces(image_path, left="Ada")
    assert read_names(sidecar_path) == ["Ada", None]


@pytest.mark.parametrize(
    "content",
    [
        f'<rdf:RDF xmlns:rdf="{RDF}"/>',
        f'<RDF xmlns="{RDF}" xmlns:rdf="urn:other" xmlns:stArea="urn:other"><Description/></RDF>',
        create_packet(""),
        create_packet('<m:Regions rdf:parseType="Resource"/>'),
        create_packet(
            "<m:Regions><rdf:Description><m:RegionList><rdf:Seq/></m:RegionList></rdf:Description></m:Regions>"
        ),
    ],
)
def test_sidecar_without_regions_is_extended_once(image_path, sidecar_path, content):
    sidecar_path.write_text(content)
    assert not write_faces(image_path, left="Ada") + write_faces(image_path, left="Ada", right="Ben")
    assert read_names(sidecar_path) == ["Ada", "Ben"]


@pytest.mark.parametrize("name", ["a.jpg.xmp", "a.xmp"])
@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\xff\xd8\xff\xe0",
        b"<notes/>",
        b'<?xml version="1.0" encoding="unknown"?><a/>',
        create_packet(KEYWORDS).encode()[:-40],
        create_packet(KEYWORDS).encode("cp1252"),
        create_packet("<m:Regions>text</m:Regions>").encode(),
        create_packet("<dc:a>" * 5000 + "</dc:a>" * 5000).encode(),
        f'<!DOCTYPE RDF [<!ENTITY a "b">]><RDF xmlns="{RDF}">&a;</RDF>'.encode(),
    ],
    ids=lambda content: str(len(content)),
)
def test_unusable_sidecar_is_reported_and_no_file_changes(image_path, name, content):
    image_path.with_name(name).write_bytes(content)
    (line,) = write_faces(image_path, left="Ada")
    assert "did not write" in line
    assert {path.name: path.read_bytes() for path in image_path.parent.glob("*.xmp")} == {name: content}


def test_new_sidecar_starts_from_stem_sidecar_which_stays_unchanged(image_path, sidecar_path):
    image_path.with_suffix(".xmp").write_text(packet := create_packet(KEYWORDS), "utf-8")
    assert not write_faces(image_path, left="Ada")
    assert KEYWORDS in sidecar_path.read_text("utf-8") and read_names(sidecar_path) == ["Ada"]
    assert image_path.with_suffix(".xmp").read_text("utf-8") == packet


@pytest.mark.parametrize("has_sidecar", [False, True])
def test_sidecar_hides_nothing_of_embedded_packet(image_path, sidecar_path, has_sidecar):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 1
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2020:01:02 03:04:05"
    stale_attributes = 'tiff:Orientation="6" xmp:CreateDate="1999-01-01"'
    packet = create_packet(KEYWORDS + create_regions(LEFT_REGIONS["elements"]), stale_attributes)
    Image.new("RGB", (200, 100)).save(image_path, exif=exif, xmp=packet.encode())
    if has_sidecar:
        sidecar_path.write_text(create_packet(""))
    assert not write_faces(image_path, left="Ada", right="Ben")
    text = sidecar_path.read_text("utf-8")
    assert read_names(sidecar_path) == ["Mum", "Ben"]
    assert (KEYWORDS in text) != has_sidecar and "Orientation" not in text and "CreateDate" not in text


@given(st.text("<>&'\"{}]é山 \n\x00\ufffe", min_size=1, max_size=8).map("A{}z".format))
def test_any_name_stays_text(image_path, sidecar_path, name):
    sidecar_path.unlink(missing_ok=True)
    assert not write_faces(image_path, left=name)
    assert read_names(sidecar_path) == [name.translate(dict.fromkeys(map(ord, "\n\x00\ufffe"), "\ufffd"))]


def test_unknown_faces_and_later_pages_are_not_written(tmp_path, capsys):
    page = Image.new("RGB", (200, 100))
    page.save(tmp_path / "scan.tif", save_all=True, append_images=[page])
    assert not write_faces(tmp_path / "scan.tif", left="unknown") + write_faces(
        tmp_path / "scan.tif[1]", left="Ada"
    )
    assert not list(tmp_path.glob("*.xmp")) and "scan.tif[1]" in capsys.readouterr().err
    assert not write_faces(tmp_path / "scan.tif[0]", left="unknown", right="Ben")
    assert read_names(tmp_path / "scan.tif.xmp") == ["Ben"]


def test_sidecar_gets_image_mode_and_read_only_one_is_not_replaced(image_path, sidecar_path):
    image_path.chmod(0o440)
    assert not write_faces(image_path, left="Ada")
    assert sidecar_path.stat().st_mode & 0o777 == 0o640
    sidecar_path.chmod(0o444)
    assert "read-only" in write_faces(image_path, right="Ben")[0]
    assert read_names(sidecar_path) == ["Ada"]

"""RAW files, files with several frames, and Pillow's process-wide state."""

import io
import subprocess
import sys
import warnings

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from helpers import load_orl_images
from PIL import Image

from facelab.data.ingest.scanner import Scanner
from facelab.vision.alignment import Crop
from facelab.vision.decoding import convert_to_image, map_frames, read_image
from facelab.vision.metadata import read_metadata
from facelab.vision.orientation import Orientation
from facelab.vision.unusable_images import UnusableImageError

ORIENTATION_TAG = 274
UPRIGHT_ROTATIONS = {1: 0, 3: 2, 6: -1, 8: 1}  # EXIF orientation: quarter turns for np.rot90


def get_face(index=0, scale=1):
    """Return uint8 RGB pixels, shape (112 * scale, 92 * scale, 3)."""
    return np.asarray(
        Image.fromarray(load_orl_images()[index, 0]).resize((92 * scale, 112 * scale)).convert("RGB")
    )


def write_dng(path, pixels, orientation=1, preview=None):
    """Write a thumbnail, then `pixels` as Bayer data and `preview` as a JPEG, both in sub-IFDs."""
    identity_matrix = [value for entry in np.eye(3, dtype=int).ravel().tolist() for value in (entry, 1)]
    dng_tags = [
        (271, "s", 0, "Maker"),
        (272, "s", 0, "Camera"),
        (ORIENTATION_TAG, "H", 1, orientation),
        (50706, "B", 4, (1, 4, 0, 0)),  # DNGVersion
        (50721, "2i", 9, identity_matrix),  # ColorMatrix1
        (50728, "2I", 3, (1, 1) * 3),  # AsShotNeutral
    ]
    bayer_tags = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    linear_values = ((pixels[..., 0] / 255) ** 2.2 * 65535).astype(np.uint16)
    with tifffile.TiffWriter(path) as writer:
        writer.write(pixels[::8, ::8], subifds=1 + (preview is not None), subfiletype=1, extratags=dng_tags)
        writer.write(linear_values, photometric="cfa", extratags=bayer_tags)
        if preview is not None:
            writer.write(preview, subfiletype=1, compression="jpeg", rowsperstrip=len(preview))


def write_frames(path, frames):
    images = [Image.fromarray(frame) for frame in frames]
    if path.suffix == ".jxl":
        path.write_bytes(imagecodecs.jpegxl_encode(np.stack(frames), effort=1))
    elif path.suffix == ".heic":
        container = pillow_heif.HeifFile()
        for image in images:
            container.add_from_pillow(image)
        container.save(path, quality=95)
    else:
        options = {} if path.suffix == ".tif" else {"quality": 97}
        images[0].save(path, save_all=True, append_images=images[1:], **options)


def read_frames(path):
    return map_frames(lambda image: image.pixels, path)


def assert_similar_pixels(actual, expected):
    assert actual.shape == expected.shape
    assert np.abs(actual.astype(int) - expected).mean() < 3


@pytest.mark.parametrize(("name", "orientation"), [("a.dng", 1), ("a.NEF", 6), ("a.tif", 8), ("a", 3)])
def test_raw_file_is_demosaiced_upright_at_full_size(tmp_path, name, orientation):
    write_dng(tmp_path / name, get_face(scale=3), orientation, preview=get_face(1))
    expected = np.rot90(get_face(scale=3), UPRIGHT_ROTATIONS[orientation])
    (actual,) = read_frames(tmp_path / name)
    assert actual.shape == expected.shape
    assert np.corrcoef(actual[..., 1].ravel(), expected[..., 1].ravel())[0, 1] > 0.98


@pytest.mark.parametrize("orientation", UPRIGHT_ROTATIONS)
def test_raw_file_uses_full_size_preview(tmp_path, orientation):
    write_dng(tmp_path / "a.dng", get_face(scale=3), orientation, preview=get_face(1, scale=3))
    expected = np.rot90(get_face(1, scale=3), UPRIGHT_ROTATIONS[orientation])
    assert_similar_pixels(read_image(tmp_path / "a.dng").pixels, expected)


@pytest.mark.parametrize("name", ["a.dng", "a.tif"])
def test_undecodable_raw_file_never_gives_its_thumbnail(tmp_path, name):
    with tifffile.TiffWriter(tmp_path / name) as writer:
        writer.write(get_face(), subifds=1, subfiletype=1)
        writer.write(get_face(scale=3), compression="zlib")
    with pytest.raises(UnusableImageError, match="RAW file"):
        read_image(tmp_path / name)


@pytest.mark.parametrize("suffix", [".tif", ".gif", ".webp", ".png", ".avif", ".heic", ".jxl"])
def test_map_frames_reads_every_frame(tmp_path, suffix):
    expected = [get_face(index) for index in range(3)]
    write_frames(tmp_path / f"a{suffix}", expected)
    for actual_frame, expected_frame in zip(read_frames(tmp_path / f"a{suffix}"), expected, strict=True):
        assert_similar_pixels(actual_frame, expected_frame)
    assert_similar_pixels(read_image(tmp_path / f"a{suffix}[2]").pixels, expected[2])
    with pytest.raises(UnusableImageError, match="no frame 3"):
        read_image(tmp_path / f"a{suffix}[3]")


def test_map_frames_omits_thumbnails_and_previews(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        writer.write(get_face()[::4, ::4], subfiletype=1)
        writer.write(get_face())
    write_frames(tmp_path / "a.mpo", [get_face(), get_face()[::4, ::4]])
    for name in ("a.tif", "a.mpo"):
        (actual,) = read_frames(tmp_path / name)
        assert_similar_pixels(actual, get_face())


def test_map_frames_reports_frames_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("facelab.vision.decoding.MAX_FRAMES", 2)
    write_frames(tmp_path / "a.gif", [get_face(index) for index in range(4)])
    _, _, problem = read_frames(tmp_path / "a.gif")
    assert str(problem) == "frames past the limit of 2"


@pytest.mark.parametrize("suffix", [".tif", ".gif", ".png"])
def test_truncated_file_keeps_its_first_frame(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    write_frames(path, [get_face(index) for index in range(3)])
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    first_frame, problem = read_frames(path)
    assert_similar_pixels(first_frame, get_face())
    assert "unreadable" in str(problem)


def test_existing_file_is_not_a_frame_path(tmp_path):
    write_frames(tmp_path / "a.tif", [get_face(0), get_face(1)])
    Image.fromarray(get_face(2)).save(tmp_path / "a.tif[1]", "PNG")
    assert_similar_pixels(read_image(tmp_path / "a.tif[1]").pixels, get_face(2))


@pytest.mark.parametrize("orientation", UPRIGHT_ROTATIONS)
@pytest.mark.parametrize("file_format", ["TIFF", "PNG"])
def test_pillow_image_is_rotated_once(file_format, orientation):
    exif, buffer = Image.Exif(), io.BytesIO()
    exif[ORIENTATION_TAG] = orientation
    Image.fromarray(get_face()).save(buffer, file_format, exif=exif)
    image, expected = Image.open(buffer), np.rot90(get_face(), UPRIGHT_ROTATIONS[orientation])
    for _ in ("not loaded", "loaded"):
        np.testing.assert_array_equal(convert_to_image(image).pixels, expected)


def write_oriented_image(path, stored_pixels, orientation):
    image, exif = Image.fromarray(stored_pixels), Image.Exif()
    exif[ORIENTATION_TAG] = orientation
    if path.suffix == ".dng":
        write_dng(path, stored_pixels, orientation, preview=stored_pixels if path.stem == "preview" else None)
    elif path.suffix == ".heic":
        pillow_heif.from_pillow(image).save(path, exif=exif.tobytes())
    elif path.suffix == ".jxl":
        image.save(path, "JPEG", exif=exif)
        path.write_bytes(imagecodecs.jpegxl_encode_jpeg(path.read_bytes()))
    else:
        image.save(path, exif=exif, speed=10)


@pytest.mark.parametrize(
    "name", ["a.jpg", "a.png", "a.webp", "a.tif", "a.avif", "a.heic", "a.jxl", "sensor.dng", "preview.dng"]
)
def test_read_metadata_gives_stored_size_and_applied_orientation(tmp_path, name):
    for tag in range(1, 9):
        write_oriented_image(tmp_path / name, get_face(), tag)
        metadata = read_metadata(tmp_path / name)
        assert (metadata.stored_size, metadata.orientation) == ((92, 112), Orientation.from_tag(tag))
        actual, expected = read_image(tmp_path / name).pixels, metadata.orientation.make_upright(get_face())
        assert np.corrcoef(actual[..., 1].ravel(), expected[..., 1].ravel())[0, 1] > 0.95


def test_missing_heic_decoder_is_named_and_not_cached(tmp_path, monkeypatch):
    write_frames(tmp_path / "a.heic", [get_face()])

    def scan_problems():
        return Scanner(Crop("none")).scan([tmp_path / "a.heic"], str(tmp_path))["problems"].tolist()

    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pillow_heif", None)
        assert "-m pip install pillow-heif" in scan_problems()[0]
    assert scan_problems() == [""]


@pytest.mark.filterwarnings("error")
def test_decoding_overrides_and_restores_pillow_state(tmp_path, monkeypatch):
    write_frames(tmp_path / "a.heic", [get_face()])
    write_frames(tmp_path / "a.png", [get_face()])
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    expected = (100, Image.core.get_block_size(), list(warnings.filters))
    for name in ("a.heic", "a.png"):
        assert_similar_pixels(read_image(tmp_path / name).pixels, get_face())
    assert (Image.MAX_IMAGE_PIXELS, Image.core.get_block_size(), warnings.filters) == expected
    assert "HEIF" not in Image.OPEN


IMPORT_SCRIPT = """
import pkgutil, sys, warnings
from importlib import import_module
from PIL import Image, ImageFile

def import_facelab():
    for module in pkgutil.walk_packages(import_module("facelab").__path__, "facelab."):
        import_module(module.name)

def get_state():
    pillow = Image.MAX_IMAGE_PIXELS, Image.core.get_block_size(), ImageFile.LOAD_TRUNCATED_IMAGES
    return pillow, dict(Image.OPEN)

Image.init()
expected = get_state()
import_facelab()
assert get_state() == expected
# Dependencies add filters of their own. Only facelab's modules run again in a second import.
for name in [name for name in sys.modules if name.startswith("facelab")]:
    del sys.modules[name]
warnings.resetwarnings()
import_facelab()
assert not warnings.filters, warnings.filters
"""


@pytest.mark.processes
def test_import_changes_no_pillow_or_warnings_state():
    subprocess.run([sys.executable, "-c", IMPORT_SCRIPT], check=True)

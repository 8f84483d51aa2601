import struct
import zlib

import numpy as np
import pytest
from helpers import load_orl_images
from image_encodings import IMAGE_WRITERS
from PIL import ExifTags, Image, ImageCms, ImageOps

from facelab.vision.decoding import open_image, read_image
from facelab.vision.unusable_images import UnusableImageError


@pytest.mark.parametrize("name", IMAGE_WRITERS)
def test_read_image_gives_same_pixels_for_every_encoding(tmp_path, name):
    expected = load_orl_images()[0, 1]
    IMAGE_WRITERS[name](Image.fromarray(expected).convert("RGB"), tmp_path / name)
    assert np.abs(read_image(tmp_path / name).pixels - expected[..., None].astype(int)).mean() < 2


def test_read_image_composites_transparency_on_white(tmp_path):
    Image.new("RGBA", (9, 9), (10, 200, 30, 0)).save(tmp_path / "transparent.png")
    assert (read_image(tmp_path / "transparent.png").pixels == 255).all()


@pytest.mark.filterwarnings("error")
def test_read_image_rejects_oversized_image_from_its_header(tmp_path):
    Image.new("L", (1, 1)).save(tmp_path / "huge.png")
    content = bytearray((tmp_path / "huge.png").read_bytes())
    content[16:24] = struct.pack(">II", 17_000, 17_000)  # the IHDR chunk's width and height
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "huge.png").write_bytes(content)
    with pytest.raises(UnusableImageError, match="250 megapixels"):
        read_image(tmp_path / "huge.png")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_open_image_applies_orientation_to_pixels_and_detail(tmp_path, orientation):
    path, exif = tmp_path / "image.png", Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored_pixels = np.random.default_rng(0).integers(255, size=(40, 60, 3), dtype=np.uint8)
    Image.fromarray(stored_pixels).save(path, exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(path)))
    np.testing.assert_array_equal(read_image(path).pixels, expected)
    with open_image(path, max_side=20) as image:
        np.testing.assert_array_equal(image.read_region((3, 5, 30, 99)), expected[5:, 3:30])


@pytest.mark.parametrize(("missing_byte_count", "is_readable"), [(2, True), (30, True), (1500, False)])
def test_read_image_accepts_only_slightly_truncated_jpeg(tmp_path, missing_byte_count, is_readable):
    complete_path, truncated_path = tmp_path / "complete.jpg", tmp_path / "truncated.jpg"
    Image.fromarray(load_orl_images()[0, 0]).save(complete_path, quality=95)
    truncated_path.write_bytes(complete_path.read_bytes()[:-missing_byte_count])
    if is_readable:
        expected = read_image(complete_path).pixels
        np.testing.assert_array_equal(read_image(truncated_path).pixels[:90], expected[:90])
    else:
        with pytest.raises(UnusableImageError, match="truncated"):
            read_image(truncated_path)


def test_read_image_applies_orientation_beside_invalid_tag(tmp_path):
    orientation_entry = struct.pack("<HHII", ExifTags.Base.Orientation, 3, 1, 6)
    invalid_entry = struct.pack("<HHI4s", ExifTags.Base.XResolution, 2, 3, b"72")  # text, not a rational
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + orientation_entry + invalid_entry + bytes(4)
    Image.new("RGB", (30, 20)).save(tmp_path / "image.jpg", exif=exif)
    assert read_image(tmp_path / "image.jpg").pixels.shape == (30, 20, 3)


def test_read_image_scales_16_bit_values_by_full_range(tmp_path):
    Image.fromarray(np.array([[0, 200, 2570]], np.uint16)).save(tmp_path / "dark.png")
    assert read_image(tmp_path / "dark.png").pixels[0, :, 0].tolist() == [0, 1, 10]


def test_read_image_applies_icc_profile(tmp_path):
    srgb_profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    bgr_profile = srgb_profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    Image.new("RGB", (4, 4), (200, 100, 30)).save(tmp_path / "bgr.png", icc_profile=bgr_profile)
    np.testing.assert_allclose(read_image(tmp_path / "bgr.png").pixels[0, 0], (30, 100, 200), atol=1)

"""Functions that save one image in each of the encodings that users' files have, by file name."""

import io

import imagecodecs
import numpy as np
import pillow_heif
from PIL import ExifTags, Image


def _create_oriented_saver(orientation, transposition, file_format="JPEG"):
    def save_image(image, path):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        options = {} if file_format == "TIFF" else {"quality": 97}
        image.transpose(transposition).save(path, file_format, exif=exif, **options)

    return save_image


def _create_16_bit_saver(file_format):
    def save_image(image, path):
        Image.fromarray(np.asarray(image.convert("L"), np.uint16) * 257).save(path, file_format)

    return save_image


def _create_saver(mode, file_format, **options):
    return lambda image, path: image.convert(mode).save(path, file_format, **options)


def _create_mif1_saver(encode):
    """Set the major brand to `mif1`, which AVIF and HEIC share."""

    def save_image(image, path):
        encode(image.convert("RGB"), buffer := io.BytesIO())
        path.write_bytes(buffer.getvalue()[:8] + b"mif1" + buffer.getvalue()[12:])

    return save_image


def _create_jpeg_xl_saver(convert, **options):
    return lambda image, path: path.write_bytes(
        imagecodecs.jpegxl_encode(convert(image), effort=1, **options)
    )


def _save_transcoded_jpeg(image, path):
    _create_oriented_saver(6, Image.Transpose.ROTATE_90)(image, path)
    path.write_bytes(imagecodecs.jpegxl_encode_jpeg(path.read_bytes()))


IMAGE_WRITERS = {
    "rotated.jpg": _create_oriented_saver(6, Image.Transpose.ROTATE_90),
    "mirrored.JPEG": _create_oriented_saver(2, Image.Transpose.FLIP_LEFT_RIGHT),
    "rotated.png": _create_oriented_saver(8, Image.Transpose.ROTATE_270, "PNG"),
    "rotated.tif": _create_oriented_saver(3, Image.Transpose.ROTATE_180, "PNG"),
    "rotated.tiff": _create_oriented_saver(6, Image.Transpose.ROTATE_90, "TIFF"),
    "16 bit.png": _create_16_bit_saver("PNG"),
    "16 bit.tiff": _create_16_bit_saver("TIFF"),
    "16 bit.pgm": _create_16_bit_saver("PPM"),
    "alpha.png": _create_saver("RGBA", "PNG"),
    "cmyk.jpg": _create_saver("CMYK", "JPEG", quality=97),
    "palette.png": lambda image, path: (
        image.convert("L").convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(path)
    ),
    "gray.pgm": _create_saver("L", "PPM"),
    "still.gif": _create_saver("RGB", "GIF"),
    "a, é.webp": _create_saver("RGB", "WEBP", quality=97),
    "phone.HEIC": lambda image, path: pillow_heif.from_pillow(image.convert("RGB")).save(path, quality=95),
    "mif1.avif": _create_mif1_saver(lambda image, file: image.save(file, "AVIF", quality=95, speed=10)),
    "mif1.heif": _create_mif1_saver(
        lambda image, file: pillow_heif.from_pillow(image).save(file, quality=95)
    ),
    "lossy.jxl": _create_jpeg_xl_saver(np.asarray, distance=0.3),
    "16 bit.jxl": _create_jpeg_xl_saver(lambda image: np.asarray(image.convert("L"), np.uint16) * 257),
    "10 bit.jxl": _create_jpeg_xl_saver(lambda image: np.asarray(image, np.uint16) * 4, bitspersample=10),
    "alpha.jxl": _create_jpeg_xl_saver(lambda image: np.asarray(image.convert("RGBA")), usecontainer=True),
    "rotated.jxl": _save_transcoded_jpeg,
    "no extension": _create_saver("RGB", "JPEG", quality=97),
}

"""Conversion of any Pillow image to the 8-bit sRGB that a viewer displays, and exposure correction."""

import io
from functools import lru_cache

import numpy as np
from PIL import ExifTags, Image, ImageCms

# Levels of an image's brightest pixel, from 0 to 255.
_BLACK_LEVEL = 3
_UNDEREXPOSED_LEVEL = 64
_TARGET_LEVEL = 220
_EXPOSURE_SAMPLE_STEP = 4  # pixels
_MAX_UNIT_RANGE_VALUE = 4  # a float image with a larger value is taken to range from 0 to 255
_MAX_IGNORED_COLOR_SHIFT = 2  # levels
_PROBE_PIXEL_COUNT = 64


def convert_to_srgb(region: Image.Image, source: Image.Image) -> Image.Image:
    """Return `region` as 8-bit sRGB, with any transparency composited on white.

    Args:
        source: The image that `region` was cropped from, or `region` itself. It has the bit depth and
            the ICC profile.
    """
    if region.mode.startswith(("I", "F")):  # `convert` would clip these modes to white
        values = np.asarray(region, dtype=np.float32) * (255 / _get_white_level(source))
        region = Image.fromarray(values.round().clip(0, 255).astype(np.uint8))
    if region.has_transparency_data:
        is_gray = region.mode.startswith("L")
        region = Image.alpha_composite(Image.new("RGBA", region.size, "white"), region.convert("RGBA"))
        region = region.convert("L") if is_gray else region
    if region.mode not in ("L", "RGB", "CMYK"):
        region = region.convert("RGB")
    profile = source.info.get("icc_profile")
    if profile and (transform := _build_srgb_transform(profile, region.mode)):
        return transform.apply(region)
    return region if region.mode == "RGB" else region.convert("RGB")


def brighten_dark_image(pixels: np.ndarray) -> np.ndarray:
    """Scale underexposed uint8 `pixels` to a normal exposure. Other images, and black ones, are unchanged."""
    max_level = pixels[::_EXPOSURE_SAMPLE_STEP, ::_EXPOSURE_SAMPLE_STEP].max()
    if not _BLACK_LEVEL < max_level < _UNDEREXPOSED_LEVEL:
        return pixels
    return (pixels * np.float32(_TARGET_LEVEL / max_level)).clip(0, 255).astype(np.uint8)


def _get_white_level(image: Image.Image) -> float:
    """Return the value of white in an image with integer or float samples of more than 8 bits."""
    if image.mode == "F":
        return 1 if image.getextrema()[1] <= _MAX_UNIT_RANGE_VALUE else 255  # type: ignore[operator]
    is_12_bit = getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample) == (12,)
    return 2**12 - 1 if is_12_bit else 2**16 - 1


@lru_cache(16)
def _build_srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return the transform from an ICC `profile` to sRGB, or None if it is invalid or changes nothing."""
    try:
        source_profile = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        transform = ImageCms.buildTransform(
            source_profile, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except OSError, TypeError, ImageCms.PyCMSError:
        return None
    random_bytes = np.random.default_rng(0).bytes(_PROBE_PIXEL_COUNT * len(mode))
    probe = Image.frombytes(mode, (_PROBE_PIXEL_COUNT, 1), random_bytes)
    color_shifts = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(color_shifts).max() > _MAX_IGNORED_COLOR_SHIFT else None

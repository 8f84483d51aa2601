"""Cropping and alignment of a face to a fixed size."""

from dataclasses import dataclass

import cv2
import numpy as np

from facelab.errors import require, require_choice, require_count
from facelab.vision.color import brighten_dark_image
from facelab.vision.decoding import DecodedImage
from facelab.vision.geometry import (
    LANDMARK_TEMPLATE,
    Box,
    Size,
    estimate_similarity_transform,
    get_window_transform,
    resize_image,
    resize_images,
    warp_image,
)
from facelab.vision.refinement import Detection, get_best_resolution_pixels

CROP_METHODS = ("auto", "aligned", "fixed", "box", "none")
_MIN_SIDE_LENGTH, _MAX_SIDE_LENGTH = 8, 512
_DEFAULT_WINDOW = Box(14, 0, 84, 112)
_LFW_SIDE_LENGTH = 250
_LFW_WINDOW = Box(78, 70, 94, 125)  # that of scikit-learn's `fetch_lfw_people`


@dataclass(frozen=True)
class Crop:
    """The region of an image that represents a face, and its output format.

    Attributes:
        method: `aligned` maps the landmarks onto LANDMARK_TEMPLATE; `box` takes the detector's box; `fixed`
            takes the region of a funneled LFW face; `none` takes the whole image. A source replaces `auto`
            by the method that suits its images.
        size: The output's height and width in pixels.
        color: RGB output instead of gray.
        window: The region that `aligned` keeps, in the coordinates of LANDMARK_TEMPLATE.
    """

    method: str = "auto"
    size: Size = (64, 48)
    color: bool = False
    window: Box = _DEFAULT_WINDOW

    def __post_init__(self) -> None:
        require_choice("data.crop", self.method, CROP_METHODS)
        is_pair = isinstance(self.size, list | tuple) and len(self.size) == 2
        require(is_pair, f"an image size is [height,width], not {self.size!r}")
        for side_length in self.size:
            require_count("an image's side length", side_length, minimum=_MIN_SIDE_LENGTH)
            require(
                side_length <= _MAX_SIDE_LENGTH,
                f"an image's side length may be at most {_MAX_SIDE_LENGTH} pixels, not {side_length}",
            )
        require_choice("data.color", self.color, (True, False))
        object.__setattr__(self, "size", tuple(self.size))
        # The other methods ignore the window, and crops with equal outputs must compare equal.
        window = Box(*self.window) if self.method in ("auto", "aligned") else _DEFAULT_WINDOW
        object.__setattr__(self, "window", window)

    @property
    def needs_detector(self) -> bool:
        return self.method in ("aligned", "box")

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one output: (H, W), or (H, W, 3) in color."""
        return (*self.size, 3) if self.color else self.size

    def extract_face(self, image: DecodedImage, face: Detection | None) -> np.ndarray:
        """Return the uint8 crop of `face`, from the best available resolution and at a normal exposure.

        `face` is None for a method that needs no detector.
        """
        if face is None:
            return self._crop_pixels(image.pixels, None)
        pixels, to_pixels = get_best_resolution_pixels(image, face)
        return brighten_dark_image(self._crop_pixels(pixels, face.transform(to_pixels)))

    def convert_images(self, images: np.ndarray) -> np.ndarray:
        """Resize uint8 crops (N, H, W) or (N, H, W, 3) of the same region, to gray unless `color` is set."""
        return resize_images(images if self.color else convert_to_gray(images), self.size)

    def _crop_pixels(self, pixels: np.ndarray, face: Detection | None) -> np.ndarray:
        if self.method == "none":
            cropped = resize_image(pixels, self.size)
        else:
            cropped = warp_image(pixels, self._compute_transform(pixels, face), self.size)
        return cropped if self.color else cv2.cvtColor(cropped, cv2.COLOR_RGB2GRAY)

    def _compute_transform(self, pixels: np.ndarray, face: Detection | None) -> np.ndarray:
        """Return the transform from the coordinates of `pixels` to those of the output."""
        if self.method == "fixed":
            to_lfw = np.diag([_LFW_SIDE_LENGTH / pixels.shape[1], _LFW_SIDE_LENGTH / pixels.shape[0], 1])
            return get_window_transform(_LFW_WINDOW, self.size) @ to_lfw
        assert face is not None
        alignment = estimate_similarity_transform(face.landmarks, LANDMARK_TEMPLATE)
        if self.method == "aligned":
            return get_window_transform(self.window, self.size) @ alignment
        quarter_turns = round(np.arctan2(alignment[1, 0], alignment[0, 0]) / (np.pi / 2))
        rotation = 1j**quarter_turns
        to_upright = np.array(
            [[rotation.real, -rotation.imag, 0], [rotation.imag, rotation.real, 0], [0, 0, 1]]
        )
        return get_window_transform(face.transform(to_upright).box, self.size) @ to_upright


def convert_to_gray(images: np.ndarray) -> np.ndarray:
    """Return uint8 (N, H, W) for RGB `images` (N, H, W, 3). Gray images are returned unchanged."""
    if images.ndim == 3 or not len(images):
        return images.reshape(images.shape[:3])
    return cv2.cvtColor(images.reshape(len(images), -1, 3), cv2.COLOR_RGB2GRAY).reshape(images.shape[:3])

"""The part of a face's quality that needs no network."""

import cv2
import numpy as np

from facelab.vision.alignment import convert_to_gray
from facelab.vision.geometry import resize_images

_MEASURED_SIZE = (48, 48)
_BLUR_SIGMA = 1.0  # in pixels at that size
_ENERGY_FRACTIONS = (0.03, 0.5)  # at a sharpness of 0 and of 1, which nearly all of LFW's faces reach


def measure_sharpness(images: np.ndarray) -> np.ndarray:
    """Return float32 (N,) from 0 to 1 for uint8 faces (N, H, W) or (N, H, W, 3).

    It grows with the fraction of a face's gradient energy that a further blur removes.
    """
    sharpness = np.zeros(len(images), np.float32)
    for index, image in enumerate(resize_images(convert_to_gray(images), _MEASURED_SIZE).astype(np.float32)):
        if energy := _compute_gradient_energy(image):
            sharpness[index] = (
                1 - _compute_gradient_energy(cv2.GaussianBlur(image, (0, 0), _BLUR_SIGMA)) / energy
            )
    return np.interp(sharpness, _ENERGY_FRACTIONS, (0, 1)).astype(np.float32)


def _compute_gradient_energy(image: np.ndarray) -> float:
    return sum(float(np.square(np.diff(image, axis=axis)).sum()) for axis in (0, 1))

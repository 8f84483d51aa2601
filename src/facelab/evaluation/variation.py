"""Measurements of pose, lighting and expression, for comparing real and generated images."""

import cv2
import numpy as np

from facelab.parallel import map_in_threads
from facelab.vision.alignment import Crop, convert_to_gray
from facelab.vision.geometry import (
    LANDMARK_TEMPLATE,
    estimate_similarity_transform,
    get_window_transform,
    transform_points,
)
from facelab.vision.refinement import refine_detection

_NOSE_DEPTH = 0.55  # how far the tip of the nose protrudes, in inter-ocular distances
_NORMALIZED_EYES = np.array([[-0.5, 0], [0.5, 0]])
_EYES, _NOSE, _LEFT_MOUTH_CORNER, _RIGHT_MOUTH_CORNER = [0, 1], 2, 3, 4  # indices of the five landmarks


def measure_variation(images: np.ndarray, crop: Crop) -> dict[str, np.ndarray]:
    """Return each image's "light" direction and, if `crop` came from the detector, its "yaw" and "mouth".

    Yaw is in degrees and mouth width in inter-ocular distances. Both omit images with no detected face.

    Args:
        images: uint8, shape (N, H, W) or (N, H, W, 3).
    """
    images = convert_to_gray(images)
    measurements = {"light": measure_light_direction(images)}
    if crop.needs_detector and (landmarks := _detect_normalized_landmarks(images, crop)):
        x = np.array(landmarks)[..., 0]
        nose_offset = x[:, _NOSE] - x[:, [*_EYES, _LEFT_MOUTH_CORNER, _RIGHT_MOUTH_CORNER]].mean(axis=1)
        measurements["yaw"] = np.degrees(np.arctan(nose_offset / _NOSE_DEPTH))
        measurements["mouth"] = x[:, _RIGHT_MOUTH_CORNER] - x[:, _LEFT_MOUTH_CORNER]
    return measurements


def measure_light_direction(images: np.ndarray) -> np.ndarray:
    """Return a value for each of the gray `images` (N, H, W), from -1 (lit on the left only) to 1 (right)."""
    _, height, width = images.shape
    column_means = images[:, height // 4 : -height // 4].mean(axis=1)
    cheek = slice(width // 8, width // 2)
    left, right = column_means[:, cheek].mean(axis=1), column_means[:, ::-1][:, cheek].mean(axis=1)
    return (right - left) / (right + left + 1)


def _detect_normalized_landmarks(images: np.ndarray, crop: Crop) -> list[np.ndarray]:
    """Return the landmarks (5, 2) of each face that is detected, with its eyes at `_NORMALIZED_EYES`."""
    expected = transform_points(LANDMARK_TEMPLATE, get_window_transform(crop.window, images.shape[1:]))
    detections = map_in_threads(
        lambda image: refine_detection(cv2.cvtColor(image, cv2.COLOR_GRAY2RGB), expected), images
    )
    return [
        transform_points(
            face.landmarks, estimate_similarity_transform(face.landmarks[_EYES], _NORMALIZED_EYES)
        )
        for face in detections
        if face
    ]

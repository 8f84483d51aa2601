"""Verification of a face candidate, and refinement of its landmarks, in an aligned close-up."""

from dataclasses import dataclass

import cv2
import numpy as np

from facelab.vision import yunet
from facelab.vision.decoding import DecodedImage
from facelab.vision.geometry import (
    LANDMARK_TEMPLATE,
    Box,
    estimate_similarity_transform,
    get_scale,
    get_window_transform,
    invert_transform,
    transform_points,
    warp_image,
)

_MIN_SCORE = 0.8
_CLOSE_UP_WINDOW = Box(-28, -24, 168, 168)  # in the coordinates of LANDMARK_TEMPLATE
_CLOSE_UP_LENGTH = 128  # pixels
# Mean displacements of the landmarks, as fractions of the face's width.
_MAX_MATCH_DISPLACEMENT = 1 / 3
_CONVERGENCE_TOLERANCES = (0.025, 0.04, 0.04)  # one for each repetition of the refinement
_REGION_RADIUS = 1.5  # face sizes around its center that are read at full resolution


@dataclass(frozen=True)
class Detection:
    """A face, in the coordinates of `DecodedImage.pixels`."""

    box: Box
    landmarks: np.ndarray  # (5, 2) as x, y: the eyes, the nose, the mouth corners
    score: float  # from 0 to 1

    @classmethod
    def from_row(cls, row: np.ndarray, to_image: np.ndarray) -> Detection:
        """Convert a row of `run_yunet`. `to_image` maps its coordinates to the image's."""
        box, landmarks = Box(*row[yunet.BOX_COLUMNS].tolist()), row[yunet.LANDMARK_COLUMNS].reshape(5, 2)
        return cls(box, landmarks, float(row[yunet.SCORE_COLUMN])).transform(to_image)

    def transform(self, transform: np.ndarray) -> Detection:
        """Apply a similarity `transform`. The box stays axis-aligned: it rotates by multiples of 90°."""
        scale, is_sideways = get_scale(transform), abs(transform[0, 1]) > abs(transform[0, 0])
        width, height = (scale * length for length in self.box[2:][:: -1 if is_sideways else 1])
        center_x, center_y = transform_points(self.box.center, transform).tolist()
        box = Box(center_x - width / 2, center_y - height / 2, width, height)
        return Detection(box, transform_points(self.landmarks, transform), self.score)


def verify_candidates(image: DecodedImage, candidates: list[Detection]) -> list[Detection]:
    """Return the refined `candidates` that reach the minimum score in a close-up."""
    faces = (_refine_until_stable(image, candidate) for candidate in suppress_overlaps(candidates))
    return suppress_overlaps([face for face in faces if face and face.score >= _MIN_SCORE])


def suppress_overlaps(faces: list[Detection]) -> list[Detection]:
    """Apply non-maximum suppression. The result is ordered by descending score."""
    boxes, scores = [face.box for face in faces], [face.score for face in faces]
    return [faces[index] for index in cv2.dnn.NMSBoxes(boxes, scores, 0, yunet.MAX_OVERLAP)]


def get_best_resolution_pixels(image: DecodedImage, face: Detection) -> tuple[np.ndarray, np.ndarray]:
    """Return the pixels to crop `face` from, and the transform from `image.pixels` to them.

    For a small face in a reduced image, they are its surroundings at the file's resolution.
    """
    face_size = max(face.box.width, face.box.height)
    if image.read_region is None or face_size >= _CLOSE_UP_LENGTH:
        return image.pixels, np.eye(3)
    center, radius = face.box.center.clip(0, image.pixels.shape[1::-1]), _REGION_RADIUS * face_size
    scale = image.reduction
    left, top, right, bottom = (scale * np.r_[center - radius, center + radius + 2]).clip(0).astype(int)
    transform = np.array([[scale, 0, -left], [0, scale, -top], [0, 0, 1]])
    return image.read_region((left, top, right, bottom)), transform


def refine_detection(pixels: np.ndarray, landmarks: np.ndarray) -> Detection | None:
    """Detect the face near `landmarks` (5, 2) again in an aligned close-up, or return None if there is none.

    The close-up makes the result independent of the face's size and rotation in `pixels` (H, W, 3).
    Averaging with its mirror image cancels some landmark noise, which gains two points of accuracy.
    """
    size = (_CLOSE_UP_LENGTH, _CLOSE_UP_LENGTH)
    alignment = estimate_similarity_transform(landmarks, LANDMARK_TEMPLATE)
    transform = get_window_transform(_CLOSE_UP_WINDOW, size) @ alignment
    close_up, to_image = warp_image(pixels, transform, size), invert_transform(transform)
    direct, mirrored = (
        _find_nearest_face(rows, to_image, landmarks) for rows in yunet.run_yunet_with_mirror(close_up)
    )
    if direct is None:
        return None
    mirrored = mirrored or direct
    box = Box(*(np.add(direct.box, mirrored.box) / 2).tolist())
    return Detection(box, (direct.landmarks + mirrored.landmarks) / 2, max(direct.score, mirrored.score))


def _refine_until_stable(image: DecodedImage, candidate: Detection) -> Detection | None:
    """Repeat `refine_detection` while the landmarks move, since the close-up was then misaligned."""
    pixels, to_pixels = get_best_resolution_pixels(image, candidate)
    previous = candidate.transform(to_pixels)
    if (face := refine_detection(pixels, previous.landmarks)) is None:
        return None
    for tolerance in _CONVERGENCE_TOLERANCES:
        if np.abs(face.landmarks - previous.landmarks).mean() <= tolerance * face.box.width:
            break
        previous, face = face, refine_detection(pixels, face.landmarks) or face
    return face.transform(invert_transform(to_pixels))


def _find_nearest_face(rows: np.ndarray, to_image: np.ndarray, landmarks: np.ndarray) -> Detection | None:
    """Return the face among YuNet's `rows` whose landmarks match `landmarks`, if there is one."""
    faces = [Detection.from_row(row, to_image) for row in rows]
    displacements = [np.abs(face.landmarks - landmarks).mean() / face.box.width for face in faces]
    has_match = min(displacements, default=1) < _MAX_MATCH_DISPLACEMENT
    return faces[np.argmin(displacements)] if has_match else None

"""Detection of faces and their five landmarks, at any multiple of 90°.

YuNet proposes candidates in an image pyramid, and each is verified in a close-up. Scanning all four rotations
takes four times as long, so the upright scan comes first, and the others follow only on evidence.
"""

from typing import NamedTuple

import numpy as np

from facelab.vision.decoding import DecodedImage
from facelab.vision.geometry import Box, get_window_transform, invert_transform, warp_image
from facelab.vision.page_layout import count_prints
from facelab.vision.pyramid import TIGHT_CROP_LEVEL, PyramidLevel, get_pyramid_levels, scan_level
from facelab.vision.refinement import Detection, suppress_overlaps, verify_candidates

_QUARTER_TURNS = (1, 2, 3)  # counterclockwise
# YuNet also detects a rotated face as an upright one, with wrong landmarks and a lower score.
_MIN_ROTATED_SCORE = 0.88
_CONFIDENT_SCORE = 0.91
_MIN_SCORE_GAIN = 0.01  # of a rotated face over the upright detection that it contradicts

# A probe looks for a rotated face around an upright candidate that is not confident, even a weak one.
_MIN_WEAK_SCORE = 0.25
_MAX_PROBE_COUNT = 4  # per image
_PROBE_LENGTH = 64  # pixels
_MIN_PROBE_SCORE = 0.75
_PROBE_RADIUS = 0.9  # candidate sizes around its center

_MAX_UNCROPPED_FACE_AREA = 0.35  # fraction of the image
_OFF_CENTER_DECAY = 4


class _Proposals(NamedTuple):
    candidates: list[Detection]  # those that reach their level's minimum score
    weak_candidates: list[Detection]


def detect_faces(image: DecodedImage) -> list[Detection]:
    """Return all faces in `image`, the primary face first (see `compute_prominence`)."""
    faces, proposals = _scan_upright(image)
    is_page = count_prints(image.pixels) > 1
    if not is_page and _get_max_score(faces) < _CONFIDENT_SCORE:
        faces = _add_best_rotation(image, faces)
    if is_page or _has_missed_rotated_face(image, faces, proposals):
        faces = _add_all_rotations(image, faces)
    return _sort_by_prominence(faces, image)


def detect_upright_faces(image: DecodedImage) -> list[Detection]:
    """Return `detect_faces` of an `image` that is known to hold no rotated face, in less time."""
    return _sort_by_prominence(_scan_upright(image)[0], image)


def has_margin_around_face(image: DecodedImage) -> bool:
    """Return whether `image` has a primary face that is too small for the image to be a crop of it."""
    height, width = image.pixels.shape[:2]
    max_area = _MAX_UNCROPPED_FACE_AREA * height * width
    return any(face.box.width * face.box.height < max_area for face in detect_faces(image)[:1])


def compute_prominence(face: Detection, image_shape: tuple[int, ...]) -> float:
    """Return the face's height in pixels, discounted by its distance from the image's center."""
    offset = face.box.center / (image_shape[1], image_shape[0]) - 0.5
    return float(face.box.height * np.exp(-_OFF_CENTER_DECAY * offset @ offset))


def _sort_by_prominence(faces: list[Detection], image: DecodedImage) -> list[Detection]:
    return sorted(faces, key=lambda face: -compute_prominence(face, image.pixels.shape))


def _scan_upright(image: DecodedImage) -> tuple[list[Detection], _Proposals]:
    proposals = _propose_faces(image, get_pyramid_levels(image))
    faces = verify_candidates(image, proposals.candidates)
    return faces or verify_candidates(image, _propose_faces(image, [TIGHT_CROP_LEVEL]).candidates), proposals


def _add_best_rotation(image: DecodedImage, faces: list[Detection]) -> list[Detection]:
    """Add the faces of the one rotation that scores highest, if it outscores the upright `faces`."""
    faces_by_rotation = {turns: _detect_at_rotation(image, turns, coarse=True) for turns in _QUARTER_TURNS}
    turns = max(_QUARTER_TURNS, key=lambda turns: _get_max_score(faces_by_rotation[turns]))
    if _get_max_score(faces_by_rotation[turns]) <= max(_get_max_score(faces), _MIN_ROTATED_SCORE):
        return faces
    return suppress_overlaps(faces + (_detect_at_rotation(image, turns) or faces_by_rotation[turns]))


def _add_all_rotations(image: DecodedImage, faces: list[Detection]) -> list[Detection]:
    """Add the faces of every rotation. Where several detect the same face, the highest score decides."""
    rotated_faces = [face for turns in _QUARTER_TURNS for face in _detect_at_rotation(image, turns)]
    rotated_faces = [face for face in rotated_faces if face.score > _MIN_ROTATED_SCORE]
    # A misoriented detection can be too large for non-maximum suppression to match it to its face.
    return [
        face
        for face in suppress_overlaps(faces + rotated_faces)
        if face.score > _MIN_ROTATED_SCORE
        or not any(face.box.contains_point(rotated_face.box.center) for rotated_face in rotated_faces)
    ]


def _has_missed_rotated_face(image: DecodedImage, faces: list[Detection], proposals: _Proposals) -> bool:
    """Return whether one of the upright `proposals` is a rotated face that `faces` lacks or misorients."""
    unexplained_candidates = [
        candidate
        for candidate in suppress_overlaps(proposals.candidates + proposals.weak_candidates)
        if _get_max_score_at(candidate.box.center, faces) < _CONFIDENT_SCORE
    ]
    return any(
        face.score > max(_MIN_ROTATED_SCORE, _get_max_score_at(face.box.center, faces) + _MIN_SCORE_GAIN)
        for candidate in unexplained_candidates[:_MAX_PROBE_COUNT]
        for face in verify_candidates(image, _probe_rotations(image, candidate.box))
    )


def _probe_rotations(image: DecodedImage, box: Box) -> list[Detection]:
    """Return the rotated candidates in a small patch around `box`."""
    radius = _PROBE_RADIUS * max(box.width, box.height)
    (left, top), size = box.center - radius, (_PROBE_LENGTH, _PROBE_LENGTH)
    transform = get_window_transform(Box(left, top, 2 * radius, 2 * radius), size)
    patch = warp_image(image.pixels, transform, size)
    return [
        Detection.from_row(row, invert_transform(transform) @ to_patch)
        for turns in _QUARTER_TURNS
        for rows, to_patch in scan_level(patch, PyramidLevel(_PROBE_LENGTH), turns, _MIN_PROBE_SCORE)
        for row in rows
    ]


def _detect_at_rotation(image: DecodedImage, quarter_turns: int, *, coarse: bool = False) -> list[Detection]:
    """Return the faces that are upright after `quarter_turns` counterclockwise rotations by 90°."""
    proposals = _propose_faces(image, get_pyramid_levels(image, coarse=coarse), quarter_turns)
    return verify_candidates(image, proposals.candidates)


def _propose_faces(image: DecodedImage, levels: list[PyramidLevel], quarter_turns: int = 0) -> _Proposals:
    proposals = _Proposals([], [])
    for level in levels:
        for rows, to_image in scan_level(image.pixels, level, quarter_turns, _MIN_WEAK_SCORE):
            for face in (Detection.from_row(row, to_image) for row in rows):
                is_weak = face.score < level.min_score
                (proposals.weak_candidates if is_weak else proposals.candidates).append(face)
    return proposals


def _get_max_score(faces: list[Detection]) -> float:
    return max((face.score for face in faces), default=0.0)


def _get_max_score_at(point: np.ndarray, faces: list[Detection]) -> float:
    """Return the highest score of the `faces` whose box contains `point`, or 0 if none does."""
    return _get_max_score([face for face in faces if face.box.contains_point(point)])

"""One forward pass of the YuNet face detector (Wu, Peng and Yu, 2023)."""

from functools import lru_cache
from math import ceil, log

import cv2
import numpy as np

from facelab.storage.onnx_graph import INPUT_NAME
from facelab.storage.onnx_sessions import get_pretrained_session
from facelab.storage.pretrained import YUNET
from facelab.vision.color import brighten_dark_image
from facelab.vision.yunet_graph import STRIDES, convert_to_onnx

# The columns of a result, as in OpenCV's FaceDetectorYN.
BOX_COLUMNS = slice(0, 4)  # x, y, width, height
LANDMARK_COLUMNS = slice(4, 14)  # x and y of the two eyes, the nose and the two mouth corners
SCORE_COLUMN = 14
DEFAULT_MIN_SCORE = 0.5
MAX_OVERLAP = 0.3  # intersection over union, in non-maximum suppression

_MIRRORED_COLUMNS = [0, 1, 2, 3, 6, 7, 4, 5, 8, 9, 12, 13, 10, 11, 14]  # swaps left and right landmarks
_MIN_INPUT_LENGTH = 64
_OBJECTNESS_COLUMN = 15  # of a raw prediction, whose SCORE_COLUMN holds the class score


def run_yunet(pixels: np.ndarray, min_score: float = DEFAULT_MIN_SCORE) -> np.ndarray:
    """Return a row (15,) for each face in uint8 RGB `pixels` (H, W, 3), in pixels, by descending score."""
    return _detect_in_batch([pixels], min_score)[0]


def run_yunet_with_mirror(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `run_yunet` of `pixels` and of their mirror image, both in the unmirrored coordinates."""
    direct_rows, rows = _detect_in_batch([pixels, cv2.flip(pixels, 1)], DEFAULT_MIN_SCORE)
    boxes, landmarks, width = rows[:, BOX_COLUMNS], rows[:, LANDMARK_COLUMNS], pixels.shape[1]
    boxes[:, 0] = width - boxes[:, 0] - boxes[:, 2]
    landmarks[:, ::2] = width - landmarks[:, ::2]
    return direct_rows, rows[:, _MIRRORED_COLUMNS]


def _detect_in_batch(images: list[np.ndarray], min_score: float) -> list[np.ndarray]:
    """Return `run_yunet` of each of `images`, which have one shape."""
    image_height, image_width = images[0].shape[:2]
    height, width = (
        max(_MIN_INPUT_LENGTH, ceil(length / STRIDES[-1]) * STRIDES[-1])
        for length in (image_height, image_width)
    )
    bgr_batch = np.zeros((len(images), 3, height, width), np.float32)
    for planes, pixels in zip(bgr_batch, images, strict=True):
        planes[::-1, :image_height, :image_width] = cv2.split(brighten_dark_image(pixels))
    (predictions,) = get_pretrained_session(YUNET, convert_to_onnx).run(None, {INPUT_NAME: bgr_batch})
    return [_decode_predictions(each, _get_cells(height, width), min_score) for each in predictions]


def _decode_predictions(predictions: np.ndarray, cells: np.ndarray, min_score: float) -> np.ndarray:
    """Return the rows of the raw `predictions` (cells, 16) that survive non-maximum suppression."""
    # The score is the geometric mean of two probabilities, so each of them must reach min_score².
    (indices,) = (predictions[:, _OBJECTNESS_COLUMN] >= log(min_score**2 / (1 - min_score**2))).nonzero()
    rows, cells = predictions[indices].astype(float), cells[indices]
    rows[:, SCORE_COLUMN] = np.exp(-np.logaddexp(0, -rows[:, SCORE_COLUMN:]).sum(axis=1) / 2)
    # The network predicts the box's center and the landmarks in cells, relative to the cell.
    box_sizes = np.exp(rows[:, 2:4])
    rows[:, :SCORE_COLUMN:2] += cells[:, :1]
    rows[:, 1:SCORE_COLUMN:2] += cells[:, 1:2]
    rows[:, :2] -= box_sizes / 2
    rows[:, 2:4] = box_sizes
    rows[:, :SCORE_COLUMN] *= cells[:, 2:]
    rows = rows[np.isfinite(rows).all(axis=1), :_OBJECTNESS_COLUMN]
    boxes, scores = rows[:, BOX_COLUMNS].astype(int).tolist(), rows[:, SCORE_COLUMN].tolist()
    return rows[list(cv2.dnn.NMSBoxes(boxes, scores, min_score, MAX_OVERLAP))]


@lru_cache(32)
def _get_cells(height: int, width: int) -> np.ndarray:
    """Return the column, the row and the stride of each cell of an input, in the network's order."""
    return np.concatenate(
        [
            np.mgrid[stride : stride + 1, : height // stride, : width // stride].reshape(3, -1)
            for stride in STRIDES
        ],
        axis=1,
    )[::-1].T.astype(np.float32, order="C")

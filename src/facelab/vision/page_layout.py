"""Recognition of a scanned page: several rectangular prints on a uniform background."""

import cv2
import numpy as np

_THUMBNAIL_LENGTH = 192  # pixels, at least; the gaps between prints must be resolved
_BACKGROUND_TOLERANCE = 16  # levels, in each channel
_MIN_BORDER_BACKGROUND = 0.4  # fraction of the image's outermost pixels
_MIN_PRINT_LENGTH = 32  # pixels of the image; a smaller print has no detectable face
_MIN_PRINT_AREA = 0.002  # fractions of the page
_MAX_PRINT_AREA = 0.7
_MIN_RECTANGULARITY = 0.85  # a region's convex hull over its enclosing rectangle; an ellipse has 0.79


def count_prints(pixels: np.ndarray) -> int:
    """Return the number of separate rectangles, at any angle, on the background of RGB `pixels` (H, W, 3).

    The background is the median color of the border. Without a uniform border the count is 0.
    """
    step = max(1, max(pixels.shape[:2]) // _THUMBNAIL_LENGTH)
    thumbnail = pixels[::step, ::step]
    border = np.concatenate([thumbnail[0], thumbnail[-1], thumbnail[:, 0], thumbnail[:, -1]])
    background = np.sort(border, axis=0, kind="stable")[len(border) // 2].astype(float)
    color_range = background - _BACKGROUND_TOLERANCE, background + _BACKGROUND_TOLERANCE
    if cv2.countNonZero(cv2.inRange(border[None], *color_range)) < _MIN_BORDER_BACKGROUND * len(border):
        return 0
    background_mask = cv2.inRange(np.ascontiguousarray(thumbnail), *color_range)
    contours, _ = cv2.findContours(
        cv2.bitwise_not(background_mask), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    min_area = max(_MIN_PRINT_AREA * background_mask.size, (_MIN_PRINT_LENGTH / step) ** 2)
    max_area = _MAX_PRINT_AREA * background_mask.size
    return sum(
        min_area < cv2.contourArea(contour) < max_area and _is_rectangle(contour) for contour in contours
    )


def _is_rectangle(contour: np.ndarray) -> bool:
    """Test the convex hull, since parts of a print can have the background's color."""
    _, (width, height), _ = cv2.minAreaRect(contour)
    return cv2.contourArea(cv2.convexHull(contour)) >= _MIN_RECTANGULARITY * width * height

"""Detection of copies of an image that were cropped, mirrored, rescaled or retouched.

Images are compared by their portraits: gray 64×64 crops in which 0 marks a pixel outside the image. Each
candidate pair is registered, and its fine detail is compared, in which even two images of one session differ.
"""

from typing import NamedTuple

import cv2
import numpy as np

from facelab.data.duplicates.candidates import apply_view, find_candidates
from facelab.data.duplicates.thumbnails import THUMBNAIL_SIDE
from facelab.parallel import limit_blas_threads, map_in_threads
from facelab.storage.archive import Archive
from facelab.storage.cache import CacheEntry
from facelab.vision.alignment import convert_to_gray
from facelab.vision.decoding import DecodedImage
from facelab.vision.geometry import (
    LANDMARK_TEMPLATE,
    Box,
    blur_image,
    estimate_similarity_transform,
    get_window_transform,
    resize_images,
    transform_points,
    warp_image,
)
from facelab.vision.refinement import Detection

PORTRAIT_SIDE = 64
_PORTRAIT_SIZE = (PORTRAIT_SIDE, PORTRAIT_SIDE)
_TEMPLATE_TO_PORTRAIT = get_window_transform(Box(-16, -12, 144, 144), _PORTRAIT_SIZE)  # head and background

_MAX_RESIDUAL = 0.17
_MAX_THUMBNAIL_RESIDUAL = 0.11  # for whole images with the same framing, without registration
_MIN_REFRAMING = 0.12  # the deviation of a view's linear part from the identity
_MIN_CORRELATION = 0.6
_MIN_OVERLAP = 0.15  # fraction of the portrait
_BORDER_KERNEL = np.ones((7, 7))  # erodes the pixels whose detail depends on the image's border
_ECC_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 2e-4)
_DETAIL_SIGMAS = (0.7, 2.5)
_ENERGY_SIGMA = 3
_BASIS_SIGMAS = (0.5, 0.9, 1.5, 2.5)
_BASIS_EXPONENTS = (2, 3, 4)


class Framing(NamedTuple):
    """An image file's size in pixels, and the transform that aligns its face."""

    height: float
    width: float
    log_scale: float
    rotation: float  # radians


_FRAMING_TOLERANCE = Framing(height=0.5, width=0.5, log_scale=0.1, rotation=0.07)


class PortraitMatch(NamedTuple):
    """Two portraits of one image."""

    query_index: int
    reference_index: int
    residual: float  # the fraction of the query's detail that the reference does not predict
    is_reframed: bool  # mirrored, scaled or rotated


def create_portrait(image: DecodedImage, face: Detection | None) -> np.ndarray:
    """Return the uint8 portrait (64, 64) of the aligned head or, if `face` is None, of the whole image."""
    if face is None:
        return convert_to_portraits(image.pixels[None])[0]
    transform = _TEMPLATE_TO_PORTRAIT @ estimate_similarity_transform(face.landmarks, LANDMARK_TEMPLATE)
    portrait = convert_to_portraits(warp_image(image.pixels, transform, _PORTRAIT_SIZE)[None])[0]
    image_corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * image.pixels.shape[1::-1]
    outline = transform_points(image_corners, transform).astype(np.int32)
    return portrait * cv2.fillConvexPoly(np.zeros_like(portrait), outline, 1)


def compute_framing(image: DecodedImage, face: Detection | None) -> Framing:
    """Return the `Framing` of `face`. Without a face, its scale and rotation are those of the identity."""
    alignment = estimate_similarity_transform(face.landmarks, LANDMARK_TEMPLATE) if face else np.eye(3)
    log_factor = np.log(complex(*alignment[:2, 0]))
    height, width = np.multiply(image.pixels.shape[:2], image.reduction)
    return Framing(height, width, log_factor.real, log_factor.imag)


def convert_to_portraits(faces: np.ndarray) -> np.ndarray:
    """Convert uint8 `faces` (N, H, W) or (N, H, W, 3) to portraits (N, 64, 64), with values from 1 to 255."""
    return resize_images(convert_to_gray(faces), _PORTRAIT_SIZE).clip(1)


def match_scanned_portraits(table: dict[str, np.ndarray], *, aligned: bool) -> np.ndarray:
    """Return the index pairs (N, 2) of the rows of a scanner's `table` that show one image, with caching."""
    portraits, framings = table["portraits"], table["framings"]

    def has_editing_evidence(match: PortraitMatch) -> bool:
        """Return whether `match` is an edited copy, since two frames of a burst can be as similar."""
        indices = [match.query_index, match.reference_index]
        if match.is_reframed or (np.ptp(framings[indices], axis=0) > _FRAMING_TOLERANCE).any():
            return True
        query, reference = table["thumbnails"][indices].reshape(2, THUMBNAIL_SIDE, THUMBNAIL_SIDE)
        return _compute_residual(query, reference, np.ones(query.shape, bool)) < _MAX_THUMBNAIL_RESIDUAL

    def build_pairs() -> Archive:
        matches = filter(has_editing_evidence, match_portraits(portraits, portraits, aligned=aligned))
        pairs = [(match.query_index, match.reference_index) for match in matches]
        return Archive(arrays={"pairs": np.array(pairs, int).reshape(-1, 2)})

    entry = CacheEntry.from_inputs("near-duplicates", __name__, portraits, framings, aligned)
    return entry.get_or_build(build_pairs).arrays["pairs"]


def match_portraits(
    queries: np.ndarray, references: np.ndarray, *, aligned: bool = False
) -> list[PortraitMatch]:
    """Return the pairs of uint8 portraits (N, 64, 64) in which the query is a copy of the reference.

    Args:
        aligned: Whether landmarks have aligned the portraits. If not, a query may be a crop.
    """
    candidates = find_candidates(queries, references, aligned=aligned)
    is_symmetric = aligned and queries is references
    pairs = [
        (query, reference)
        for query, reference in candidates
        if not (is_symmetric and query > reference and (reference, query) in candidates)
    ]

    def register_pair(pair: tuple[int, int]) -> PortraitMatch:
        query, reference = pair
        residual, is_reframed = _register_portraits(queries[query], references[reference], candidates[pair])
        return PortraitMatch(query, reference, residual, is_reframed)

    with limit_blas_threads():
        return [match for match in map_in_threads(register_pair, pairs) if match.residual < _MAX_RESIDUAL]


def _register_portraits(query: np.ndarray, reference: np.ndarray, view: np.ndarray) -> tuple[float, bool]:
    """Refine `view` by ECC maximization (Evangelidis and Psarakis, 2008).

    Returns:
        The residual, which is 1 if registration fails, and whether the view reframes the image.
    """
    query_mask, reference_mask = (
        cv2.erode(np.sign(portrait), _BORDER_KERNEL, borderValue=0) for portrait in (query, reference)
    )
    query_detail = _compute_normalized_detail(query) * query_mask
    reference_detail = _compute_normalized_detail(reference) * reference_mask
    try:
        correlation, view = cv2.findTransformECC(
            query_detail, reference_detail, view.copy(), cv2.MOTION_AFFINE, _ECC_CRITERIA
        )
    except cv2.error:  # it did not converge
        return 1.0, False
    overlap_mask = query_mask * apply_view(reference_mask, view, cv2.INTER_NEAREST) > 0
    if correlation < _MIN_CORRELATION or overlap_mask.mean() < _MIN_OVERLAP:
        return 1.0, False
    registered = apply_view(reference.astype(np.float32), view, cv2.INTER_CUBIC)
    is_reframed = bool(np.abs(view[:, :2] - np.eye(2)).max() > _MIN_REFRAMING)
    return _compute_residual(query, registered, overlap_mask), is_reframed


def _compute_residual(query: np.ndarray, reference: np.ndarray, mask: np.ndarray) -> float:
    """Return the relative RMS error of predicting the query's detail from the reference, inside `mask`.

    The prediction is the least-squares tone curve and sharpening. The error is a median over local
    neighborhoods, so that a retouched spot does not raise it.
    """
    blurred = [blur_image(reference, sigma) for sigma in _BASIS_SIGMAS]
    tone_mapped = [255 * (blurred[0] / 255) ** exponent for exponent in _BASIS_EXPONENTS]
    basis = np.stack([_compute_detail(image)[mask] for image in (*blurred, *tone_mapped)], axis=1)
    detail = _compute_detail(query) * mask
    error = detail.copy()
    error[mask] -= basis @ np.linalg.lstsq(basis, detail[mask])[0]
    error_energy = blur_image(error**2, _ENERGY_SIGMA)[mask]
    detail_energy = blur_image(detail**2, _ENERGY_SIGMA)[mask]
    return float(np.sqrt(np.median((error_energy + 1e-6) / _add_energy_floor(detail_energy))))


def _compute_normalized_detail(image: np.ndarray) -> np.ndarray:
    """Return the detail at uniform local contrast, so that no single edge dominates the registration."""
    detail = _compute_detail(image)
    return detail / np.sqrt(_add_energy_floor(blur_image(detail**2, _ENERGY_SIGMA)))


def _compute_detail(image: np.ndarray) -> np.ndarray:
    """Return a difference of Gaussians, float32 (H, W)."""
    fine_sigma, coarse_sigma = _DETAIL_SIGMAS
    return blur_image(image, fine_sigma) - blur_image(image, coarse_sigma)


def _add_energy_floor(energy: np.ndarray) -> np.ndarray:
    """Return a divisor that does not amplify the noise of flat regions."""
    return energy + 0.1 * energy.mean() + 1e-6

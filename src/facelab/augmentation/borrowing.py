"""Transferring the pose, lighting, fine detail and background of donor faces to a real image."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from facelab.augmentation.warping import flip_selected, remap_image, sample_affine_maps
from facelab.data.faces import Faces
from facelab.parallel import map_in_threads
from facelab.storage.archive import Archive
from facelab.storage.cache import CacheEntry
from facelab.vision.alignment import convert_to_gray
from facelab.vision.geometry import Size, blur_image, resize_image, resize_images

_WORKING_SIZE = (64, 48)  # the widths below are in pixels at this size
_FLOW_SIGMA, _LIGHTING_SIGMA = 4, 6
_POSE_GAIN, _DETAIL_GAIN = 1.2, 0.3  # chosen on held-out training images
_WARP_FRACTION = 4 / 7  # of `strength`; the borrowed pose replaces the rest


def borrow_variation(
    train: Faces, donors: np.ndarray, origins: np.ndarray, flip_mask: np.ndarray, strength: float, seed: int
) -> np.ndarray:
    """Return each of `train.images[origins]` with its donor's variation, then warped. The result is cached.

    Args:
        donors: uint8, shape (N, H, W) or (N, H, W, 3), framed like `train`.
        origins: Rows of `train`, shape (N,).
    """

    def compute_images() -> Archive:
        order = np.argsort(origins, kind="stable")
        indices_by_origin = np.split(order, np.flatnonzero(np.diff(origins[order])) + 1)
        maps = sample_affine_maps(len(order), train.crop.size, _WARP_FRACTION * strength, seed)
        converted = replace(train.crop, size=donors.shape[1:3]).convert_images(donors)
        tasks = (
            (train.images[origins[indices[0]]], converted[indices], [next(maps) for _ in indices])
            for indices in indices_by_origin
        )
        images = np.concatenate(list(map_in_threads(lambda task: apply_donor_variation(*task), tasks)))
        return Archive(arrays={"images": flip_selected(images[np.argsort(order)], flip_mask)})

    inputs = (train.images, donors, origins, flip_mask, strength, seed)
    return (
        CacheEntry.from_inputs("borrowed faces", __name__, *inputs)
        .get_or_build(compute_images)
        .arrays["images"]
    )


def apply_donor_variation(image: np.ndarray, donors: np.ndarray, source_maps: list[np.ndarray]) -> np.ndarray:
    """Return a uint8 version of `image` for each of `donors` (N, ...), warped by that donor's source map.

    Only the differences among the donors are transferred. What they share is a drift to the average face.
    """
    size = image.shape[:2]
    (gray_image,) = convert_to_gray(resize_image(image, _WORKING_SIZE)[None])
    gray_donors = convert_to_gray(resize_images(donors, _WORKING_SIZE))
    flows = _subtract_mean(np.stack([_estimate_flow(gray_image, donor) for donor in gray_donors]))
    lightings = _subtract_mean(
        np.stack(list(map(_estimate_log_lighting, gray_donors))) - _estimate_log_lighting(gray_image)
    )
    details = gray_donors - gray_donors.mean(axis=0, dtype=np.float32)
    flow_to_offset = _POSE_GAIN * np.array(
        [size[1] / _WORKING_SIZE[1], 1j * size[0] / _WORKING_SIZE[0]], np.complex64
    )
    outputs = []
    for index, (flow, lighting, detail, source_map) in enumerate(
        zip(flows, lightings, details, source_maps, strict=True)
    ):
        face = np.atleast_3d(remap_image(image, source_map + resize_image(flow, size) @ flow_to_offset))
        face = face * np.exp(resize_image(lighting, size))[..., None]
        face += _DETAIL_GAIN * resize_image(detail - blur_image(detail, _LIGHTING_SIGMA), size)[..., None]
        if index % 4 in (1, 2):  # half of the flipped images, and half of the others
            face += _get_background_mask(size)[..., None] * (
                np.atleast_3d(resize_image(donors[index], size)) - face
            )
        outputs.append(face.reshape(image.shape))
    return np.round(outputs).clip(0, 255).astype(np.uint8)


@cache
def _get_background_mask(size: Size) -> np.ndarray:
    """Return weights that are 0 on the face and rise to 1 outside its oval."""
    y, x = (np.linspace(-1, 1, side_length, dtype=np.float32) for side_length in size)
    return np.clip(6 * (np.hypot(y[:, None] / 1.08, x / 0.94) - 0.95), 0, 1)


def _subtract_mean(values: np.ndarray) -> np.ndarray:
    """Center `values` on a mean that includes one zero, so that a single donor still has an effect."""
    return values - values.sum(axis=0) / np.float32(len(values) + 1)


def _estimate_flow(image: np.ndarray, donor: np.ndarray) -> np.ndarray:
    """Return a smooth optical flow (H, W, 2) (Farnebäck, 2003).

    A finer one would copy the donor's identity.
    """
    flow = cv2.calcOpticalFlowFarneback(
        _normalize_contrast(donor),
        _normalize_contrast(image),
        None,
        pyr_scale=0.5,
        levels=2,
        winsize=21,
        iterations=3,
        poly_n=5,
        poly_sigma=1.1,
        flags=0,
    )
    return blur_image(flow, _FLOW_SIGMA)


def _normalize_contrast(image: np.ndarray) -> np.ndarray:
    detail = image - blur_image(image, _FLOW_SIGMA)
    return np.clip(128 + 48 * detail / np.sqrt(blur_image(detail**2, _LIGHTING_SIGMA) + 25), 0, 255).astype(
        np.uint8
    )


def _estimate_log_lighting(image: np.ndarray) -> np.ndarray:
    return np.log(blur_image(image, _LIGHTING_SIGMA) + 8)

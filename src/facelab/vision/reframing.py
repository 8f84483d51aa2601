"""Converting aligned faces from one crop to another."""

import numpy as np

from facelab.vision.alignment import Crop
from facelab.vision.geometry import get_window_transform, invert_transform, warp_image


def reframe_images(images: np.ndarray, source: Crop, target: Crop) -> np.ndarray:
    """Warp uint8 `images` (N, *source.shape) to RGB at `target`'s window and size, repeating the edges."""
    to_template = invert_transform(get_window_transform(source.window, source.size))
    transform = get_window_transform(target.window, target.size) @ to_template
    reframed = np.stack([warp_image(image, transform, target.size) for image in images])
    return reframed if reframed.ndim == 4 else np.repeat(reframed[..., None], 3, axis=3)

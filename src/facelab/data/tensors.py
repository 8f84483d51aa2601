"""Conversion between uint8 images and the tensors that networks take."""

import numpy as np
import torch
from torch import Tensor


def convert_to_tensor(images: np.ndarray | Tensor) -> Tensor:
    """Convert pixels in [0, 255], shape (N, H, W) or (N, H, W, 3), to (N, C, H, W) in [-1, 1]."""
    pixels = images if isinstance(images, Tensor) else torch.tensor(images)
    pixels = pixels[..., None] if pixels.ndim == 3 else pixels
    return pixels.permute(0, 3, 1, 2) / 127.5 - 1


def convert_to_pixels(images: Tensor) -> np.ndarray:
    """Convert (N, C, H, W) in [-1, 1] to uint8 of shape (N, H, W) or (N, H, W, 3)."""
    pixels = ((images.float() + 1) * 127.5).round().clamp(0, 255).byte()
    return pixels.permute(0, 2, 3, 1).squeeze(3).contiguous().cpu().numpy()


def get_tensor_shape(images: np.ndarray) -> tuple[int, int, int]:
    """Return (channels, height, width) for `images` of shape (N, H, W) or (N, H, W, 3)."""
    return 3 if images.ndim == 4 else 1, images.shape[1], images.shape[2]

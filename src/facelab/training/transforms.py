"""Random flips and affine warps of training batches, on the batch's device.

`augmentation.warping` is the counterpart for uint8 arrays, in jobs that do not import torch.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from facelab.training.precision import disable_autocast

WARP_PARAM_COUNT = 5  # flip, rotation, scale, x shift, y shift
_MAX_ROTATION = 0.12  # radians
_MAX_LOG_SCALE = 0.08
_MAX_SHIFT_X, _MAX_SHIFT_Y = 0.08, 0.06  # fractions of half the width and half the height


def sample_warp_params(count: int, device: torch.device, probability: float = 1.0) -> Tensor:
    """Return random parameters for `warp_batch`, shape (count, 5).

    Column 0 is 1 for the half of the rows that are flipped. With `probability`, a row's other columns are
    uniform in [-1, 1], and otherwise 0.
    """
    uniform = torch.rand(count, WARP_PARAM_COUNT + 1, device=device)
    affine = (2 * uniform[:, 1:-1] - 1) * (uniform[:, -1:] < probability)
    return torch.cat([uniform[:, :1].round(), affine], dim=1)


def warp_batch(images: Tensor, params: Tensor) -> Tensor:
    """Flip and warp `images` (N, C, H, W), in [-1, 1], by `params` (N, 5). Zeros are the identity."""
    aspect = images.shape[2] / images.shape[3]
    flip, rotation, log_scale, shift_x, shift_y = params.unbind(dim=1)
    sign, angle, scale = 1 - 2 * flip, _MAX_ROTATION * rotation, (_MAX_LOG_SCALE * log_scale).exp()
    cos, sin = angle.cos() * scale, angle.sin() * scale
    entries = [
        cos * sign,
        -sin * aspect * sign,
        _MAX_SHIFT_X * shift_x,
        sin / aspect,
        cos,
        _MAX_SHIFT_Y * shift_y,
    ]
    with disable_autocast(images.device):  # bfloat16 cannot address single pixels
        grid = F.affine_grid(
            torch.stack(entries, dim=1).view(-1, 2, 3), list(images.shape), align_corners=False
        )
        mode = "bilinear" if images.is_mps else "bicubic"  # MPS has no bicubic mode
        return F.grid_sample(images, grid, mode, "reflection", align_corners=False).clamp(-1, 1)

"""The Context-UNet: a residual U-Net whose blocks are modulated by the time, the identity and the warp."""

from collections.abc import Sequence
from math import prod

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from facelab.diffusion.conditioning import Context
from facelab.diffusion.preconditioning import Shape
from facelab.errors import require, require_count
from facelab.training.transforms import WARP_PARAM_COUNT

_TIME_FREQUENCY_COUNT = 16
_NORM_GROUP_COUNT = 8
_EMBEDDING_MAP_CHANNELS = 16


class _Float32GroupNorm(nn.GroupNorm):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.float()).to(input.dtype)  # the CPU's bfloat16 kernel is much slower


class ResidualBlock(nn.Module):
    """Two 3×3 convolutions, with a scale and shift between them that the condition vector sets."""

    def __init__(self, in_channels: int, out_channels: int, condition_size: int) -> None:
        super().__init__()
        norm = _Float32GroupNorm(_NORM_GROUP_COUNT, in_channels)
        self.in_layers = nn.Sequential(norm, nn.SiLU(), nn.Conv2d(in_channels, out_channels, 3, padding=1))
        self.modulation = nn.Linear(condition_size, 2 * out_channels)
        self.out_conv = nn.Conv2d(out_channels, out_channels, 3, padding=1)
        self.shortcut = (
            nn.Identity() if in_channels == out_channels else nn.Conv2d(in_channels, out_channels, 1)
        )
        nn.init.zeros_(self.out_conv.weight)

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        scale, shift = self.modulation(condition)[:, :, None, None].chunk(2, dim=1)
        return self.shortcut(x) + self.out_conv(F.silu(torch.addcmul(shift, self.in_layers(x), 1 + scale)))


class ContextUNet(nn.Module):
    """Map `n_inputs` images, concatenated along the channels, to one image.

    The identity comes from `context.labels` if `people` is positive, from `context.embeddings` if
    `embedding_size` is, and otherwise from `context.references`, as in priors of formats 1 and 2.

    Args:
        shape: Channels, height and width of one image.
        people: The number of identity labels.
        features: The channels of the first level, which `multipliers` scale for each level.
        patch: The side length of the pixel blocks that are folded into channels at the input.
        context_size: The size of a label's learned vector or, with embeddings, of the condition vector.
    """

    has_first_block = True
    has_label_maps = False

    def __init__(
        self,
        shape: Shape,
        people: int,
        n_inputs: int = 1,
        features: int = 32,
        multipliers: Sequence[int] = (1, 2, 4),
        patch: int = 2,
        context_size: int = 64,
        embedding_size: int = 0,
    ) -> None:
        super().__init__()
        _check_sizes(features, multipliers, patch, context_size)
        channels, height, width = shape
        widths, stride = (
            [features * multiplier for multiplier in multipliers],
            patch * 2 ** (len(multipliers) - 1),
        )
        self.patch, self.padding = patch, (0, -width % stride, 0, -height % stride)
        grids = [
            (-(-height // stride) << level, -(-width // stride) << level)
            for level in reversed(range(len(widths)))
        ]
        self.uses_references = not (people or embedding_size)

        self.label_embedding = nn.Embedding(people, context_size) if people else None
        input_size = (
            2 * _TIME_FREQUENCY_COUNT + WARP_PARAM_COUNT + 1 + (context_size if people else embedding_size)
        )
        condition_size = context_size if embedding_size else 4 * features
        self.condition_mlp = nn.Sequential(
            nn.Linear(input_size, condition_size),
            nn.SiLU(),
            nn.Linear(condition_size, condition_size),
            nn.SiLU(),
        )
        self.conv_in = nn.Conv2d(
            (n_inputs + self.uses_references) * channels * patch**2, widths[0], 3, padding=1
        )
        # Faces are aligned, so position predicts content, which convolutions alone learn slowly.
        self.position_map = nn.Parameter(torch.zeros(1, widths[0], *grids[0]))
        self.down_blocks = nn.ModuleList(
            ResidualBlock(inputs, outputs, condition_size) if level or self.has_first_block else _NoBlock()
            for level, (inputs, outputs) in enumerate(zip(widths[:1] + widths, widths, strict=False))
        )
        self.middle_block = ResidualBlock(widths[-1], widths[-1], condition_size)
        self.channel_projections = nn.ModuleList(
            nn.Conv2d(inputs, outputs, 1) for inputs, outputs in zip(widths[1:], widths, strict=False)
        )
        self.up_blocks = nn.ModuleList(ResidualBlock(size, size, condition_size) for size in widths[:-1])
        map_input_size = (
            context_size if people and self.has_label_maps and len(widths) > 1 else embedding_size
        )
        self.embedding_maps = _EmbeddingMaps(map_input_size, widths, grids) if map_input_size else None
        self.conv_out = nn.Conv2d(widths[0], channels * patch**2, 3, padding=1)
        self.input_gate = nn.Linear(condition_size, 1)
        for weight in (*self.conv_out.parameters(), *self.input_gate.parameters()):
            nn.init.zeros_(weight)

    def forward(self, inputs: Tensor, time: Tensor, context: Context) -> Tensor:
        """Map `inputs` (N, n_inputs·C, H, W) at `time` (N,), from 0 for clean to 1, to (N, C, H, W)."""
        condition_mask, x = context.given[:, None], inputs
        angles = time[:, None] * 10 ** torch.linspace(0, 2, _TIME_FREQUENCY_COUNT, device=time.device)
        conditions = [angles.sin(), angles.cos(), context.warps, condition_mask]
        if self.label_embedding is not None:
            conditions.append(self.label_embedding(context.labels) * condition_mask)
        elif context.embeddings is not None:
            conditions.append(context.embeddings * condition_mask)
        else:
            x = torch.cat([inputs, context.references * condition_mask[..., None, None]], dim=1)
        condition = self.condition_mlp(torch.cat(conditions, dim=1))

        x = F.pixel_unshuffle(F.pad(x, self.padding), self.patch)
        x = self.conv_in(x.contiguous(memory_format=torch.channels_last))
        x = x + self.position_map.to(x.dtype)
        skips = []
        for level, block in enumerate(self.down_blocks):
            if level:
                x = F.avg_pool2d(x, 2)
                x = x + self.embedding_maps(conditions[-1], level).to(x.dtype) if self.embedding_maps else x
            x = block(x, condition)
            skips.append(x)
        x = self.middle_block(skips.pop(), condition)
        for projection, block in zip(self.channel_projections[::-1], self.up_blocks[::-1], strict=True):
            x = block(F.interpolate(projection(x), scale_factor=2.0) + skips.pop(), condition)
        output = F.pixel_shuffle(self.conv_out(x), self.patch)[..., : inputs.shape[2], : inputs.shape[3]]
        return output.float() + self.input_gate(condition)[..., None, None] * inputs[:, : output.shape[1]]


class CompactUNet(ContextUNet):
    """A `ContextUNet` that takes a quarter less time, for labeled faces on a CPU.

    It has no residual block on the way down at the first level, where a block costs the most. To keep the
    identity, it also adds a learned map of the label at the last level.
    """

    has_first_block = False
    has_label_maps = True


class _NoBlock(nn.Module):
    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        return x


class _EmbeddingMaps(nn.Module):
    """What each lower level adds to its input: a position map and, at the last, a map of the embedding."""

    def __init__(self, embedding_size: int, widths: Sequence[int], grids: Sequence[tuple[int, int]]) -> None:
        super().__init__()
        require(
            len(widths) > 1, "conditioning on embeddings needs at least two diffusion.network.multipliers"
        )
        self.position_maps = nn.ParameterList(
            torch.zeros(1, size, *grid) for size, grid in zip(widths, grids[1:], strict=False)
        )
        self.map_shape = (*grids[-1], _EMBEDDING_MAP_CHANNELS)
        self.spatial_projection = nn.Linear(embedding_size, prod(self.map_shape), bias=False)
        self.channel_projection = nn.Linear(_EMBEDDING_MAP_CHANNELS, widths[-2], bias=False)

    def forward(self, embeddings: Tensor, level: int) -> Tensor:
        if level < len(self.position_maps):
            return self.position_maps[level - 1]
        maps = self.channel_projection(self.spatial_projection(embeddings).view(-1, *self.map_shape))
        return self.position_maps[-1] + maps.permute(0, 3, 1, 2)


def _check_sizes(features: int, multipliers: Sequence[int], patch: int, context_size: int) -> None:
    is_list = isinstance(multipliers, list | tuple) and multipliers
    require(is_list, f"diffusion.network.multipliers must be a list of integers, not {multipliers!r}")
    for name, value in (("features", features), ("patch", patch), ("context_size", context_size)):
        require_count(f"diffusion.network.{name}", value)
    for multiplier in multipliers:
        require_count("each of diffusion.network.multipliers", multiplier)
    require(
        features % _NORM_GROUP_COUNT == 0,
        f"diffusion.network.features must be a multiple of {_NORM_GROUP_COUNT}, not {features}",
    )

"""All of SFace's work between two pointwise convolutions, in one pass over the feature map.

Feature maps have the shape (height, width, channels).
"""

import numpy as np

from facelab.jit import compile_kernel

ZERO_POINT = 128  # a quantized activation is `ZERO_POINT + value / scale`, from 1 to 255
_MAX_LEVEL = np.float32(ZERO_POINT - 1)
_ZERO = np.float32(0)
_MAGNITUDE_BITS = 0x7FFFFFFF  # of a float32; they compare as integers, which vectorizes
_MIN_MAGNITUDE = np.float32(1e-20).view(np.int32)
_compile = compile_kernel(fastmath=True, error_model="numpy")


@_compile
def activate_row(sums: np.ndarray, pixel_scales: np.ndarray, params: np.ndarray, out: np.ndarray) -> None:
    """Dequantize one row of a convolution's `sums` (W, C), and write its PReLU to float32 `out` (W, C).

    Args:
        pixel_scales: float32 (W,), with which the convolution's input was quantized.
        params: float32 (4, C): the sums of an input of zeros, the weights' scales, the bias, the slope.
    """
    for x in range(sums.shape[0]):
        pixel_scale = pixel_scales[x]
        for channel in range(sums.shape[1]):
            centered_sum = np.float32(sums[x, channel]) - params[0, channel]
            value = centered_sum * pixel_scale * params[1, channel] + params[2, channel]
            out[x, channel] = max(value, _ZERO) + params[3, channel] * min(value, _ZERO)


@_compile
def apply_depthwise_layer(
    sums: np.ndarray, pixel_scales: np.ndarray, input_params: np.ndarray, params: np.ndarray, stride: int
) -> tuple[np.ndarray, np.ndarray]:
    """Apply `activate_row`, a 3×3 depthwise convolution and a PReLU, and quantize each output pixel.

    Args:
        sums: Shape (S, S, C), with `pixel_scales` (S, S) and `input_params` as for `activate_row`.
        params: float32 (11, C): the nine weights row by row, the bias, the slope.

    Returns:
        uint8 (S / stride, S / stride, C), and each pixel's float32 scale.
    """
    side_length, _, channel_count = sums.shape
    output_side = side_length // stride
    quantized = np.empty((output_side, output_side, channel_count), np.uint8)
    output_scales = np.empty((output_side, output_side), np.float32)
    rows = np.zeros((3, side_length + 2, channel_count), np.float32)  # a ring buffer, padded with zeros
    for y in range(side_length + 1):
        if y < side_length:
            activate_row(sums[y], pixel_scales[y], input_params, rows[y % 3, 1:])
        else:
            rows[y % 3] = 0
        if y and (y - 1) % stride == 0:
            above, center, below, output_y = (
                rows[(y - 2) % 3],
                rows[(y - 1) % 3],
                rows[y % 3],
                (y - 1) // stride,
            )
            _convolve_row(above, center, below, params, stride, quantized[output_y], output_scales[output_y])
    return quantized, output_scales


@_compile
def _convolve_row(
    above: np.ndarray,
    center: np.ndarray,
    below: np.ndarray,
    params: np.ndarray,
    stride: int,
    quantized: np.ndarray,
    pixel_scales: np.ndarray,
) -> None:
    output_width, channel_count = quantized.shape
    pixel = np.empty(channel_count, np.float32)
    pixel_bits = pixel.view(np.int32)
    for x in range(output_width):
        left = np.uint64(x * stride)  # an unsigned index needs no check for wraparound
        for channel in range(channel_count):
            value = params[9, channel]
            for offset in range(3):
                column = left + np.uint64(offset)
                value += above[column, channel] * params[offset, channel]
                value += center[column, channel] * params[3 + offset, channel]
                value += below[column, channel] * params[6 + offset, channel]
            pixel[channel] = max(value, _ZERO) + params[10, channel] * min(value, _ZERO)
        max_bits = _MIN_MAGNITUDE
        for channel in range(channel_count):
            max_bits = max(max_bits, np.int32(pixel_bits[channel] & _MAGNITUDE_BITS))
        pixel_scales[x] = np.int32(max_bits).view(np.float32) / _MAX_LEVEL
        inverse_scale = np.float32(1) / pixel_scales[x]
        for channel in range(channel_count):
            level = pixel[channel] * inverse_scale + np.float32(ZERO_POINT + 0.5)
            quantized[x, channel] = np.uint8(np.int32(level))

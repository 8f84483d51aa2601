"""SFace with its pointwise convolutions, which are 95% of its arithmetic, in 8-bit integers.

Weights have a scale for each output channel. Activations have one for each pixel, found at run time, so
nothing is calibrated on data and no value is clipped.
"""

from typing import Any, NamedTuple

import numpy as np

from facelab.features.sface_kernels import ZERO_POINT, activate_row, apply_depthwise_layer
from facelab.features.sface_network import EMBEDDING_SIZE, INPUT_SIDE, ConvolutionLayer, read_weights
from facelab.storage.onnx_graph import INPUT_NAME, GraphBuilder
from facelab.storage.onnx_sessions import create_session

_MAX_WEIGHT_LEVEL = 63  # AVX2 adds two products in 16 bits, which 8-bit weights could overflow


class _Block(NamedTuple):
    """A depthwise and a pointwise layer. See `sface_kernels` for the arrays."""

    depthwise_params: np.ndarray
    stride: int
    pointwise_session: Any  # from uint8 (pixels, in_channels) to int32 (pixels, out_channels)
    pointwise_params: np.ndarray


class QuantizedSFace:
    """Runs the arrays that `quantize_network` returns. Several threads may share it."""

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self._stem_session, self._stem_params = (
            create_session(arrays["stem"].tobytes()),
            arrays["stem_params"],
        )
        self._head_session = create_session(arrays["head"].tobytes())
        self._blocks = [
            _Block(
                arrays[f"{index}/depthwise_params"],
                stride,
                create_session(arrays[f"{index}/pointwise"].tobytes()),
                arrays[f"{index}/pointwise_params"],
            )
            for index, stride in enumerate(arrays["strides"].tolist())
        ]

    def compute_embeddings(self, faces: np.ndarray) -> np.ndarray:
        """Return the raw embeddings (N, 128) of normalized float32 `faces` (N, 3, 112, 112)."""
        features = np.stack([self._compute_features(face) for face in faces])
        return self._head_session.run(None, {INPUT_NAME: features})[0]

    def _compute_features(self, face: np.ndarray) -> np.ndarray:
        """Return the last feature map, flattened. One face at a time stays in the processor's cache."""
        sums = self._stem_session.run(None, {INPUT_NAME: face[None]})[0][0]
        pixel_scales, params = np.ones(sums.shape[:2], np.float32), self._stem_params
        for block in self._blocks:
            quantized, pixel_scales = apply_depthwise_layer(
                sums, pixel_scales, params, block.depthwise_params, block.stride
            )
            pixels = quantized.reshape(pixel_scales.size, -1)
            sums = block.pointwise_session.run(None, {INPUT_NAME: pixels})[0].reshape(*pixel_scales.shape, -1)
            params = block.pointwise_params
        features = np.empty((pixel_scales.size, sums.shape[-1]), np.float32)
        activate_row(sums.reshape(features.shape), pixel_scales.ravel(), params, features)
        return features.ravel()


def quantize_network(model_file: bytes) -> dict[str, np.ndarray]:
    """Return the serialized graphs and the parameters of `QuantizedSFace`, from SFace's ONNX file."""
    weights = read_weights(model_file)
    stem, depthwise_layers, pointwise_layers = weights.layers[0], weights.layers[1::2], weights.layers[2::2]
    arrays = {
        "stem": _build_stem_graph(stem),
        "stem_params": np.stack([np.zeros_like(stem.bias), np.ones_like(stem.bias), stem.bias, stem.slope]),
        "head": _build_head_graph(weights.head_weight, weights.head_bias, len(weights.layers[-1].bias)),
        "strides": np.array([layer.stride for layer in depthwise_layers]),
    }
    for index, (depthwise, pointwise) in enumerate(zip(depthwise_layers, pointwise_layers, strict=True)):
        taps = depthwise.weight.reshape(len(depthwise.bias), -1).T
        arrays[f"{index}/depthwise_params"] = np.vstack([taps, depthwise.bias, depthwise.slope]).copy("C")
        arrays[f"{index}/pointwise"], arrays[f"{index}/pointwise_params"] = _quantize_pointwise_layer(
            pointwise
        )
    return arrays


def _build_stem_graph(layer: ConvolutionLayer) -> np.ndarray:
    graph = GraphBuilder()
    sums = graph.add_node("Conv", INPUT_NAME, layer.weight, pads=[layer.padding] * 4)
    channels_last = graph.add_node("Transpose", sums, perm=[0, 2, 3, 1])
    output_shape = (INPUT_SIDE, INPUT_SIDE, len(layer.bias))
    return np.frombuffer(
        graph.serialize_model((3, INPUT_SIDE, INPUT_SIDE), channels_last, output_shape), np.uint8
    )


def _build_head_graph(weight: np.ndarray, bias: np.ndarray, channel_count: int) -> np.ndarray:
    channels_last = weight.reshape(EMBEDDING_SIZE, channel_count, -1).transpose(0, 2, 1).reshape(weight.shape)
    graph = GraphBuilder()
    embeddings = graph.add_node("Gemm", INPUT_NAME, channels_last, bias, transB=1)
    return np.frombuffer(graph.serialize_model(weight.shape[1:], embeddings, [EMBEDDING_SIZE]), np.uint8)


def _quantize_pointwise_layer(layer: ConvolutionLayer) -> tuple[np.ndarray, np.ndarray]:
    """Return the graph of its integer matrix product, and the parameters for `activate_row`."""
    weight = layer.weight[:, :, 0, 0].T
    scales = np.abs(weight).max(axis=0) / _MAX_WEIGHT_LEVEL
    quantized = np.round(weight / scales).astype(np.int8)
    graph = GraphBuilder()
    sums = graph.add_node("MatMulInteger", INPUT_NAME, quantized)
    model = graph.serialize_model(weight.shape[:1], sums, weight.shape[1:], np.uint8, np.int32)
    params = np.stack([ZERO_POINT * quantized.sum(axis=0), scales, layer.bias, layer.slope])
    return np.frombuffer(model, np.uint8), params.astype(np.float32)

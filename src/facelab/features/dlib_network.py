"""dlib's face network as an ONNX graph, read from its maker's file."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from facelab.storage.onnx_graph import INPUT_NAME, GraphBuilder

EMBEDDING_SIZE = 128
_INPUT_SHAPE = (3, 150, 150)
_STEM_CHANNELS, _STEM_OUTPUT_SIDE = 32, 35
# A layer's name; for the last layer, its two sizes; and the version of the tensor that follows.
_LAYER_HEADER = re.compile(rb"(?:con_4|affine_|fc_2\x01\x80\x02\x00\x01)\x01\x02")


class _ResidualBlock(NamedTuple):
    channel_count: int
    stride: int = 1


_RESIDUAL_BLOCKS = [
    *[_ResidualBlock(32)] * 3,
    _ResidualBlock(64, stride=2),
    *[_ResidualBlock(64)] * 3,
    _ResidualBlock(128, stride=2),
    *[_ResidualBlock(128)] * 2,
    _ResidualBlock(256, stride=2),
    *[_ResidualBlock(256)] * 2,
    _ResidualBlock(256, stride=2),
]


def convert_to_onnx(model_file: bytes) -> bytes:
    """Return the graph from normalized faces (N, 3, 150, 150) to raw embeddings (N, 128)."""
    graph = _DlibGraphBuilder(_iterate_tensors(model_file))
    features = graph.add_convolution(INPUT_NAME, 3, _STEM_CHANNELS, kernel_side=7, stride=2)
    features = graph.add_node(
        "MaxPool", graph.add_node("Relu", features), kernel_shape=[3, 3], strides=[2, 2]
    )
    channel_count, side_length = _STEM_CHANNELS, _STEM_OUTPUT_SIDE
    for block in _RESIDUAL_BLOCKS:
        residual = graph.add_convolution(features, channel_count, block.channel_count, stride=block.stride)
        residual = graph.add_node("Relu", residual)
        residual = graph.add_convolution(residual, block.channel_count, block.channel_count)
        if block.stride == 2:  # the two branches then differ in shape, and dlib pads the smaller with zeros
            features = graph.add_node("AveragePool", features, kernel_shape=[2, 2], strides=[2, 2])
            features = graph.add_padding(features, channels=block.channel_count - channel_count)
            residual = graph.add_padding(residual, pixels=side_length // 2 - (side_length - 1) // 2)
            side_length //= 2
        features = graph.add_node("Relu", graph.add_node("Add", residual, features))
        channel_count = block.channel_count
    pooled = graph.add_node("Flatten", graph.add_node("GlobalAveragePool", features))
    embeddings = graph.add_node("MatMul", pooled, next(graph.tensors).reshape(channel_count, EMBEDDING_SIZE))
    return graph.serialize_model(_INPUT_SHAPE, embeddings, [EMBEDDING_SIZE])


def _iterate_tensors(model_file: bytes) -> Iterator[np.ndarray]:
    """Yield each layer's flat float32 parameters.

    A tensor is stored as four sizes and then raw floats. A size is a byte with its length, then its bytes.
    """
    offset = 0
    while header := _LAYER_HEADER.search(model_file, offset):
        offset, value_count = header.end(), 1
        for _ in range(4):
            size_end = offset + 1 + model_file[offset]
            value_count *= int.from_bytes(model_file[offset + 1 : size_end], "little")
            offset = size_end
        tensor = np.frombuffer(model_file, "<f4", value_count, offset)
        yield tensor
        offset += tensor.nbytes


class _DlibGraphBuilder(GraphBuilder):
    """Takes each layer's parameters from `tensors`, in the order of dlib's file."""

    def __init__(self, tensors: Iterator[np.ndarray]) -> None:
        super().__init__()
        self.tensors = tensors

    def add_convolution(
        self, features: str, in_channels: int, out_channels: int, kernel_side: int = 3, stride: int = 1
    ) -> str:
        """Add a convolution with the affine layer after it folded in, and return its output's name."""
        weight, bias = np.split(next(self.tensors), [-out_channels])
        scale, shift = np.split(next(self.tensors), 2)
        weight = weight.reshape(out_channels, in_channels, kernel_side, kernel_side)
        padding = kernel_side // 2 if stride == 1 else 0
        return self.add_node(
            "Conv",
            features,
            weight * scale[:, None, None, None],
            bias * scale + shift,
            strides=[stride] * 2,
            pads=[padding] * 4,
        )

    def add_padding(self, features: str, channels: int = 0, pixels: int = 0) -> str:
        """Append that many zero channels, rows and columns, and return the output's name."""
        padding = np.array([0, 0, 0, 0, 0, channels, pixels, pixels], np.int64)
        return self.add_node("Pad", features, padding) if padding.any() else features

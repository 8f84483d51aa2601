"""SFace's MobileNet: its layers, read from its maker's ONNX file, and a faster graph of the same function."""

from typing import NamedTuple

import numpy as np

from facelab.storage.onnx_graph import INPUT_NAME, GraphBuilder

EMBEDDING_SIZE = 128
INPUT_SIDE = 112
_CONVOLUTION_EPSILON, _HEAD_EPSILON = 1e-3, 2e-5  # of the batch normalizations
_QUANTIZATION_BLOCK_SIZE = 64


class ConvolutionLayer(NamedTuple):
    """A convolution with its batch normalization folded in, followed by a PReLU. All arrays are float32."""

    weight: np.ndarray  # (out_channels, in_channels / groups, kernel_side, kernel_side)
    bias: np.ndarray  # (out_channels,)
    slope: np.ndarray  # (out_channels,), the PReLU's for negative inputs
    stride: int
    groups: int

    @property
    def padding(self) -> int:
        return self.weight.shape[-1] // 2


class SFaceWeights(NamedTuple):
    """The network from normalized RGB faces (N, 3, 112, 112) to raw embeddings (N, 128)."""

    layers: list[ConvolutionLayer]
    head_weight: np.ndarray  # (128, channels × height × width)
    head_bias: np.ndarray  # (128,)


def read_weights(model_file: bytes) -> SFaceWeights:
    """Dequantize the weights in `model_file`, and fold each batch normalization into its linear neighbor."""
    import onnx

    graph = onnx.load_from_string(model_file).graph
    tensors = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    layers = []
    for node in (node for node in graph.node if node.op_type == "Conv"):
        prefix = node.output[0].removesuffix("_conv2d")
        attributes = {entry.name: onnx.helper.get_attribute_value(entry) for entry in node.attribute}
        weight = _dequantize_tensor(tensors, f"{prefix}_conv2d_weight")
        weight = weight.reshape(tensors[f"{prefix}_conv2d_weight_shape"])
        scale, shift = _fold_batch_norm(tensors, f"{prefix}_batchnorm", _CONVOLUTION_EPSILON)
        layers.append(
            ConvolutionLayer(
                weight * scale[:, None, None, None],
                shift,
                slope=tensors[f"{prefix}_relu_gamma"].ravel(),
                stride=attributes["strides"][0],
                groups=attributes["group"],
            )
        )
    weight, bias = (_dequantize_tensor(tensors, f"pre_fc1_{name}") for name in ("weight", "bias"))
    input_scale, input_shift = (
        np.repeat(values, weight.shape[1] // len(values))
        for values in _fold_batch_norm(tensors, "bn1", _HEAD_EPSILON)
    )
    output_scale, output_shift = _fold_batch_norm(tensors, "fc1", _HEAD_EPSILON)
    return SFaceWeights(
        layers,
        head_weight=output_scale[:, None] * weight * input_scale,
        head_bias=output_scale * (weight @ input_shift + bias) + output_shift,
    )


def convert_to_onnx(model_file: bytes) -> bytes:
    """Return a graph of the network that onnxruntime runs twice as fast as its maker's.

    onnxruntime leaves its blocked memory layout around every PRelu node. So PReLU(x) is written as
    (1 - slope) · (ReLU(x) + slope / (1 - slope) · x): the sum is a 1×1 depthwise convolution with a fused
    addition, and the factor in front moves into the next layer's weights.
    """
    weights, graph = read_weights(model_file), GraphBuilder()
    features, input_scale = INPUT_NAME, np.ones(3, np.float32)
    for layer in weights.layers:
        channel_count = len(layer.bias)
        weight = layer.weight * input_scale.reshape(layer.groups, -1, 1, 1)
        features = graph.add_node(
            "Conv",
            features,
            weight,
            layer.bias,
            strides=[layer.stride] * 2,
            pads=[layer.padding] * 4,
            group=layer.groups,
        )
        input_scale = 1 - layer.slope
        linear_weight = (layer.slope / input_scale).reshape(channel_count, 1, 1, 1)
        linear_term = graph.add_node("Conv", features, linear_weight, group=channel_count)
        features = graph.add_node("Add", linear_term, graph.add_node("Relu", features))
    head_weight = weights.head_weight.reshape(EMBEDDING_SIZE, len(input_scale), -1) * input_scale[:, None]
    embeddings = graph.add_node(
        "Gemm",
        graph.add_node("Flatten", features),
        head_weight.reshape(EMBEDDING_SIZE, -1),
        weights.head_bias,
        transB=1,
    )
    return graph.serialize_model((3, INPUT_SIDE, INPUT_SIDE), embeddings, [EMBEDDING_SIZE])


def _dequantize_tensor(tensors: dict[str, np.ndarray], name: str) -> np.ndarray:
    """Return the float32 tensor `name`, which has a scale and a zero point for each block of a row."""
    quantized = tensors[f"{name}_quantized"]
    block_indices = np.arange(quantized.shape[-1]) // _QUANTIZATION_BLOCK_SIZE
    scales, zero_points = (tensors[f"{name}_{part}"][..., block_indices] for part in ("scales", "zero_point"))
    return (quantized.astype(np.float32) - zero_points) * scales


def _fold_batch_norm(
    tensors: dict[str, np.ndarray], name: str, epsilon: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the scale and the shift that the batch normalization `name` applies to each channel."""
    scale = tensors[f"{name}_gamma"] / np.sqrt(tensors[f"{name}_moving_var"] + epsilon)
    return scale, tensors[f"{name}_beta"] - scale * tensors[f"{name}_moving_mean"]

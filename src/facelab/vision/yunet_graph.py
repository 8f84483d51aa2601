"""YuNet's ONNX graph, rewritten for any input size and with one output."""

from typing import Any

import numpy as np

from facelab.storage.onnx_graph import INPUT_NAME, GraphBuilder

STRIDES = (8, 16, 32)
_HEADS = ("bbox", "kps", "cls", "obj")  # with 4, 10, 1 and 1 channels
_HEAD_CHANNEL_COUNT = 16


def convert_to_onnx(model_file: bytes) -> bytes:
    """Return a graph from float32 BGR images (N, 3, H, W) to predictions (N, cells, 16).

    The cells are those of each of `STRIDES` in turn, row by row. A prediction holds the box, the
    landmarks, and the logits of the class score and of the objectness. The four heads of a level are
    merged into one, since the overhead of their many small nodes matters in a close-up.
    """
    import onnx

    graph = onnx.load_from_string(model_file).graph
    graph.node[0].input[0] = INPUT_NAME
    builder = GraphBuilder(graph.node, graph.initializer)
    tensors = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    producers = {node.output[0]: node for node in graph.node}

    def find_convolution(value_name: str) -> Any:
        node = producers[value_name]
        return node if node.op_type == "Conv" else find_convolution(node.input[0])

    def concatenate_weights(convolutions: list[Any]) -> list[np.ndarray]:
        return [np.concatenate([tensors[node.input[index]] for node in convolutions]) for index in (1, 2)]

    levels = []
    for stride in STRIDES:
        depthwise = [find_convolution(f"{head}_{stride}") for head in _HEADS]
        pointwise = [find_convolution(node.input[0]) for node in depthwise]
        value = builder.add_node("Conv", pointwise[0].input[0], *concatenate_weights(pointwise))
        value = builder.add_node(
            "Conv", value, *concatenate_weights(depthwise), pads=[1] * 4, group=_HEAD_CHANNEL_COUNT
        )
        value = builder.add_node("Transpose", value, perm=[0, 2, 3, 1])
        levels.append(builder.add_node("Reshape", value, np.array([0, -1, _HEAD_CHANNEL_COUNT])))
    output_name = builder.add_node("Concat", *levels, axis=1)
    serialized = builder.serialize_model((3, "height", "width"), output_name, ("cells", _HEAD_CHANNEL_COUNT))
    extractor = onnx.utils.Extractor(onnx.load_from_string(serialized))  # drops the separate heads
    return extractor.extract_model([INPUT_NAME], [output_name]).SerializeToString()

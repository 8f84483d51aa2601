"""Inferring from a user's ONNX graph which input it expects."""

from typing import Any

import numpy as np

from facelab.storage.pretrained import InputSpec

DEFAULT_INPUT = InputSpec((112, 112), mean=127.5, scale=127.5)
_VALUE_PRESERVING_OPERATORS = ("Identity", "Cast", "Transpose", "Gather", "Slice")
_ARITHMETIC_OPERATORS = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}
# A normalization of pixels from 0 to 255 has at most this gain, or else at least this offset.
_MAX_PIXEL_GAIN, _MIN_PIXEL_OFFSET = 0.1, 10
_MIN_UNIT_GAIN = 1.5  # of a normalization of values from 0 to 1


def remove_weights_from_inputs(model: Any) -> None:
    """Leave the image as the only input of an `onnx.ModelProto`. MXNet's exports also list their weights."""
    graph = model.graph
    defined_names = {tensor.name for tensor in graph.initializer}
    defined_names.update(name for node in graph.node for name in node.output)
    used_names = {name for node in graph.node for name in node.input}
    inputs = [value for value in graph.input if value.name in used_names - defined_names]
    if len(inputs) < len(graph.input):
        del graph.input[:]
        graph.input.extend(inputs)
        model.ir_version = max(model.ir_version, 4)  # earlier versions require weights to be inputs


def infer_input_spec(model: Any) -> InputSpec:
    """Return the input size that an `onnx.ModelProto` fixes, and the normalization that it leaves undone."""
    image_input = model.graph.input[0]
    size = tuple(dimension.dim_value for dimension in image_input.type.tensor_type.shape.dim[2:])
    input_spec = DEFAULT_INPUT._replace(size=size) if len(size) == 2 and min(size) > 0 else DEFAULT_INPUT
    gain, offset = _trace_normalization(model.graph, image_input.name)
    if abs(gain) < _MAX_PIXEL_GAIN or abs(offset) > _MIN_PIXEL_OFFSET:
        return input_spec._replace(mean=0, scale=1)
    if offset < 0 and (gain > _MIN_UNIT_GAIN or gain == 1):
        return input_spec._replace(mean=0, scale=255)
    return input_spec


def _trace_normalization(graph: Any, input_name: str) -> tuple[float, float]:
    """Return the gain and the offset of the arithmetic with constants that the input first goes through."""
    from onnx import numpy_helper

    constants = {tensor.name: tensor for tensor in graph.initializer}
    values, value_name = np.array([0.0, 1.0]), input_name
    for node in graph.node:  # they are in topological order
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            constants[node.output[0]] = node.attribute[0].t
        elif value_name not in node.input or node.op_type == "Shape":
            continue
        elif node.op_type in _VALUE_PRESERVING_OPERATORS:
            value_name = node.output[0]
        elif node.op_type in _ARITHMETIC_OPERATORS and set(node.input) - constants.keys() == {value_name}:
            operands = [
                values if name == value_name else numpy_helper.to_array(constants[name]).mean()
                for name in node.input
            ]
            values, value_name = _ARITHMETIC_OPERATORS[node.op_type](*operands), node.output[0]
        else:
            break
    return round(float(values[1] - values[0]), 6), float(values[0])

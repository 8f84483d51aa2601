"""A builder of small ONNX graphs, for networks whose weights facelab reads from their makers' files."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

INPUT_NAME = "faces"
_IR_VERSION, _OPSET_VERSION = 8, 17


class GraphBuilder:
    """Collects the nodes of a graph with the single input `INPUT_NAME` and one output.

    It starts from the `nodes` and `constants` of an existing graph, if any are given.
    """

    def __init__(self, nodes: Iterable[Any] = (), constants: Iterable[Any] = ()) -> None:
        import onnx  # slow to import, and needed only until the graph is cached

        self._onnx = onnx
        self._nodes: list[Any] = list(nodes)
        self._constants: list[Any] = list(constants)

    def add_node(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        """Add a node and return its output's name. An input is a name, or an array to store as a constant."""
        input_names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        output_name = f"node{len(self._nodes)}"
        self._nodes.append(self._onnx.helper.make_node(operator, input_names, [output_name], **attributes))
        return output_name

    def serialize_model(
        self,
        input_shape: Sequence[int | str],
        output_name: str,
        output_shape: Sequence[int | str],
        input_dtype: type = np.float32,
        output_dtype: type = np.float32,
    ) -> bytes:
        """Return the ONNX file that maps (N, *input_shape) to `output_name`, of shape (N, *output_shape)."""
        helper = self._onnx.helper
        inputs, outputs = (
            [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), ["n", *shape]
                )
            ]
            for name, dtype, shape in (
                (INPUT_NAME, input_dtype, input_shape),
                (output_name, output_dtype, output_shape),
            )
        )
        graph = helper.make_graph(self._nodes, "face_network", inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", _OPSET_VERSION)]
        return helper.make_model(graph, ir_version=_IR_VERSION, opset_imports=opsets).SerializeToString()

    def _add_constant(self, array: np.ndarray) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(self._onnx.numpy_helper.from_array(array, name))
        return name

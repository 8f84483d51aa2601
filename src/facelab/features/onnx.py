"""A user's own ArcFace-style network, from an ONNX file."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from facelab.errors import FacelabError, format_error, require, require_choice, require_number
from facelab.features.base import parse_size_pair
from facelab.features.face_network import FaceNetwork
from facelab.features.onnx_inputs import DEFAULT_INPUT, infer_input_spec, remove_weights_from_inputs
from facelab.storage.fingerprint import compute_fingerprint
from facelab.storage.onnx_sessions import create_session
from facelab.storage.pretrained import InputSpec
from facelab.vision.alignment import Crop
from facelab.vision.geometry import Box

_FRAME_SIDE = 112  # of ArcFace's frame
_MIN_VALUES = {"mean": -1000, "scale": 1e-6}


class ONNX(FaceNetwork):
    """Runs a network on (pixel - `mean`) / `scale` in ArcFace's frame, of shape (1, 3, height, width).

    A recognizer holds the network itself, with any external weights, and not its path.

    Args:
        size: The input's side length, or its height and width. None takes the graph's, or else 112.
        mean, scale: One number or three, by default 127.5. If both are None and the graph begins with a
            normalization of its own, it gets the range of values which that expects.
        channels: `rgb` or `bgr`.
    """

    stored_attributes = ("graph_",)

    def __init__(
        self,
        path: str | PathLike[str] | None = None,
        size: int | Sequence[int] | None = None,
        mean: float | Sequence[float] | None = None,
        scale: float | Sequence[float] | None = None,
        channels: str = "rgb",
        mirror: bool = True,
    ) -> None:
        self.path = path
        self.size = size
        self.mean = mean
        self.scale = scale
        self.channels = channels
        self.mirror = mirror

    def check_params(self) -> None:
        super().check_params()
        if self.size is not None:
            parse_size_pair("extractor.size", self.size)
        require_choice("extractor.channels", self.channels, ("rgb", "bgr"))
        for name, min_value in _MIN_VALUES.items():
            if (param := getattr(self, name)) is not None:
                values = param if isinstance(param, list | tuple) else [param]
                require(len(values) in (1, 3), f"extractor.{name} must be one number or three, not {param!r}")
                for value in values:
                    require_number(f"extractor.{name}", value, min_value)

    def check_ready(self) -> None:
        self.check_params()
        input_shape = (1, 3, *self._get_size())
        try:
            _ = self.embedding_size
        except FacelabError:
            raise
        except Exception as error:  # onnxruntime's errors share no base class
            raise FacelabError(
                f"{self.path} is no ONNX network that takes the shape {input_shape}: {format_error(error)}"
            ) from error

    @cached_property
    def graph_(self) -> np.ndarray:
        """The serialized network, as uint8."""
        require(self.path is not None, "the onnx extractor needs the path of its network")
        path = Path(str(self.path)).expanduser()
        require(path.is_file(), f"there is no network at {path}")
        import onnx

        try:  # torch.onnx.export puts the weights in a second file, which this reads into the graph
            model = onnx.load(path, format="protobuf")
        except Exception as error:  # neither do the errors of onnx and protobuf
            raise FacelabError(f"{path} is no ONNX network: {format_error(error)}") from error
        remove_weights_from_inputs(model)
        require(len(model.graph.input) == 1, f"{path} has {len(model.graph.input)} inputs, expected 1")
        return np.frombuffer(model.SerializeToString(), np.uint8)

    @property
    def input_spec(self) -> InputSpec:
        if self.mean is None and self.scale is None:
            return self._inferred_input_spec._replace(size=self._get_size(), channels=self.channels)
        mean = DEFAULT_INPUT.mean if self.mean is None else self.mean
        scale = DEFAULT_INPUT.scale if self.scale is None else self.scale
        return InputSpec(self._get_size(), mean, scale, self.channels)

    @property
    def fingerprint(self) -> str:
        return compute_fingerprint(super().fingerprint, self.graph_)

    def get_crop(self, base: Crop) -> Crop:
        height, width = size = self._get_size()
        window_width = _FRAME_SIDE * width / height
        window = Box((_FRAME_SIDE - window_width) / 2, 0, window_width, _FRAME_SIDE)
        return replace(super().get_crop(base), size=size, window=window)

    def get_session(self) -> Any:
        return self._session

    def set_params(self, **params: Any) -> Self:
        if "path" in params:
            for name in ("graph_", "_inferred_input_spec", "_session"):
                self.__dict__.pop(name, None)
        return super().set_params(**params)

    def _get_size(self) -> tuple[int, int]:
        return parse_size_pair(
            "extractor.size", self._inferred_input_spec.size if self.size is None else self.size
        )

    @cached_property
    def _inferred_input_spec(self) -> InputSpec:
        import onnx

        return infer_input_spec(onnx.load_from_string(self.graph_.tobytes()))

    @cached_property
    def _session(self) -> Any:
        graph = self.graph_.tobytes()
        try:
            return create_session(graph)
        except Exception as error:  # onnxruntime's errors share no base class
            if self.path is not None:
                raise
            raise FacelabError(
                "the recognizer's network does not load. Before 0.3.0, one with external weights was stored "
                f"without them: fit it again ({format_error(error)})"
            ) from error

    def __sklearn_clone__(self) -> Self:
        """Return a copy that shares the graph: it learns nothing, and its file may be gone."""
        return copy(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_session"}

"""ONNX networks, ready to be run from many threads at once."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from facelab.storage.archive import Archive
from facelab.storage.cache import CacheEntry
from facelab.storage.pretrained import PretrainedModel

_FATAL_LOG_LEVEL = 4
_loaded_models: dict[tuple[PretrainedModel, str], Any] = {}
_loading_lock = threading.Lock()


def create_session(graph: bytes) -> Any:
    """Return an `InferenceSession` that runs each call on one thread: facelab's threads fill the cores."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # for a host program that imported it before facelab
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, _FATAL_LOG_LEVEL
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def get_pretrained_session(model: PretrainedModel, convert_to_onnx: Callable[[bytes], bytes]) -> Any:
    """Return this process's session of the graph that `convert_to_onnx` makes of the file of `model`."""
    return load_converted_model(
        model,
        lambda model_file: {"graph": np.frombuffer(convert_to_onnx(model_file), np.uint8)},
        lambda arrays: create_session(arrays["graph"].tobytes()),
        converter_module=convert_to_onnx.__module__,
    )


def load_converted_model[Network](
    model: PretrainedModel,
    convert: Callable[[bytes], dict[str, np.ndarray]],
    create_network: Callable[[dict[str, np.ndarray]], Network],
    converter_module: str | None = None,
) -> Network:
    """Return `create_network(convert(the file of model))`, created once in each process.

    The converted arrays are cached on disk, since importing `onnx` is slow.

    Args:
        converter_module: The module whose code keys that cache; by default that of `convert`.
    """
    module = converter_module or convert.__module__
    with _loading_lock:
        if (model, module) not in _loaded_models:
            path = model.get_path()
            entry = CacheEntry.from_inputs("graph", module, model.sha256)
            if not (archive := entry.read()):
                archive = Archive(arrays=convert(path.read_bytes()))
                with suppress(OSError), entry.lock():  # a read-only cache must not stop a prediction
                    entry.write(archive)
            _loaded_models[model, module] = create_network(archive.arrays)
        return _loaded_models[model, module]

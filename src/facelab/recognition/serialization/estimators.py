"""Estimators as JSON and arrays, under the stable identifiers of `components.ESTIMATORS`."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from facelab.components import ESTIMATORS, find_identifier, get_import_path, import_object
from facelab.errors import require
from facelab.storage.archive import Archive, add_prefix

_RUNTIME_PARAMS = ("auxiliary", "device", "devices", "path")  # these are not stored


def get_estimator_identifier(estimator: Any) -> str | None:
    """Return the identifier that files store for `estimator`, or None if it cannot be stored."""
    return find_identifier(ESTIMATORS, get_import_path(type(estimator)))


def serialize_estimator(value: Any, key: str, arrays: dict[str, np.ndarray] | None) -> Any:
    """Return `value` as JSON. Unless `arrays` is None, add the learned state to it, under `key`."""
    if isinstance(value, list | tuple):
        return [serialize_estimator(item, f"{key}/{index}", arrays) for index, item in enumerate(value)]
    if not isinstance(value, BaseEstimator):
        return value.item() if isinstance(value, np.generic) else value
    identifier = get_estimator_identifier(value) or ""
    require(identifier, f"a recognizer can hold only facelab's own estimators, not {type(value).__name__}")
    get_stored_name = ESTIMATORS[identifier].get_stored_name
    if arrays is not None:
        for name in value.stored_attributes:
            state, state_key = getattr(value, name), f"{key}/{get_stored_name(name)}"
            arrays.update(
                add_prefix(state_key, state) if isinstance(state, dict) else {state_key: np.asarray(state)}
            )
    params = {
        get_stored_name(k): v for k, v in value.get_params(deep=False).items() if k not in _RUNTIME_PARAMS
    }
    return {
        "class": identifier,
        "settings": {
            name: serialize_estimator(param, f"{key}/{name}", arrays) for name, param in params.items()
        },
    }


def deserialize_estimator(value: Any, key: str, archive: Archive) -> Any:
    """Invert `serialize_estimator`, reading the learned state from `archive`."""
    if isinstance(value, list):
        return [deserialize_estimator(item, f"{key}/{index}", archive) for index, item in enumerate(value)]
    if not (isinstance(value, dict) and "class" in value):
        return value
    require(value["class"] in ESTIMATORS, f"{key} has the unknown class {value['class']!r}")
    component = ESTIMATORS[value["class"]]
    params = {
        component.get_python_name(name): deserialize_estimator(param, f"{key}/{name}", archive)
        for name, param in value["settings"].items()
    }
    estimator = import_object(component.import_path)(**params)
    for name in estimator.stored_attributes:
        state_key = f"{key}/{component.get_stored_name(name)}"
        if (array := archive.arrays.get(state_key)) is not None:
            setattr(estimator, name, array if array.ndim else array.item())
        elif named_arrays := archive.get_arrays(state_key):
            setattr(estimator, name, named_arrays)
    estimator.check_params()
    return estimator

"""Finding the config keys whose values are paths, by the types of the parameters that they fill."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from facelab.augmentation.imported import Imported
from facelab.components import import_object
from facelab.data.dataset import Dataset
from facelab.errors import get_signature
from facelab.workflows.config.schema import JobConfig

_SHARED_CLASSES = {"": JobConfig, "data.": Dataset, "augmentation.": Imported}  # every job has their keys
_TORCH_PREFIXES = ("facelab.diffusion.", "facelab.reporting.", "facelab.training.", "lightning.")


def find_path_keys(values: dict[str, Any]) -> set[str]:
    """Return the dotted keys of the paths in a job's config."""
    shared = {prefix + name for prefix, cls in _SHARED_CLASSES.items() for name in _list_path_parameters(cls)}
    return shared | set(_iterate_component_path_keys(values, ""))


def _iterate_component_path_keys(values: dict[str, Any], prefix: str) -> Iterator[str]:
    target = str(values.get("_target_", ""))
    if target.startswith(_TORCH_PREFIXES):  # these are not imported, since that would import torch
        yield from (prefix + name for name in values if "dir" in name)
    elif target:
        with suppress(ValueError, TypeError):  # instantiating it will report the error
            yield from (prefix + name for name in _list_path_parameters(import_object(target)))
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _iterate_component_path_keys(value, f"{prefix}{key}.")


def _list_path_parameters(cls: Any) -> list[str]:
    return [
        name
        for name, parameter in get_signature(cls).parameters.items()
        if "Path" in str(parameter.annotation)
    ]

"""Python values as Hydra overrides."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike, fspath
from typing import Any

import numpy as np
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.types import Quote, QuotedString

from facelab.components import get_import_path
from facelab.errors import require
from facelab.workflows.config.composed import Instances

_INSTANCE_GROUPS = ("data", "extractor", "classifier", "augmentation")  # these also take an object


@contextmanager
def convert_to_overrides(values: Mapping[str, Any]) -> Iterator[tuple[list[str], Instances]]:
    """Yield an override for each key, and the objects among the values.

    While the block runs, each object is a choice of its group, named after its class.
    """
    store, instances = ConfigStore.instance(), dict[tuple[str, str], Any]()

    def format_choice(key: str, value: Any) -> str:
        if key not in _INSTANCE_GROUPS or isinstance(value, str):
            return _format_value(key, value)
        require(
            not isinstance(value, type),
            f"{key} needs an instance, such as {getattr(value, '__name__', '')}()",
        )
        name = f"{type(value).__name__}_{len(instances) + 1}"
        store.store(name, {"_target_": get_import_path(type(value))}, group=key)
        instances[key, name] = value
        return name

    try:
        overrides = []
        for key, value in values.items():
            choices = list(value) if isinstance(value, list | range | np.ndarray) else [value]
            require(choices, f"the list of values to sweep {key} over is empty")
            overrides.append(f"{key}={','.join(format_choice(key, choice) for choice in choices)}")
        yield overrides, instances
    finally:
        for group, name in instances:
            del store.repo[group][f"{name}.yaml"]


def _format_value(key: str, value: Any) -> str:
    """Return `value` in Hydra's grammar, in which a text stays text."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str | PathLike):
        return QuotedString(fspath(value), Quote.double).with_quotes()
    if isinstance(value, list | tuple):
        return f"[{','.join(_format_value(key, item) for item in value)}]"
    if isinstance(value, Mapping):
        return f"{{{','.join(f'{name}:{_format_value(key, item)}' for name, item in value.items())}}}"
    require(
        isinstance(value, int | float | None),
        f"{key} takes no {type(value).__name__}: name a class by its _target_",
    )
    return json.dumps(value)

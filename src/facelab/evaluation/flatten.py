"""A result as a flat mapping of numbers, for loggers and data frames."""

from typing import Any

from msgspec import Struct, to_builtins

_NESTED_KEYS = ("untuned", "seconds", "strangers", "quality", "worst_to_best")


def flatten_metrics(result: Struct) -> dict[str, Any]:
    """Return the numbers in `result`. Those of nested records get keys like `untuned/accuracy`."""
    values = to_builtins(result)
    if isinstance(values.get("generator"), dict):
        values["quality"] = values["generator"]["quality"]
    if values.get("groups"):  # without the rates, whose keys are a user's names
        values["worst_to_best"] = values["groups"]["worst_to_best"]
    for key in _NESTED_KEYS:
        if isinstance(values.get(key), dict):
            values |= {f"{key}/{name}": value for name, value in values[key].items()}
    return {key: value for key, value in values.items() if isinstance(value, int | float)}

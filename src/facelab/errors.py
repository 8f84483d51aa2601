"""Errors that a user can fix, and the checks that raise them."""

from annotationlib import Format
from collections.abc import Callable, Collection, Mapping
from inspect import Signature, signature
from numbers import Integral, Real
from typing import Any

from facelab.console import escape_control_characters


class FacelabError(ValueError):
    """Invalid input or config. Commands print the message without a traceback."""


def require(condition: object, message: str) -> None:
    """Raise a `FacelabError` with `message` unless `condition` is true."""
    if not condition:
        raise FacelabError(message)


def require_count(name: str, value: object, minimum: int = 1) -> None:
    """Raise unless `value`, which the message calls `name`, is an integer of at least `minimum`."""
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    require(is_integer and value >= minimum, f"{name} must be an integer, {minimum} or more, not {value!r}")  # type: ignore[operator]


def require_number(name: str, value: object, low: float, high: float = float("inf")) -> None:
    """Raise unless `value`, which the message calls `name`, is a number from `low` to `high`."""
    span = f"{low:g} or more" if high == float("inf") else f"from {low:g} to {high:g}"
    valid = isinstance(value, Real) and not isinstance(value, bool) and low <= float(value) <= high
    require(valid, f"{name} must be a number, {span}, not {value!r}")


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Raise unless `value`, which the message calls `name`, is one of `choices`."""
    listed = ", ".join(str(c).lower() if isinstance(c, bool) else str(c) for c in choices)
    require(value in list(choices), f"{name} must be one of {listed}, not {value!r}")


def construct_from_config[Instance](
    cls: Callable[..., Instance], values: Mapping[str, Any], group: str
) -> Instance:
    """Return `cls(**values)`, after checking the user's keys under `group` against its signature."""
    prefix, accepted = f"{group}." if group else "", list_parameters(cls)
    unknown = [] if accepted is None else sorted(values.keys() - accepted)
    require(not unknown, f"there is no config key {', '.join(prefix + name for name in unknown)}")
    required = [
        p.name
        for p in get_signature(cls).parameters.values()
        if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]
    missing = [prefix + name for name in required if name not in values]
    require(not missing, f"give a value for {', '.join(missing)}")
    return cls(**values)


def list_parameters(function: Callable[..., Any]) -> set[str] | None:
    """Return the names of the keyword arguments that `function` takes, or None if it takes any."""
    parameters = get_signature(function).parameters
    return None if any(p.kind is p.VAR_KEYWORD for p in parameters.values()) else set(parameters)


def get_signature(function: Callable[..., Any]) -> Signature:
    """Return the signature without evaluating annotations, which may name types that are not imported."""
    return signature(function, annotation_format=Format.STRING)


def format_error(error: BaseException) -> str:
    """Return the cause of a failure in one line, for the console and the summary."""
    text = " ".join(str(error).split())
    if isinstance(error, OSError) and error.strerror:
        return escape_control_characters(
            f"{error.strerror}: {error.filename}" if error.filename else error.strerror
        )
    return text if isinstance(error, FacelabError) else f"{type(error).__name__}: {text}"

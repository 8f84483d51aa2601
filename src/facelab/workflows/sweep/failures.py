"""One line for each distinct failure in a sweep."""

import traceback
from collections.abc import Sequence
from pathlib import Path

from hydra.errors import ConfigCompositionException, MissingConfigException, OverrideParseException

from facelab.errors import FacelabError, format_error
from facelab.reporting.job_store import format_job_label
from facelab.reporting.records import Overrides
from facelab.storage.atomic_write import write_text

_CHOICE_GROUPS = ("extractor", "classifier")


def format_job_error(error: Exception, directory: Path) -> str:
    """Return the cause of a failure.

    For a crash, write the traceback to error.log in `directory` and name it.
    """
    if isinstance(error, FacelabError | OSError) or _is_config_error(error):
        return format_config_error(error)
    path = directory / "error.log"
    write_text(path, "".join(traceback.format_exception(error)))
    return f"{format_error(error)} (the traceback is in {format_path(path)})"


def format_failures(jobs: Sequence[Overrides], errors: Sequence[str], verb: str) -> list[str]:
    """Return a line for each distinct non-empty error, which names the jobs unless all of them have it."""
    lines = []
    for message in dict.fromkeys(filter(None, errors)):
        labels = [format_job_label(job) for job, error in zip(jobs, errors, strict=True) if error == message]
        others = f" (with {len(labels) - 1} more)" if len(labels) > 1 else ""
        lines.append(message if len(labels) == len(jobs) else f"{labels[0]}{others} {verb}: {message}")
    return lines


def format_config_error(error: BaseException) -> str:
    """Return an error in one line. Hydra's have no codes, and are reworded by their text."""
    first_line = (str(error).strip().splitlines() or [""])[0]
    if isinstance(error, OverrideParseException):
        return (
            f"""cannot parse {error.override}: write key=value, and quote a path like 'data.root="/a (1)"'"""
        )
    if isinstance(error, MissingConfigException) and error.options:
        return f"there is no {error.missing_cfg_file}: choose from {', '.join(error.options)}"
    if isinstance(error, ConfigCompositionException) and first_line.startswith("Could not override"):
        key = first_line.split("'")[1]
        group = key.split(".")[0]
        hint = f" (in a sweep, each {group} must have it)" if group in _CHOICE_GROUPS else ""
        return f"there is no config key {key}{hint}: --help lists them"
    if first_line.startswith("Ambiguous value"):
        return f"{first_line}: add -m to sweep over the values, or quote a text that has a comma"
    return first_line if _is_config_error(error) else format_error(error)


def format_path(path: Path) -> str:
    """Return `path` relative to the working directory, if it lies below it."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _is_config_error(error: BaseException) -> bool:
    return type(error).__module__.startswith(("hydra", "omegaconf"))

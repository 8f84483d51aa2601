"""Terminal output. Messages and progress bars go to stderr, so that stdout holds only results."""

import logging
import re
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tqdm import tqdm

logger = logging.getLogger(__name__)

# C0 and C1 controls, line and paragraph separators, bidirectional overrides, and undecodable bytes.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Seconds before a progress bar appears, and between its updates.
_TERMINAL_INTERVALS = {"delay": 1, "mininterval": 0.2}
_LOG_FILE_INTERVALS = {"delay": 10, "mininterval": 15, "maxinterval": 60}


def escape_control_characters(text: str, keep: str = "") -> str:
    """Replace each character that a terminal would act on, except those in `keep`, by its Python escape."""
    return _CONTROL_CHARACTER.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)


def print_result(*lines: str) -> None:
    """Print `lines` to stdout. Tabs and newlines are the only control characters that pass."""
    print(escape_control_characters("\n".join(lines), keep="\t\n"))


def format_fields(*fields: object) -> str:
    """Join `fields` with tabs, escaping any tab or newline inside one."""
    return "\t".join(escape_control_characters(str(field)) for field in fields)


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        erase_bar = "\r\x1b[K" if sys.stderr.isatty() else ""  # a progress bar's next update restores it
        print(erase_bar + escape_control_characters(record.getMessage()), file=sys.stderr, flush=True)


@contextmanager
def log_to_stderr() -> Iterator[None]:
    """Print facelab's log messages from level INFO on, and nowhere else. Nesting it has no further effect."""
    root = logging.getLogger("facelab")
    previous = root.handlers, root.level, root.propagate
    root.handlers, root.propagate = [_StderrHandler()], False
    root.setLevel(logging.INFO)
    try:
        yield
    finally:
        root.handlers, level, root.propagate = previous
        root.setLevel(level)


@contextmanager
def summarize_warnings() -> Iterator[None]:
    """Catch the block's warnings, such as a `ConvergenceWarning`, and log each distinct first line once."""
    with warnings.catch_warnings(record=True) as caught_warnings:
        yield
    first_lines = (str(warning.message).strip().split("\n")[0] for warning in caught_warnings)
    for line in dict.fromkeys(first_lines):
        logger.warning(f"Note: {line}")


def track_progress(items: Iterable[Any] | None, label: str, **options: Any) -> tqdm:
    """Return a `tqdm` progress bar that appears only after a delay. `options` are passed to `tqdm`."""
    is_terminal = sys.stderr.isatty()
    intervals = _TERMINAL_INTERVALS if is_terminal else _LOG_FILE_INTERVALS
    return _get_bar_class()(
        items, desc=label, leave=not is_terminal, dynamic_ncols=True, **intervals, **options
    )


@cache
def _get_bar_class() -> type[tqdm]:
    """Return `tqdm` with a thread lock. Its default lock starts a resource tracker, a second interpreter."""
    from tqdm import tqdm  # `facelab --help` imports this module

    class ProgressBar(tqdm):
        _lock = threading.RLock()

    return ProgressBar


def format_count(count: int, singular: str, plural: str = "") -> str:
    """Return a count with its noun, like "1 file" or "1,200 files"."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def format_list(names: Sequence[str], limit: int = 20) -> str:
    """Join the first `limit` of `names` with commas, escaped for a terminal, and count the others."""
    remainder = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return escape_control_characters(", ".join(names[:limit])) + remainder

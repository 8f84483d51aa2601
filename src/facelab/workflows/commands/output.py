"""The output of the commands that take images: lines of text, lines of JSON, or a CSV file."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from facelab.console import print_result
from facelab.errors import FacelabError, require
from facelab.storage.archive import Archive
from facelab.storage.csv_io import open_csv_writer
from facelab.storage.paths import is_within
from facelab.vision.geometry import Box

BOX_COLUMNS = Box._fields
_DECIMAL_COUNT = 4
_MAX_HEADER_BYTES = 200


def print_record(as_json: bool, record: dict[str, Any], *lines: str) -> None:
    """Print `record` as one line of JSON if `as_json`, and otherwise `lines`."""
    print_result(*([json.dumps(record)] if as_json else lines))


@contextmanager
def open_row_writer(
    csv: Path | None, as_json: bool, columns: Sequence[str], description: str
) -> Iterator[Callable[[Sequence[Any], str], None]]:
    """Yield `write_row(values, line)`. The `line` is printed if neither CSV nor JSON is requested.

    Args:
        description: What the rows are, for the error if `csv` exists and holds something else.
    """
    if csv:
        header = ",".join(columns).encode()
        own_headers = (header, header.removesuffix(b",quality"))  # releases before 0.3.0 had no quality
        require_replaceable(
            csv, lambda path: _read_first_line(path) in own_headers, f"a CSV of {description}"
        )
    with open_csv_writer(csv, columns) if csv else nullcontext() as write_csv_row:

        def write_row(values: Sequence[Any], line: str) -> None:
            values = [round(value, _DECIMAL_COUNT) if isinstance(value, float) else value for value in values]
            if write_csv_row:
                write_csv_row(values)
            if as_json or not write_csv_row:
                print_record(as_json, dict(zip(columns, values, strict=True)), line)

        yield write_row


def require_replaceable(path: Path, is_own_file: Callable[[Path], bool], description: str) -> None:
    """Raise unless `path` can be written and is missing, empty or an earlier output of this command."""
    is_replaceable = not path.exists() or (path.is_file() and (path.stat().st_size == 0 or is_own_file(path)))
    require(is_replaceable, f"{path} exists and is not {description}: choose another name")
    directory = next(parent for parent in path.resolve().parents if parent.exists())
    require(directory.is_dir() and os.access(directory, os.W_OK), f"cannot write in {directory}")


def require_outside(output_directory: Path, option: str, inputs: Sequence[Path]) -> None:
    """Raise if `output_directory` is a file or inside `inputs`, where the next run would read it."""
    for input_path in filter(Path.exists, inputs):
        require(not is_within(output_directory, input_path), f"{option} must lie outside {input_path}")
    require(
        output_directory.is_dir() or not output_directory.exists(),
        f"{option} needs a directory, and {output_directory} is a file",
    )


def is_archive_of_kind(kind: str, path: Path) -> bool:
    """Return whether `path` is a facelab archive of `kind`, by its header alone."""
    try:
        return bool(Archive.load(path, kind, header_only=True))
    except FacelabError:
        return False


def _read_first_line(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.readline(_MAX_HEADER_BYTES).strip()

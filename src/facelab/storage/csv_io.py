"""CSV input as spreadsheets save it, and output in which users' text stays text in a spreadsheet."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from facelab.errors import FacelabError, require
from facelab.storage.atomic_write import write_atomically

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
_DELIMITERS = ",;\t|"


def escape_csv_formula(cell: Any) -> Any:
    """Prefix an apostrophe to text that a spreadsheet would evaluate. Other values are unchanged."""
    is_formula = isinstance(cell, str) and cell.lstrip("' ").startswith(_FORMULA_PREFIXES)
    return f"'{cell}" if is_formula else cell


def unescape_csv_formula(cell: str) -> str:
    """Invert `escape_csv_formula`."""
    return cell[1:] if cell.startswith("'") and escape_csv_formula(cell[1:]) == cell else cell


@contextmanager
def open_csv_writer(path: Path, columns: Sequence[str]) -> Iterator[Callable[..., None]]:
    """Write a CSV file atomically, and yield `write_row(cells, numbers=())`.

    `cells` are escaped. `numbers` are finite floats that follow them, and are formatted faster.
    """
    with (
        write_atomically(path, private=False) as temporary_path,
        temporary_path.open("w", newline="", encoding="utf-8") as file,
    ):
        writer = csv.writer(file)

        def write_row(cells: Iterable[Any], numbers: Sequence[float] = ()) -> None:
            formatted_numbers = msgspec.json.encode(numbers)[1:-1].decode().split(",") if numbers else []
            writer.writerow([*map(escape_csv_formula, cells), *formatted_numbers])

        write_row(columns)
        yield write_row


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write a header and `rows` with `open_csv_writer`."""
    with open_csv_writer(path, columns) as write_row:
        for row in rows:
            write_row(row)


class CsvRow(NamedTuple):
    location: str  # the file and the line, for messages
    cells: dict[str, str]  # by column; a cell that is missing, or whose column is, is ""


def read_user_text(path: Path) -> str:
    """Return the content of a text file that a user wrote."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError as error:
        raise FacelabError(f"{path} is not UTF-8 text: save it as 'CSV UTF-8'") from error


def read_csv_columns(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> list[CsvRow]:
    """Return the named columns of a user's CSV file, without empty rows and repeated headers.

    The delimiter is the first with which some row has all `required` columns. That row is the header, so a
    title may precede it. Its case, and spaces or hyphens in place of underscores, are ignored.
    """
    text = read_user_text(path)
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            for row in reader:
                header = ["_".join(cell.casefold().replace("-", " ").split()) for cell in row]
                if set(required) <= set(header):
                    body = ((reader.line_num, cells) for cells in reader if cells != row)
                    return _select_columns(path, header, body, [*required, *optional])
        except csv.Error as error:
            raise FacelabError(f"{path} is not a CSV file ({error})") from error
    raise FacelabError(
        f"{path} needs a header with the columns {', '.join(required[:-1])} and {required[-1]}"
    )


def _select_columns(
    path: Path, header: list[str], numbered_rows: Iterable[tuple[int, list[str]]], columns: Sequence[str]
) -> list[CsvRow]:
    for column in columns:
        require(header.count(column) <= 1, f"{path} has more than one column {column}")
    indices = {column: header.index(column) for column in columns if column in header}
    rows = []
    for line_number, row in numbered_rows:
        cells = dict.fromkeys(columns, "") | {
            column: unescape_csv_formula(row[index].strip())
            for column, index in indices.items()
            if index < len(row)
        }
        if any(cells.values()):
            rows.append(CsvRow(f"{path}, line {line_number}", cells))
    return rows

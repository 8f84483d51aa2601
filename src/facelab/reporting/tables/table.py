"""A table, and its rendering as text, HTML, LaTeX and CSV."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from html import escape
from math import isfinite
from pathlib import Path
from typing import Any, NamedTuple

from facelab.evaluation.intervals import Estimate
from facelab.storage.atomic_write import write_text
from facelab.storage.csv_io import write_csv

LATEX_MARKER = "% facelab:"  # starts a LaTeX file, and is followed by the caption

_LATEX_TEXT_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # after \\ these would start an argument
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\textquotedbl{}", "\n": " ", "\r": " "}
)
_LATEX_NUMBER_ESCAPES = _LATEX_TEXT_ESCAPES | str.maketrans(
    {"-": "$-$", "±": r"$\pm$", "×": r"$\times$", "∞": r"$\infty$"}
)


class Style(NamedTuple):
    """How a column's numbers are displayed. CSV files hold them unscaled and unrounded."""

    format_spec: str
    scale: int = 1
    unit: str = ""


TEXT = Style("")
COUNT = Style(",.0f")
PERCENT = Style(".1f", 100, "%")
FINE_PERCENT = Style(".2f", 100, "%")
POINTS = Style("+z.1f", 100, "points")


class Percentage(float):
    """A fraction that is displayed as a percentage, in a column whose other cells are not."""


class Ratio(float):
    """A quotient that is displayed as such, in a column of estimates."""


class MeanAndStd(NamedTuple):
    mean: float
    std: float | None  # None for a single value
    sample_size: int
    is_best: bool = False


# The suffixes of the CSV columns that hold the leading fields of a composite cell.
_CSV_SUFFIXES = {Estimate: ("", " low", " high"), MeanAndStd: ("", " std", " n")}


class Column(NamedTuple):
    title: str
    style: Style = TEXT
    csv_title: str | None = None  # if it is not `title`

    @property
    def header(self) -> str:
        """The title, with the unit."""
        return f"{self.title} ({self.style.unit})" if self.style.unit else self.title

    def format_cell(self, cell: Any) -> str:
        match cell:
            case None:
                return ""
            case Estimate(value, low, high):
                return f"{self.format_cell(value)} [{self.format_cell(low)}, {self.format_cell(high)}]"
            case MeanAndStd(mean, std):
                return self.format_cell(mean) + ("" if std is None else f" ± {self.format_cell(std)}")
            case Percentage():
                return f"{cell:.1%}"
            case Ratio():
                return f"{cell:.2f}×" if isfinite(cell) else "∞"
        return str(cell) if self.style == TEXT else format(self.style.scale * cell, self.style.format_spec)


class _Cell(NamedTuple):
    text: str
    is_number: bool
    is_bold: bool = False


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    caption: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Any]]
    section_starts: Collection[int] = ()  # the indices of rows with a rule above them

    def drop_empty_columns(self) -> Table:
        """Return this table without the columns whose cells are all None or ""."""
        indices = [
            index
            for index in range(len(self.columns))
            if any(row[index] not in (None, "") for row in self.rows)
        ]
        rows = [[row[index] for index in indices] for row in self.rows]
        return replace(self, columns=[self.columns[index] for index in indices], rows=rows)

    def format_rows(self) -> list[list[str]]:
        """Return the headers and then each row, as displayed."""
        return [[cell.text for cell in row] for row in self._iterate_cells()]

    def to_records(self) -> tuple[list[str], list[list[Any]]]:
        """Return the CSV header and rows: fractions from 0 to 1, with a column for each bound."""
        columns = []
        for index, column in enumerate(self.columns):
            title, cells = column.csv_title or column.title, [row[index] for row in self.rows]
            cell_type = next((type(cell) for cell in cells if type(cell) in _CSV_SUFFIXES), None)
            if cell_type is None:
                columns.append([title, *cells])
                continue
            cells = [(float(cell), None, None) if isinstance(cell, Ratio) else cell for cell in cells]
            for field_index, suffix in enumerate(_CSV_SUFFIXES[cell_type]):
                columns.append([title + suffix, *(cell and cell[field_index] for cell in cells)])
        header, *rows = map(list, zip(*columns, strict=True))
        return header, rows

    def to_text(self) -> str:
        """Return aligned plain text, in which an asterisk precedes what would be bold."""
        rows = [["*" * cell.is_bold + cell.text for cell in row] for row in self._iterate_cells()]
        widths = [max(map(len, texts)) for texts in zip(*rows, strict=True)]
        format_specs = [
            f"{'<' if column.style == TEXT else '>'}{width}"
            for column, width in zip(self.columns, widths, strict=True)
        ]
        return "\n".join("  ".join(map(format, row, format_specs, strict=True)).rstrip() for row in rows)

    def to_html(self) -> str:
        def format_row(cells: Sequence[_Cell], tag: str, starts_section: bool = False) -> str:
            html = '<tr class="section">' if starts_section else "<tr>"
            for text, is_number, is_bold in cells:
                content = f"<strong>{escape(text)}</strong>" if is_bold else escape(text)
                html += f"<{tag}{' class=n' * is_number}>{content}</{tag}>"
            return html + "</tr>\n"

        header, *rows = self._iterate_cells()
        body = "".join(format_row(row, "td", index in self.section_starts) for index, row in enumerate(rows))
        return f"<table><caption>{escape(self.caption)}</caption>\n{format_row(header, 'th')}{body}</table>"

    def to_latex(self) -> str:
        """Return a `tabular` environment for the package booktabs, with the caption in a comment."""

        def format_row(cells: Sequence[_Cell]) -> str:
            return " & ".join(map(_format_latex_cell, cells)) + r" \\"

        header, *rows = self._iterate_cells()
        layout = "".join("l" if column.style == TEXT else "r" for column in self.columns)
        lines = [
            f"{LATEX_MARKER} {' '.join(self.caption.split())}",
            rf"\begin{{tabular}}{{{layout}}}",
            r"\toprule",
        ]
        lines.append(format_row([cell._replace(is_number=False) for cell in header]))
        for index, row in enumerate(rows):
            if index == 0 or index in self.section_starts:
                lines.append(r"\midrule")
            lines.append(format_row(row))
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])

    def save(self, directory: Path) -> None:
        """Write NAME.csv and NAME.tex."""
        write_csv(directory / f"{self.name}.csv", *self.to_records())
        write_text(directory / f"{self.name}.tex", self.to_latex())

    def _iterate_cells(self) -> Iterator[list[_Cell]]:
        """Yield the headers, and then each row."""
        yield [_Cell(column.header, column.style != TEXT) for column in self.columns]
        for row in self.rows:
            yield [
                _Cell(
                    column.format_cell(cell),
                    column.style != TEXT,
                    isinstance(cell, MeanAndStd) and cell.is_best,
                )
                for column, cell in zip(self.columns, row, strict=True)
            ]


def _format_latex_cell(cell: _Cell) -> str:
    text = cell.text.translate(_LATEX_NUMBER_ESCAPES if cell.is_number else _LATEX_TEXT_ESCAPES)
    return rf"\textbf{{{text}}}" if cell.is_bold else text

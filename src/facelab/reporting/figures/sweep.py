"""The figures of a sweep."""

from pathlib import Path
from textwrap import wrap

from facelab.reporting.comparison import Comparison
from facelab.reporting.figures.canvas import BLUE, COLUMN_WIDTH, Margins, create_axes, estimate_label_width
from facelab.reporting.figures.trend import TRENDS, convert_to_error_bars, plot_trend
from facelab.reporting.tables.sweep import build_results_table
from facelab.storage.csv_io import write_csv

_MAX_RANKED = 24
_LABEL_LINE_LENGTH = 28


def plot_sweep(directory: Path, comparison: Comparison) -> list[Path]:
    """Write the sweep's figures, each with a CSV of its numbers, and return the paths of the PNGs."""
    paths = [
        plot_trend(directory, comparison, key)
        for key in TRENDS
        if any(configuration.overrides.get(key) for configuration in comparison.configurations)
    ]
    _plot_ranking(directory / "accuracy", comparison)
    write_csv(directory / "accuracy.csv", *build_results_table(comparison).to_records())
    return [*paths, directory / "accuracy.png"]


def _plot_ranking(path: Path, comparison: Comparison) -> None:
    """Plot the configurations' test accuracies with their intervals, the highest first."""
    total_count = len(comparison.configurations)
    ranked = sorted(comparison.configurations, key=lambda each: -each.accuracy.value)[:_MAX_RANKED]
    label_lines = [
        wrap(comparison.format_label(configuration), _LABEL_LINE_LENGTH, max_lines=3, placeholder="…") or [""]
        for configuration in ranked
    ]
    left = estimate_label_width([line for lines in label_lines for line in lines])
    margins = Margins(left, bottom=0.45, top=0.3 if len(ranked) < total_count else 0.1)
    row_height = 0.08 + 0.12 * max(map(len, label_lines))
    panel_size = (COLUMN_WIDTH - margins.left - margins.right, 0.3 + row_height * len(ranked))
    with create_axes(path, panel_size, margins=margins) as (axes,):
        values, errors = convert_to_error_bars([configuration.accuracy for configuration in ranked])
        axes.errorbar(values, range(len(ranked)), xerr=errors, fmt="o", color=BLUE, markersize=4)
        axes.set_yticks(range(len(ranked)), ["\n".join(lines) for lines in label_lines])
        axes.set(xlabel="rank-1 accuracy (%)", ylim=(len(ranked) - 0.4, -0.6))
        axes.grid(axis="y")
        axes.locator_params("x", nbins=4)
        if len(ranked) < total_count:
            axes.set_title(f"The {len(ranked)} highest of {total_count}", loc="right")

"""Accuracy as a function of one swept key. To plot it for another key, add that key to `TRENDS`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import ceil, inf
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.lines import Line2D

from facelab.evaluation.intervals import Estimate
from facelab.reporting.comparison import Comparison
from facelab.reporting.configuration import Configuration, PairConfiguration
from facelab.reporting.figures.canvas import (
    COLUMN_WIDTH,
    GRAY,
    PAGE_WIDTH,
    Margins,
    create_axes,
    estimate_label_width,
    get_series_style,
    truncate_label,
)
from facelab.reporting.labels import SEVERITY_KEY, LabelParts, Labels, describe_overrides
from facelab.reporting.methods import GEOMETRIC, REAL_ONLY
from facelab.reporting.tables.table import Column, Table
from facelab.storage.csv_io import write_csv


class Trend(NamedTuple):
    name: str  # its files are accuracy_by_NAME.*
    axis_label: str
    null_label: str = "null"  # of the tick for the value null


TRENDS = {
    "data.shots": Trend("shots", "images per identity", "all"),
    "diffusion.epochs": Trend("epochs", "generator epochs"),
    SEVERITY_KEY: Trend("severity", "severity"),
}

_EXTRACTOR_KEYS = ("extractor", "extractor.name")
_MAX_SERIES = 12
_MAX_COLUMN_COUNT = 4
_MAX_LABEL_LENGTH = 48
_PANEL_HEIGHT, _GAP = 1.55, (0.4, 0.35)  # inches
_LEGEND_LINE_HEIGHT, _LEGEND_HANDLE_WIDTH = 0.17, 0.35
_MAX_SERIES_OFFSET = 0.22  # in ticks: gains are shifted, so that their error bars do not overlap

type _Point = Configuration | PairConfiguration
type _Series = dict[str, list[_Point]]  # by label


class _Metric(NamedTuple):
    """What one row of panels shows."""

    axis_label: str
    estimates: Mapping[Any, Estimate]  # by `_Point`
    baselines: Mapping[Any, Configuration] = {}  # empty for absolute accuracy


def plot_trend(directory: Path, comparison: Comparison, key: str) -> Path:
    """Plot accuracy against `key`, with a column for each extractor, and return the path of the PNG.

    A second row shows the paired gain over one baseline, where the sweep has one.
    """
    metrics = [_Metric("rank-1 accuracy (%)", {each: each.accuracy for each in comparison.configurations})]
    if gain_metric := _compute_gain_metric(comparison):
        metrics.append(gain_metric)
    path = directory / f"accuracy_by_{TRENDS[key].name}"
    return _write_trend(path, comparison.label_parts, comparison.labels, metrics, key)


def plot_pair_trend(directory: Path, configurations: Sequence[PairConfiguration], labels: Labels) -> Path:
    """Plot verification accuracy against the corruption's severity, and return the path of the PNG."""
    parts = {each: describe_overrides(each.overrides) for each in configurations}
    metric = _Metric("verification accuracy (%)", {each: each.accuracy for each in configurations})
    return _write_trend(directory / "accuracy_by_severity_pairs", parts, labels, [metric], SEVERITY_KEY)


def convert_to_error_bars(estimates: Sequence[Estimate]) -> tuple[np.ndarray, np.ndarray]:
    """Return the values (N,) and the distances (2, N) to their lower and upper bounds, in percent."""
    value, low, high = 100 * np.reshape(estimates, (-1, 3)).T
    return value, np.maximum(0, [value - low, high - value])


def _write_trend(
    path: Path, parts: Mapping[Any, LabelParts], labels: Labels, metrics: Sequence[_Metric], key: str
) -> Path:
    """Write the figure and its CSV. Extractors share a panel if nothing else varies."""

    def format_label(point: _Point, *excluded_keys: str) -> str:
        return labels.join(part for name, part in parts[point].items() if name not in excluded_keys)

    series_labels = {point: format_label(point, key, *_EXTRACTOR_KEYS) for point in parts}
    panel_keys = _EXTRACTOR_KEYS if len(set(series_labels.values())) > 1 else ()
    panels: dict[str, _Series] = defaultdict(lambda: defaultdict(list))
    for point in parts:
        title = labels.join(parts[point].get(panel_key, "") for panel_key in panel_keys)
        panels[title][format_label(point, key, *panel_keys)].append(point)
    _plot_panels(path, panels, metrics, key)
    _write_points(path.with_suffix(".csv"), series_labels, labels, metrics, key)
    return path.with_suffix(".png")


def _compute_gain_metric(comparison: Comparison) -> _Metric | None:
    """Return the gains over geometric augmentation or, if no method can be paired with it, over real only."""
    for method in (GEOMETRIC, REAL_ONLY):
        baselines = {
            configuration: baseline
            for configuration in comparison.configurations
            if configuration.result.method != REAL_ONLY
            and configuration.result.keep_real
            and (baseline := comparison.find_control(configuration, method))
        }
        gains = {
            each: gain
            for each, baseline in baselines.items()
            if (gain := comparison.compute_gain(each, baseline))
        }
        if gains:
            label = comparison.labels.rename(next(iter(baselines.values())).method_label)
            return _Metric(f"gain (points) over\n{truncate_label(label, 26)}", gains, baselines)
    return None


def _plot_panels(path: Path, panels: dict[str, _Series], metrics: Sequence[_Metric], key: str) -> None:
    all_labels = list(dict.fromkeys(label for series in panels.values() for label in series))
    labels = all_labels[:_MAX_SERIES]
    steps = sorted({each.overrides[key] for each in metrics[0].estimates} - {""}, key=_get_sort_key)
    column_count = ceil(len(panels) / ceil(len(panels) / _MAX_COLUMN_COUNT))
    block_count = ceil(len(panels) / column_count)  # each has a row for each metric

    width = COLUMN_WIDTH if column_count == 1 else PAGE_WIDTH
    legend_labels = [truncate_label(label, _MAX_LABEL_LENGTH) for label in labels]
    legend_title = f"the first {len(labels)} of {len(all_labels)} series" if labels != all_labels else None
    legend_columns = max(1, int(width // (estimate_label_width(legend_labels) + _LEGEND_HANDLE_WIDTH)))
    legend_lines = any(labels) * ceil(len(labels) / legend_columns) + bool(legend_title)
    margins = Margins(left=0.7, bottom=0.45, right=0.1, top=0.35 + _LEGEND_LINE_HEIGHT * legend_lines)
    gap_x, gap_y = _GAP
    panel_width = (width - margins.left - margins.right + gap_x) / column_count - gap_x
    with create_axes(
        path,
        (panel_width, _PANEL_HEIGHT),
        row_count=block_count * len(metrics),
        column_count=column_count,
        margins=margins,
        gap=(gap_x, gap_y if block_count == 1 else 2 * gap_y),
    ) as all_axes:
        grid = np.reshape(np.array(all_axes, object), (block_count, len(metrics), column_count))
        for index, (title, series) in enumerate(panels.items()):
            block, column = divmod(index, column_count)
            for row, metric in enumerate(metrics):
                axes = grid[block, row, column]
                if index:
                    axes.sharey(grid[0, row, 0])
                _plot_series(axes, [series.get(label, []) for label in labels], metric, key, steps)
                if column == 0:
                    axes.set_ylabel(metric.axis_label)
            grid[block, 0, column].set_title(title)
            grid[block, -1, column].set_xlabel(TRENDS[key].axis_label)
        for unused_axes in grid[-1, :, len(panels) - (block_count - 1) * column_count :].ravel():
            unused_axes.set_axis_off()
        if any(labels):
            handles = [Line2D([], [], **get_series_style(index)) for index in range(len(labels))]
            figure = all_axes[0].figure
            figure.legend(
                handles, legend_labels, loc="upper center", ncols=legend_columns, title=legend_title
            )


def _plot_series(
    axes: Any, series: Sequence[Sequence[_Point]], metric: _Metric, key: str, steps: Sequence[str]
) -> None:
    """Plot each series at the values `steps` of `key`. One that `key` has no effect on is a level line."""
    # Accuracy rises steeply, so shifting its series would misrepresent their order.
    max_offset = _MAX_SERIES_OFFSET if metric.baselines else 0
    offsets = np.linspace(-max_offset, max_offset, len(series) + 2)[1:-1]
    for index, configurations in enumerate(series):
        points = sorted(
            (position, metric.estimates[configuration])
            for configuration in configurations
            for position, step in enumerate(steps)
            if configuration in metric.estimates and configuration.overrides[key] in (step, "")
        )
        if points:
            values, errors = convert_to_error_bars([estimate for _, estimate in points])
            x = [position + offsets[index] for position, _ in points]
            axes.errorbar(x, values, errors, elinewidth=0.6, **get_series_style(index))
    if metric.baselines:
        axes.axhline(0, color=GRAY, linewidth=0.8, zorder=1)
    axes.set_xticks(range(len(steps)), [TRENDS[key].null_label if step == "null" else step for step in steps])
    axes.set_xlim(-0.4, len(steps) - 0.6)
    axes.locator_params("y", nbins=6, steps=[1, 2, 5, 10])
    axes.set_axisbelow(True)
    axes.grid(axis="y")


def _write_points(
    path: Path, series_labels: Mapping[Any, str], labels: Labels, metrics: Sequence[_Metric], key: str
) -> None:
    """Write the figure's numbers as a CSV."""
    accuracy, *gains = metrics
    columns = [*map(Column, (key, "extractor", "series", "accuracy", "baseline", "gain"))]
    rows = []
    for configuration, estimate in accuracy.estimates.items():
        baseline = gains[0].baselines.get(configuration) if gains else None
        rows.append(
            [
                configuration.overrides[key],
                " ".join(filter(None, map(configuration.overrides.get, _EXTRACTOR_KEYS))),
                series_labels[configuration],
                estimate,
                baseline and labels.rename(baseline.method_label),
                baseline and gains[0].estimates[configuration],
            ]
        )
    write_csv(path, *Table(path.stem, "", columns, rows).drop_empty_columns().to_records())


def _get_sort_key(step: str) -> tuple[float, str]:
    """Order numbers by value, and before other values."""
    try:
        return float(step), step
    except ValueError:
        return inf, step

"""Tables of per-group rates, for one job and for a sweep."""

from collections.abc import Sequence
from math import inf
from typing import Any

from facelab.evaluation.groups import GroupMetrics, average_group_metrics
from facelab.evaluation.intervals import Estimate
from facelab.reporting.tables.table import COUNT, FINE_PERCENT, Column, Ratio, Table

_RATE_TITLES = {
    "accuracy": "accuracy",
    "error_rate": "error rate",
    "fmr": "FMR",
    "fnmr": "FNMR",
    "fnir": "FNIR",
    "fpir": "FPIR",
}
_RATIO_LABEL = "worst / best"
_CAPTION = "Rates by group, with 95% intervals"


def build_job_group_table(metrics: GroupMetrics, unit: str, hides_names: bool = False) -> Table:
    """Return a row for each group, and one of ratios. `unit` is the plural noun for what was tested."""
    if hides_names:
        numbered = {f"group {number}": rates for number, rates in enumerate(metrics.rates.values(), 1)}
        metrics = GroupMetrics(numbered, metrics.worst_to_best)
    return _build_table("group_rates", _CAPTION, [("", metrics)], unit)


def build_sweep_group_tables(
    name: str, configurations: Sequence[tuple[str, Sequence[GroupMetrics | None]]], unit: str
) -> list[Table]:
    """Return one table with a section for each labeled configuration's metrics by seed, if any has groups."""
    sections = [
        (label, average_group_metrics(present))
        for label, metrics_by_seed in configurations
        if (present := list(filter(None, metrics_by_seed)))
    ]
    has_several_seeds = any(len(metrics_by_seed) > 1 for _, metrics_by_seed in configurations)
    caption = _CAPTION + ", as means over seeds" * has_several_seeds
    return [_build_table(name, caption, sections, unit)] if sections else []


def _build_table(name: str, caption: str, sections: Sequence[tuple[str, GroupMetrics]], unit: str) -> Table:
    rows: list[list[Any]] = []
    section_starts = []
    for label, metrics in sections:
        section_starts.append(len(rows))
        for group, rates in metrics.rates.items():
            counts = [rates[key].count if key in rates else None for key in ("accuracy", "fpir")]
            estimates = [
                Estimate(rate.value, rate.low, rate.high) if (rate := rates.get(key)) else None
                for key in _RATE_TITLES
            ]
            rows.append([label, group, *counts, *estimates])
        if metrics.worst_to_best:
            rows.append(
                [label, _RATIO_LABEL, None, None, *(_get_ratio(metrics, key) for key in _RATE_TITLES)]
            )
    columns = [
        *(Column("configuration"), Column("group"), Column(unit, COUNT), Column("impostor images", COUNT)),
        *(Column(title, FINE_PERCENT) for title in _RATE_TITLES.values()),
    ]
    return Table(name, caption, columns, rows, section_starts[1:]).drop_empty_columns()


def _get_ratio(metrics: GroupMetrics, key: str) -> Ratio | None:
    """Return infinity if only the best group has no errors, and None if none has any."""
    if key not in metrics.worst_to_best:
        return None
    if (ratio := metrics.worst_to_best[key]) is not None:
        return Ratio(ratio)
    return Ratio(inf) if any(rates[key].value for rates in metrics.rates.values() if key in rates) else None

"""The table that a paper prints: a row for each method, and a column for each number of shots or dataset."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from facelab.reporting.comparison import Comparison
from facelab.reporting.configuration import group_pair_jobs
from facelab.reporting.job_store import VerificationJob
from facelab.reporting.labels import (
    CONDITION_KEYS,
    METHOD_PART,
    SEVERITY_KEY,
    LabelParts,
    Labels,
    describe_overrides,
)
from facelab.reporting.tables.table import FINE_PERCENT, PERCENT, Column, MeanAndStd, Style, Table

type _Label = tuple[str, ...]  # default labels, before they are renamed and joined


class _Entry(NamedTuple):
    """One cell's labels, and the accuracies that it averages."""

    parts: LabelParts
    accuracies: Sequence[float]


def build_paper_table(comparison: Comparison) -> Table:
    """Return each configuration's rank-1 accuracy, as its mean and standard deviation over seeds."""
    entries = [
        _Entry(parts, [job.result.accuracy for job in configuration.jobs])
        for configuration, parts in comparison.label_parts.items()
    ]
    caption = f"Rank-1 accuracy (%){_describe_statistic(entries, 'seeds')}"
    return _build_table("paper", caption, entries, PERCENT, comparison.labels)


def build_paper_pairs_table(jobs: Sequence[VerificationJob], labels: Labels) -> Table:
    """Return verification accuracy, as its mean and standard deviation over seeds or, for one seed, folds."""
    configurations = group_pair_jobs(jobs)
    has_several_seeds = any(len(configuration.jobs) > 1 for configuration in configurations)
    entries = [
        _Entry(
            describe_overrides(each.overrides),
            [job.result.accuracy for job in each.jobs]
            if has_several_seeds
            else each.jobs[0].result.fold_accuracies,
        )
        for each in configurations
    ]
    caption = (
        f"Verification accuracy (%){_describe_statistic(entries, 'seeds' if has_several_seeds else 'folds')}"
    )
    return _build_table("paper_pairs", caption, entries, FINE_PERCENT, labels)


def _describe_statistic(entries: Sequence[_Entry], unit: str) -> str:
    sizes = sorted({len(entry.accuracies) for entry in entries})
    if sizes == [1]:
        return " of one seed"
    size_range = " to ".join(map(str, dict.fromkeys([sizes[0], sizes[-1]])))
    return f", mean ± standard deviation over {size_range} {unit}"


def _build_table(name: str, caption: str, entries: Sequence[_Entry], style: Style, labels: Labels) -> Table:
    """Lay out `entries`. If both the extractor and the method vary, each extractor has its own best rows."""
    keys = list(dict.fromkeys(key for entry in entries for key in entry.parts))
    keys.sort(key=lambda key: key != METHOD_PART)
    column_keys = [key for key in keys if key in CONDITION_KEYS]
    row_keys = [key for key in keys if key not in CONDITION_KEYS]
    section_keys = []
    if "extractor" in row_keys and len(row_keys) > 1:
        row_keys.remove("extractor")
        if column_keys:
            section_keys = ["extractor"]
        else:
            column_keys = ["extractor"]

    if {"corruption", SEVERITY_KEY} <= set(column_keys):  # every combination would make too many columns
        column_keys.remove("corruption")
        section_keys.append("corruption")
        entries = _repeat_for_severities(entries)

    def select_label(entry: _Entry, selected_keys: Sequence[str]) -> _Label:
        return tuple(entry.parts[key] for key in selected_keys if key in entry.parts)

    column_labels = list(dict.fromkeys(select_label(entry, column_keys) for entry in entries))
    if column_keys == ["data.shots"]:  # joined sweeps come in any order
        column_labels.sort(key=_get_shot_count)
    sections: dict[_Label, dict[_Label, dict[_Label, MeanAndStd]]] = defaultdict(lambda: defaultdict(dict))
    for entry in entries:
        std = stdev(entry.accuracies) if len(entry.accuracies) > 1 else None
        row = sections[select_label(entry, section_keys)][select_label(entry, row_keys)]
        row[select_label(entry, column_keys)] = MeanAndStd(
            fmean(entry.accuracies), std, len(entry.accuracies)
        )

    value_columns = [Column(labels.join(label) or "accuracy", style) for label in column_labels]
    rows: list[list[object]] = []
    section_starts = []
    for section_label, section in sections.items():
        section_starts.append(len(rows))
        for column, label in zip(value_columns, column_labels, strict=True):
            _mark_best([row for row in section.values() if label in row], label, column)
        rows += [
            [labels.join(section_label), labels.join(row_label), *map(row.get, column_labels)]
            for row_label, row in section.items()
        ]
    method_title = "extractor" if row_keys == ["extractor"] else "method"
    columns = [Column(", ".join(section_keys)), Column(method_title), *value_columns]
    if any(len(section) > 1 for section in sections.values()):
        caption += ", with the best in bold"
    return Table(name, caption, columns, rows, section_starts[1:]).drop_empty_columns()


def _repeat_for_severities(entries: Sequence[_Entry]) -> list[_Entry]:
    """Return `entries`, with each one that has no corruption repeated under every severity."""
    severities = dict.fromkeys(entry.parts[SEVERITY_KEY] for entry in entries if SEVERITY_KEY in entry.parts)
    return [
        entry._replace(parts=entry.parts | {SEVERITY_KEY: severity})
        for entry in entries
        for severity in severities
        if entry.parts.get(SEVERITY_KEY, severity) == severity
    ]


def _mark_best(rows: Sequence[dict[_Label, MeanAndStd]], label: _Label, column: Column) -> None:
    """Mark the highest of the cells under `label`, and those that are displayed as equal to it."""
    if len(rows) > 1:
        best_text = column.format_cell(max(row[label].mean for row in rows))
        for row in rows:
            row[label] = row[label]._replace(is_best=column.format_cell(row[label].mean) == best_text)


def _get_shot_count(label: _Label) -> float:
    count = "".join(label).removesuffix("-shot")
    return int(count) if count.isdecimal() else float("inf")

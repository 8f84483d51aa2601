"""A sweep's results table, with a row for each configuration, and summary.csv, with one for each job."""

import json
from collections.abc import Sequence
from os.path import relpath
from pathlib import Path
from typing import Any

from facelab.evaluation.metrics import HEADLINE_METRICS
from facelab.evaluation.results import IdentificationResult
from facelab.reporting.comparison import Comparison, list_unequal_counts
from facelab.reporting.configuration import Configuration
from facelab.reporting.job_store import EvaluationJob, FailedJob, IdentificationJob, VerificationJob
from facelab.reporting.methods import GAUSSIAN, REAL_ONLY, get_primary_control, list_controls
from facelab.reporting.pairs import PAIR_METRICS
from facelab.reporting.tables.table import COUNT, PERCENT, POINTS, Column, Style, Table
from facelab.storage.csv_io import write_csv

_SECONDS = Style(".1f")
_SUMMARY_COLUMNS = (
    *HEADLINE_METRICS,
    *("n_train", "n_synthetic", "n_test", "n_classes", "best_params", "accuracy_low", "accuracy_high"),
    *("untuned_accuracy", "seconds", "generator_id", "method", "validation_accuracy"),
    *("tuned", "filter_pass_rate", "base", "generator_fraction"),
)


def build_results_table(comparison: Comparison) -> Table:
    """Return every configuration's accuracy, gains and counts. Columns that apply to none are left out."""
    cells_by_row = [_get_result_cells(comparison, each) for each in comparison.configurations]
    has_gains = any(cell for cells in cells_by_row for column, cell in cells if column.style == POINTS)
    return Table(
        "results",
        f"Test accuracy{' and paired differences' if has_gains else ''}, with 95% intervals",
        [column for column, _ in cells_by_row[0]],
        [[cell for _, cell in cells] for cells in cells_by_row],
    ).drop_empty_columns()


def write_summary(path: Path, keys: Sequence[str], jobs: Sequence[EvaluationJob | FailedJob]) -> None:
    """Write summary.csv: each job's values of the swept `keys`, its status and its metrics."""
    has_pairs = any(isinstance(job, VerificationJob) for job in jobs)
    metric_columns = list(dict.fromkeys([*_SUMMARY_COLUMNS, *(PAIR_METRICS if has_pairs else ())]))
    rows = []
    for job in jobs:
        status, error, values = "ok", "", {}
        match job:
            case FailedJob():
                status, error = "failed", job.error
            case VerificationJob():
                values = {name: getattr(job.result, name) for name in PAIR_METRICS}
            case IdentificationJob():
                values = _get_summary_values(job.result)
        directory = job.directory and Path(relpath(job.directory, path.parent)).as_posix()
        rows.append(
            [*map(job.overrides.get, keys), status, *map(values.get, metric_columns), directory, error]
        )
    write_csv(path, [*keys, "status", *metric_columns, "folder", "error"], rows)


def _get_result_cells(comparison: Comparison, configuration: Configuration) -> list[tuple[Column, Any]]:
    result, compute_mean = configuration.result, configuration.compute_mean
    overrides = dict(configuration.overrides)
    if result.method == "borrow" and "augmentation" in overrides:  # it adds real images, and no DDPM samples
        overrides["augmentation"] = "borrowing"
    elif result.method == REAL_ONLY:
        overrides |= {
            key: value for key, value in (("augment", "false"), ("augmentation", "none")) if key in overrides
        }
    has_several_seeds = any(len(each.jobs) > 1 for each in comparison.configurations)
    method_label = (
        comparison.labels.rename(configuration.method_label) if comparison.has_augmentation else None
    )

    control = comparison.find_control(configuration, get_primary_control(result))
    control_count = None
    if control and list_unequal_counts(configuration, control):
        control_count = control.compute_mean(lambda result: result.n_synthetic)
    gain_over_gaussian = gain_over_real = None
    if GAUSSIAN in list_controls(result):
        gain_over_gaussian = comparison.compute_gain_over_method(configuration, GAUSSIAN)
    if get_primary_control(result) != REAL_ONLY:
        gain_over_real = comparison.compute_gain_over_method(configuration, REAL_ONLY)
    return [
        *((Column(key), value) for key, value in overrides.items()),
        (Column("method"), method_label),
        (Column("seeds", COUNT), len(configuration.jobs) if has_several_seeds else None),
        (Column("accuracy", PERCENT), configuration.accuracy),
        (Column("gain over control", POINTS), comparison.gains.get(configuration)),
        (Column("over Gaussian samples", POINTS), gain_over_gaussian),
        (Column("over real only", POINTS), gain_over_real),
        (Column("added images", COUNT), compute_mean(lambda result: result.n_synthetic or None)),
        (Column("added by control", COUNT), control_count),
        (Column("from generator", PERCENT), compute_mean(lambda result: result.generator_fraction)),
        (Column("filter pass rate", PERCENT), compute_mean(lambda result: result.filter_pass_rate)),
        (Column("validation", PERCENT), configuration.validation_accuracy),
        (
            Column("untuned", PERCENT),
            compute_mean(lambda result: result.untuned.accuracy if result.tuned else None),
        ),
        (Column("F1", PERCENT), compute_mean(lambda result: result.f1)),
        (Column("TPIR at 1% FPIR", PERCENT), compute_mean(_get_tpir)),
        (Column("fine-tuning (s)", _SECONDS), compute_mean(lambda result: result.fine_tuning_seconds)),
        (Column("seconds", _SECONDS), configuration.seconds),
    ]


def _get_tpir(result: IdentificationResult) -> float | None:
    return result.strangers.identification_rate_at_1_percent if result.strangers else None


def _get_summary_values(result: IdentificationResult) -> dict[str, Any]:
    accuracy_low, accuracy_high = result.intervals["accuracy"]
    derived = {
        "best_params": json.dumps(result.best_params),
        "accuracy_low": accuracy_low,
        "accuracy_high": accuracy_high,
        "untuned_accuracy": result.untuned.accuracy,
        "seconds": sum(result.seconds.values()),
        "generator_id": result.generator and result.generator.id,
        "tuned": json.dumps(result.tuned),
    }
    return {name: derived[name] if name in derived else getattr(result, name) for name in _SUMMARY_COLUMNS}

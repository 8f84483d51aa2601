"""The table and the curves of verification jobs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.special import ndtri

from facelab.reporting.configuration import is_unused_severity
from facelab.reporting.figures.canvas import (
    COLUMN_WIDTH,
    Margins,
    create_axes,
    get_series_style,
    truncate_label,
)
from facelab.reporting.job_store import VerificationJob
from facelab.reporting.labels import Labels, describe_overrides
from facelab.reporting.tables.table import COUNT, FINE_PERCENT, Column, Table
from facelab.storage.csv_io import write_csv

PAIR_METRICS = {  # their titles, by field of VerificationResult
    "accuracy": "accuracy",
    "accuracy_standard_error": "standard error",
    "auc": "AUC",
    "eer": "EER",
    "tar_at_1_percent": "TAR at 1% FAR",
    "tar_at_0_1_percent": "TAR at 0.1% FAR",
}
_DET_TICKS = np.array([0.001, 0.01, 0.05, 0.2, 0.5, 0.8])
_DET_LIMITS = (5e-4, 0.85)
_MIN_DET_RATE = 1e-4  # the normal deviate scale has no 0 or 1
_POINTS_PER_MARKER = 10
_LEGEND_LINE_HEIGHT = 0.17  # inches
_MAX_LABEL_LENGTH = 48
_MAX_CURVES = 12  # roc.csv has all


def build_pairs_table(jobs: Sequence[VerificationJob]) -> Table:
    """Return each job's verification metrics."""
    keys = list(jobs[0].overrides)
    rows = [
        [
            *("" if is_unused_severity(key, job) else job.overrides.get(key) for key in keys),
            *(getattr(job.result, name) for name in PAIR_METRICS),
            job.result.n_pairs_without_face or None,
        ]
        for job in jobs
    ]
    columns = [*map(Column, keys), *(Column(title, FINE_PERCENT) for title in PAIR_METRICS.values())]
    columns.append(Column("pairs without a face", COUNT))
    sizes = dict.fromkeys(
        f"{job.result.n_pairs:,} pairs in {len(job.result.fold_accuracies)} folds" for job in jobs
    )
    return Table("pairs", f"Verification of {', or '.join(sizes)}", columns, rows).drop_empty_columns()


def plot_pairs(
    directory: Path, jobs: Sequence[VerificationJob], labels: Labels, with_pdf: bool
) -> list[Path]:
    """Plot the jobs' ROC and DET curves, write their points to roc.csv, and return the paths of the PNGs."""
    curves = []
    for job in jobs:
        parts = [
            part
            for key, part in describe_overrides(job.overrides).items()
            if not is_unused_severity(key, job)
        ]
        curves.append((labels.join(parts), np.array(job.result.roc)))
    legend_title = f"the first {_MAX_CURVES} of {len(curves)} jobs" if len(curves) > _MAX_CURVES else None
    legend_lines = sum(bool(label) for label, _ in curves[:_MAX_CURVES]) + bool(legend_title)
    legend_height = _LEGEND_LINE_HEIGHT * legend_lines
    margins = Margins(top=0.3 + legend_height)
    panel_size = (COLUMN_WIDTH - margins.left - margins.right, 2.3)
    with (
        create_axes(directory / "roc", panel_size, margins=margins, with_pdf=with_pdf) as (roc,),
        create_axes(directory / "det", panel_size, margins=margins, with_pdf=with_pdf) as (det,),
    ):
        for index, (label, curve) in enumerate(curves[:_MAX_CURVES]):
            far, tar = curve.T
            options = get_series_style(index) | {
                "label": truncate_label(label, _MAX_LABEL_LENGTH),
                "markevery": (index % _POINTS_PER_MARKER, _POINTS_PER_MARKER),
            }
            roc.semilogx(100 * far, 100 * tar, **options)
            det.plot(*ndtri(np.clip([far, 1 - tar], _MIN_DET_RATE, 1 - _MIN_DET_RATE)), **options)
        roc.set(xlabel="false-accept rate (%)", ylabel="true-accept rate (%)", title="ROC")
        roc.set_xticks([0.1, 1, 10, 100], ["0.1", "1", "10", "100"])
        roc.minorticks_off()
        det.set(xlabel="false-accept rate (%)", ylabel="false-reject rate (%)", title="DET")
        det.set(xlim=ndtri(_DET_LIMITS), ylim=ndtri(_DET_LIMITS))
        for axis in (det.xaxis, det.yaxis):
            axis.set_ticks(ndtri(_DET_TICKS), [f"{100 * tick:g}" for tick in _DET_TICKS])
        if legend_height:
            roc.figure.legend(loc="upper left", title=legend_title)
            det.figure.legend(loc="upper left", title=legend_title)
    rows = [[label, *point] for label, curve in curves for point in curve.tolist()]
    write_csv(directory / "roc.csv", ("configuration", "false-accept rate", "true-accept rate"), rows)
    return [directory / "roc.png", directory / "det.png"]

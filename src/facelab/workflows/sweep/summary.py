"""The end of an evaluation sweep: its report, its W&B summary run, and what is printed."""

import logging
import shlex
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from facelab.console import print_result
from facelab.errors import FacelabError, construct_from_config
from facelab.reporting.job_store import Sweep, format_job_label
from facelab.reporting.summary import Summary, report_sweeps, summarize_sweep
from facelab.reporting.wandb_logger import WandbConfig, find_offline_runs
from facelab.workflows.config.path_keys import find_path_keys
from facelab.workflows.sweep.context import WANDB_LOGGER
from facelab.workflows.sweep.failures import format_path

logger = logging.getLogger(__name__)


def summarize_evaluations(sweep: Sweep, config: Any) -> Summary:
    """Write the sweep's report, and log its results table to W&B if it has several jobs."""
    summary = summarize_sweep(sweep)
    if (
        summary.comparison.configurations
        and len(summary.jobs) > 1
        and WANDB_LOGGER in (config.get("logger") or ())
    ):
        with suppress(FacelabError):  # an invalid W&B config, which the jobs have reported
            values: Any = OmegaConf.to_container(config.wandb, resolve=True)
            _log_summary(sweep, summary, construct_from_config(WandbConfig, values, "wandb"))
    if summary.finished_jobs:
        log_offline_runs(sweep)
    return summary


def report(sweeps: list[Path], output: Path | None, labels: list[tuple[str, str]] | None = None) -> None:
    """Run `facelab report`."""
    summary = report_sweeps(sweeps, output, dict(labels or ()))
    for job in summary.failed_jobs:
        logger.warning(f"Failed: {format_job_label(job.overrides)}: {job.error}")
    print_summary(summary)


def log_offline_runs(sweep: Sweep) -> None:
    """Say how to upload the sweep's W&B runs, if they are offline."""
    if pattern := find_offline_runs(sweep.directory):
        logger.info(
            f"W&B ran offline. To upload: wandb sync "
            f"{shlex.quote(format_path(pattern.parent))}/{pattern.name}"
        )


def print_summary(summary: Summary) -> None:
    if summary.tables:
        print_result(*(f"{table.to_text()}\n" for table in summary.tables), *summary.conclusions)
        print_result(f"Report: {format_path(summary.report_path)}")


def _log_summary(sweep: Sweep, summary: Summary, wandb_config: WandbConfig) -> None:
    configurations = summary.comparison.configurations
    path_keys = set().union(*(find_path_keys(each.jobs[0].config) for each in configurations))
    table = next(table for table in summary.tables if table.name == "results")
    headers = [column.title for column in table.columns]
    rows = [
        list(wandb_config.redact_values(dict(zip(headers, row, strict=True)), path_keys).values())
        for row in table.rows
    ]
    with wandb_config.open_run(sweep.directory, "summary", group=sweep.id, job_type="summary") as run:
        best_accuracy = max(configuration.accuracy.value for configuration in configurations)
        run.log_values({"best_accuracy": best_accuracy} | run.wrap_tables([replace(table, rows=rows)]))

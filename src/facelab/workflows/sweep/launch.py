"""The sweep engine of the command line and the Python API. A failed job stops no other job."""

import os
import re
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from contextlib import nullcontext
from math import nan
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.plugins.sweeper import Sweeper
from omegaconf import DictConfig

from facelab.console import log_to_stderr
from facelab.errors import FacelabError, format_error, require
from facelab.reporting.job_store import FailedJob, Job, Sweep
from facelab.reporting.records import PLAN_FILE
from facelab.training.config import get_node_rank
from facelab.workflows.config.composed import ComposedConfig, Instances
from facelab.workflows.config.schema import parse_job_config
from facelab.workflows.sweep.command import Command
from facelab.workflows.sweep.context import open_job
from facelab.workflows.sweep.failures import format_config_error, format_failures, format_job_error
from facelab.workflows.sweep.launchers import wait_for_remaining_jobs
from facelab.workflows.sweep.planning import CURRENT_PLAN, Plan, PlanningAborted, select_swept_values

_MAX_LAUNCHER_ERROR_LENGTH = 300
_APPENDED_GROUP = re.compile(r"^\+(?=(logger|callbacks|trainer)=)")


class SweepOutcome[Summary](NamedTuple):
    summary: Summary
    failures: list[str]  # one line for each distinct error


def run_command_line[Summary](command: Command[Summary], arguments: Sequence[str]) -> None:
    """Run a sweep or a single job, print its summary, and raise if any job failed."""
    if outcome := run_sweep(command, arguments, {}, prints_messages=True):
        command.print_summary(outcome.summary)
        require(not outcome.failures, "\n".join(outcome.failures))


def run_sweep[Summary](
    command: Command[Summary], arguments: Sequence[str], instances: Instances, prints_messages: bool = False
) -> SweepOutcome[Summary] | None:
    """Run the jobs that Hydra's command line `arguments` describe. Returns None if they ask for no job."""
    plan = Plan(
        lambda config: parse_job_config(ComposedConfig.from_hydra(config, config.hydra, instances)),
        command.check_job,
    )
    failures = []

    @hydra.main(config_path="pkg://facelab.conf", config_name="config", version_base="1.3")
    def facelab(config: DictConfig) -> float:
        with log_to_stderr() if prints_messages else nullcontext():  # this may be a launcher's own process
            return _run_job(command, config, instances)

    try:
        with (
            CURRENT_PLAN.set(plan),
            patch.object(sys, "argv", [sys.argv[0], *_normalize_arguments(arguments)]),
            patch.dict(os.environ, HYDRA_FULL_ERROR="1"),  # or Hydra prints its own traceback and exits
            patch.object(ArgumentParser, "_check_help"),  # Python 3.14 rejects one of Hydra 1.3's help texts
            patch.object(Sweeper, "validate_batch_is_legal"),  # `SweepPlanner` composes the jobs instead
        ):
            facelab()
    except PlanningAborted as aborted:
        cause = aborted.__cause__ or aborted
        raise (
            cause if isinstance(cause, FacelabError) else FacelabError(format_config_error(cause))
        ) from None
    except Exception as error:
        if not (plan.sweep and plan.config) or isinstance(error, HydraException):
            raise FacelabError(format_config_error(error)) from error
        failures.append(f"the launcher failed: {format_error(error)[:_MAX_LAUNCHER_ERROR_LENGTH]}")
        wait_for_remaining_jobs(plan.sweep, plan.config)
    if plan.sweep is None:  # --help, --cfg, or a secondary node
        return None
    summary, jobs = command.summarize(plan.sweep, plan.config), plan.sweep.load_jobs()
    errors = [job.error if isinstance(job, FailedJob) else "" for job in jobs]
    return SweepOutcome(
        summary, failures + format_failures([job.overrides for job in jobs], errors, "failed")
    )


def _normalize_arguments(arguments: Sequence[str]) -> list[str]:
    """Put flags before overrides, as Hydra requires of -m, and accept `+logger=csv` for `logger=csv`."""
    ordered = sorted(arguments, key=lambda argument: argument not in ("-m", "--multirun"))
    return [_APPENDED_GROUP.sub("", argument) for argument in ordered]


def _run_job[Summary](command: Command[Summary], config: DictConfig, instances: Instances) -> float:
    """Run one job and record its outcome. Returns its objective, which is NaN if it failed."""
    hydra_config = HydraConfig.get()
    if get_node_rank(config.trainer.get("num_nodes")):
        if command.run_secondary_node:
            command.run_secondary_node(
                parse_job_config(ComposedConfig.from_hydra(config, hydra_config, instances))
            )
        return nan
    directory = Path(hydra_config.runtime.output_dir)
    sweep = Sweep.load(
        next(parent for parent in (directory, *directory.parents) if (parent / PLAN_FILE).exists())
    )
    job = Job(directory, select_swept_values(list(hydra_config.overrides.task), sweep.keys))
    try:
        composed = ComposedConfig.from_hydra(config, hydra_config, instances)
        job = Job(directory, job.overrides, composed.choices)
        with open_job(sweep, job, parse_job_config(composed), command.name) as context:
            objective = command.run_job(context)
    except Exception as error:
        sweep.record_job(job, format_job_error(error, directory))
        return nan
    sweep.record_job(job)
    return objective

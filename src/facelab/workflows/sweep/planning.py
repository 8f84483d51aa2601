"""The Hydra callback that checks and records a sweep's jobs before any of them runs."""

import logging
import uuid
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, read_write
from omegaconf.errors import InterpolationResolutionError

from facelab.errors import FacelabError, require
from facelab.reporting.job_store import Sweep
from facelab.reporting.output_directory import claim_sweep_directory
from facelab.reporting.records import Overrides
from facelab.storage.paths import is_within
from facelab.training.config import get_node_rank
from facelab.workflows.config.schema import JobConfig
from facelab.workflows.sweep.failures import format_failures, format_job_error
from facelab.workflows.sweep.launchers import prepare_launcher

logger = logging.getLogger(__name__)

# The swept keys that can change whether a job has a prior, and how `data.crop=auto` is resolved.
_CROP_DEPENDENCIES = ("experiment", "data", "augmentation", "diffusion", "diffusion.conditioning")


@dataclass
class Plan:
    """The link between the engine and the callback, which Hydra instantiates from the config."""

    parse_config: Callable[[DictConfig], JobConfig]
    check_job: Callable[[JobConfig], None]
    sweep: Sweep | None = None
    config: DictConfig | None = None


class PlanningAborted(BaseException):
    """Carries its cause out of a callback. Hydra turns an ordinary exception there into a warning."""


CURRENT_PLAN = ContextVar[Plan]("plan")


class SweepPlanner(Callback):
    """Rejects impossible jobs, and writes sweep.json, so that a job that is killed is noticed."""

    def on_run_start(self, config: DictConfig, **_: Any) -> None:
        self.on_multirun_start(config)

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        try:
            if not get_node_rank(config.trainer.get("num_nodes")):
                _plan_sweep(CURRENT_PLAN.get(), config)
        except Exception as error:
            raise PlanningAborted from error


def _format_override_value(text: str) -> str:
    """Return an override's value as results show it: without quotes, and booleans in lower case."""
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1] if is_quoted else {"True": "true", "False": "false"}.get(text, text)


def _plan_sweep(plan: Plan, config: DictConfig) -> None:
    hydra, keys, jobs = config.hydra, list[str](), list[list[str]]([[]])
    is_multirun = hydra.mode == RunMode.MULTIRUN
    require(
        is_multirun or hydra.runtime.choices["hydra/launcher"] == "basic",
        "a launcher runs sweeps only: add -m",
    )
    if is_multirun:
        keys, jobs = _expand_overrides(config)
    planned = [select_swept_values(overrides, keys) for overrides in jobs]
    directory = Path(hydra.sweep.dir if is_multirun else hydra.run.dir).absolute()
    sweep = Sweep(directory, uuid.uuid4().hex[:12], keys, planned)
    job_configs = [_parse_planned_job(plan, config, overrides) for overrides in jobs or [[]]]
    for job_config in job_configs:
        if isinstance(job_config, JobConfig):
            _require_outside_inputs(directory, job_config)
    claim_sweep_directory(directory, _list_job_directories(sweep, config))
    if len(jobs) > 1:
        errors = [_find_job_error(plan, job_config, directory) for job_config in job_configs]
        if any(errors):
            raise FacelabError("\n".join(format_failures(planned, errors, "is invalid")))
        _unify_crop(config, planned, jobs)
    sweep.save()
    plan.sweep, plan.config = sweep, config
    prepare_launcher(sweep, config)


def _expand_overrides(config: DictConfig) -> tuple[list[str], list[list[str]]]:
    """Return the swept keys, and each job's overrides. Only the basic sweeper's jobs are known in advance."""
    defaults = [f"{key}={values}" for key, values in (config.hydra.sweeper.get("params") or {}).items()]
    parser = OverridesParser.create(GlobalHydra.instance().config_loader())
    overrides = {
        each.key_or_group: each for each in parser.parse_overrides([*defaults, *config.hydra.overrides.task])
    }
    keys = [key for key, override in overrides.items() if override.is_sweep_override()]
    if config.hydra.runtime.choices["hydra/sweeper"] != "basic":
        return keys, []
    axes = [
        [f"{override.get_key_element()}={value}" for value in override.sweep_string_iterator()]
        if key in keys
        else [str(override.input_line)]
        for key, override in overrides.items()
    ]
    return keys, [list(lines) for lines in product(*axes)]


def select_swept_values(lines: list[str], keys: list[str]) -> Overrides:
    """Return the values that the override `lines` give to the swept `keys`."""
    overrides = {
        override.key_or_group: override for override in OverridesParser.create().parse_overrides(lines)
    }
    return {key: _format_override_value(overrides[key].get_value_element_as_str()) for key in keys}


def _parse_planned_job(plan: Plan, config: DictConfig, overrides: list[str]) -> JobConfig | Exception:
    """Return the config of the job with `overrides`, or the error that prevents parsing it."""
    try:
        if config.hydra.mode == RunMode.MULTIRUN:
            config = GlobalHydra.instance().config_loader().load_sweep_config(config, overrides)
        return plan.parse_config(config)
    except Exception as error:
        return error


def _require_outside_inputs(directory: Path, config: JobConfig) -> None:
    """Raise if a scan for input images would read the figures in the output `directory`."""
    for key, input_directory in config.input_directories.items():
        require(
            not is_within(directory, input_directory) or (key == "data.root" and "pairs_file" in config.data),
            f"the output directory {directory} is inside {key} ({input_directory}), and would be read as "
            "input: set hydra.run.dir or, for a sweep, hydra.sweep.dir",
        )


def _find_job_error(plan: Plan, config: JobConfig | Exception, directory: Path) -> str:
    """Return why the job cannot succeed, or "" if no reason is known."""
    try:
        with suppress(InterpolationResolutionError):  # such as ${hydra:job.num}, which only a running job has
            if isinstance(config, Exception):
                raise config
            plan.check_job(config)
    except Exception as error:
        return format_job_error(error, directory)
    return ""


def _unify_crop(config: DictConfig, planned: list[Overrides], jobs: list[list[str]]) -> None:
    """Override `data.crop=auto` in all jobs if only some have a prior, which needs aligned faces.

    The controls could otherwise get unaligned faces, and the prior would be credited with alignment's gain.
    """
    distinct_jobs = {
        tuple(map(values.get, _CROP_DEPENDENCIES)): overrides
        for values, overrides in zip(planned, jobs, strict=True)
    }
    if len(distinct_jobs) == 1 or "data.crop" in planned[0]:
        return
    loader = GlobalHydra.instance().config_loader()
    job_configs = [loader.load_sweep_config(config, overrides) for overrides in distinct_jobs.values()]
    controls = [job for job in job_configs if job.diffusion.conditioning != "embedding"]
    if len(controls) < len(job_configs) and any(
        job.data.crop == "auto" and job.hydra.runtime.choices["data"] != "lfw"  # LFW's auto is aligned
        for job in controls
    ):
        logger.info("A prior needs aligned faces, so every job of this sweep gets data.crop=aligned.")
        with read_write(config.hydra.overrides):
            config.hydra.overrides.task.append("data.crop=aligned")


def _list_job_directories(sweep: Sweep, config: DictConfig) -> list[Path]:
    """Return the directories that the jobs may write in: all existing ones, unless their names are known."""
    if config.hydra.mode != RunMode.MULTIRUN:
        return [sweep.directory]
    unresolved = OmegaConf.to_container(config.hydra.sweep)
    if sweep.planned and isinstance(unresolved, dict) and unresolved["subdir"] == "${hydra.job.num}":
        return [sweep.directory / str(index) for index in range(len(sweep.planned))]
    return [path for path in sweep.directory.glob("**/") if path.name != ".hydra"]

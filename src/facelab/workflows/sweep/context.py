"""A running job: its position in the sweep, and its loggers."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from omegaconf import OmegaConf

from facelab.reporting.job_store import Job, Sweep, format_job_label
from facelab.reporting.records import CONFIG_FILE
from facelab.reporting.wandb_logger import WandbRun
from facelab.storage.atomic_write import write_text
from facelab.workflows.config.components import get_effective_values
from facelab.workflows.config.path_keys import find_path_keys
from facelab.workflows.config.schema import JobConfig
from facelab.workflows.config.trainer import instantiate_named_components

logger = logging.getLogger(__name__)

WANDB_LOGGER = "wandb"  # its key in the `logger` group


@dataclass(frozen=True)
class JobContext:
    sweep: Sweep
    job: Job
    config: JobConfig
    wandb_run: WandbRun

    def create_loggers(self) -> list[Any]:
        """Return the Lightning loggers of the `logger` group."""
        if not self.wandb_run.handle:
            return self._other_loggers
        values = dict(self.config.logger[WANDB_LOGGER] or {})
        values |= {"save_dir": str(self.sweep.directory)}
        run = {"experiment": self.wandb_run.handle, "shares_faces": self.wandb_run.shares_faces}
        return [
            self.config.composed.instantiate_component(f"logger.{WANDB_LOGGER}", values, **run),
            *self._other_loggers,
        ]

    def log_metrics(self, metrics: dict[str, float], step: int | None = None) -> None:
        """Send `metrics` to every logger. With W&B alone, this does not import torch."""
        self.wandb_run.log_values(metrics | ({} if step is None else {"trainer/global_step": step}))
        for lightning_logger in self._other_loggers:
            lightning_logger.log_metrics(metrics, step or 0)
            lightning_logger.finalize("success")

    def log_progress(self, outcome: str) -> None:
        """In a sweep of several jobs, say which one has ended, and how."""
        overrides, planned = self.job.overrides, self.sweep.planned
        if overrides in planned and len(planned) > 1:
            logger.info(
                f"[{planned.index(overrides) + 1}/{len(planned)}] {format_job_label(overrides)}: {outcome}"
            )

    @cached_property
    def _other_loggers(self) -> list[Any]:
        configs = {name: values for name, values in self.config.logger.items() if name != WANDB_LOGGER}
        return instantiate_named_components(self.config, "logger", configs, self.job.directory)


@contextmanager
def open_job(sweep: Sweep, job: Job, config: JobConfig, job_type: str) -> Iterator[JobContext]:
    """Write the job's config.yaml, and hold its W&B run open."""
    values = get_effective_values(config)
    write_text(job.get_path(CONFIG_FILE), OmegaConf.to_yaml(values))
    wandb, path_keys = config.wandb, find_path_keys(values)
    with (wandb if config.logger.get(WANDB_LOGGER) else replace(wandb, mode="disabled")).open_run(
        sweep.directory,
        format_job_label(wandb.redact_values(job.overrides, path_keys)) if job.overrides else None,
        public=config.has_only_public_faces,
        group=sweep.id,
        job_type=job_type,
        config=wandb.redact_values(values, path_keys),
    ) as run:
        yield JobContext(sweep, job, config, run)

"""Adjustments to Hydra's joblib and Slurm launchers."""

import logging

import joblib
from omegaconf import DictConfig, read_write

from facelab.parallel import get_available_memory
from facelab.reporting.job_store import Sweep

logger = logging.getLogger(__name__)

_BYTES_PER_WORKER = 2 * 2**30


def prepare_launcher(sweep: Sweep, config: DictConfig) -> None:
    """Size joblib's pool, or make submitit poll Slurm's queue."""
    launcher = config.hydra.launcher
    if launcher._target_.endswith("JoblibLauncher") and launcher.n_jobs == -1:
        with read_write(launcher):
            launcher.n_jobs = get_worker_count(len(sweep.planned))
    if _uses_slurm(config):
        from facelab.workflows.sweep.slurm import install_queue_watcher

        install_queue_watcher()
        logger.info(
            f"Submitting to Slurm and waiting. The jobs' logs will be in {sweep.directory / '.submitit'}"
        )


def wait_for_remaining_jobs(sweep: Sweep, config: DictConfig) -> None:
    """Wait for the Slurm jobs that still run after the launcher has raised for a killed one."""
    if _uses_slurm(config):
        from submitit import SlurmJob

        for submitted in sweep.directory.glob(".submitit/*/*_submitted.pkl"):
            SlurmJob(config.hydra.launcher.submitit_folder, submitted.parent.name).wait()


def get_worker_count(job_count: int) -> int:
    """Return the workers that cores and memory allow, and at most `job_count`, so that they use all cores."""
    return max(
        1,
        min(job_count or joblib.cpu_count(), joblib.cpu_count(), get_available_memory() // _BYTES_PER_WORKER),
    )


def _uses_slurm(config: DictConfig) -> bool:
    return config.hydra.launcher._target_.endswith("SlurmLauncher")

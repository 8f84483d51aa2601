"""Sweeps on the one-node cluster that `make test-slurm` starts."""

import os
import subprocess
import time

import pytest
from helpers import TINY_OVERRIDES, build_script_command, create_workspace, read_csv, run_script

from facelab.diffusion.generator import Generator
from facelab.storage.fingerprint import compute_fingerprint

pytestmark = pytest.mark.slurm

COMMON_ARGUMENTS = ["-m", "data=orl", *TINY_OVERRIDES, "diffusion.epochs=40"]
TRAIN_ARGUMENTS = [*COMMON_ARGUMENTS, "hydra.sweep.dir=trained"]
SWEEP_ARGUMENTS = [*COMMON_ARGUMENTS, "extractor=hog,lbp,pca", "augment=true,false", "hydra.sweep.dir=sweep"]
SLURM_OVERRIDES = [
    "hydra/launcher=slurm",
    "hydra.launcher.partition=test",
    "hydra.launcher.timeout_min=20",
    f"hydra.launcher.cpus_per_task={len(os.sched_getaffinity(0))}",
]


def run_slurm_command(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=30).stdout.strip()


def wait_until(condition, timeout=120):
    """Poll `condition` for up to `timeout` seconds, and return its first truthy value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition is still false after {timeout} s"
        time.sleep(0.1)
    return value


def list_running_jobs():
    return run_slurm_command("squeue", "--noheader", "--states=RUNNING", "--format=%i").split()


def read_weights_and_predictions(directory):
    weights = Generator.load(directory / "trained/0/generator.ckpt").weights
    predictions = [read_csv(directory / f"sweep/{index}/predictions.csv") for index in range(6)]
    return compute_fingerprint(weights), predictions


def test_requeued_training_and_sweep_equal_local_run(tmp_path):
    cluster, local = tmp_path / "cluster", tmp_path / "local"
    command = build_script_command("train", *TRAIN_ARGUMENTS, *SLURM_OVERRIDES)
    with subprocess.Popen(command, **create_workspace(cluster)) as process:
        try:
            wait_until(lambda: any(cluster.glob("cache/generator/*/unfinished.ckpt")))
            job_id = run_slurm_command("squeue", "--noheader", "--format=%A")
            run_slurm_command("scancel", "--signal=USR2", job_id)
            wait_until(lambda: run_slurm_command("squeue", "--noheader", "--format=%T") == "PENDING")
            run_slurm_command("scontrol", "update", f"JobId={job_id}", "StartTime=now")
            assert process.wait(300) == 0
        finally:
            process.kill()
    assert any("resuming after epoch" in log.read_text() for log in cluster.glob("trained/.submitit/*/*.out"))

    run_script("evaluate", *SWEEP_ARGUMENTS, *SLURM_OVERRIDES, **create_workspace(cluster))
    run_script("train", *TRAIN_ARGUMENTS, **create_workspace(local))
    run_script("evaluate", *SWEEP_ARGUMENTS, **create_workspace(local))
    assert read_weights_and_predictions(cluster) == read_weights_and_predictions(local)
    assert len(list(cluster.glob("cache/generator/*"))) == 1 and (cluster / "sweep/report.html").exists()


def test_sweep_reports_job_after_sigkill_and_finishes(tmp_path):
    overrides = ["data=orl", "tune=false", "seed=0,1", *SLURM_OVERRIDES, "hydra.sweep.dir=sweep"]
    command = build_script_command("evaluate", "-m", *overrides)
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            run_slurm_command("scancel", "--signal=KILL", "--full", wait_until(list_running_jobs)[0])
            _, stderr = process.communicate(timeout=200)
        finally:
            process.kill()
    assert process.returncode == 1 and "it was stopped" in stderr and "Traceback" not in stderr
    assert sorted(row["status"] for row in read_csv(tmp_path / "sweep/summary.csv")) == ["failed", "ok"]

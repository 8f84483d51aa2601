"""Sweeps that receive a signal after a seeded random delay. `make test-faults` sends 20 signals."""

import random
import signal
import subprocess
import sys
import time

import pytest
from helpers import (
    TINY_OVERRIDES,
    build_script_command,
    create_workspace,
    get_data_overrides,
    read_csv,
    run_script,
)

from facelab.diffusion.generator import Generator
from facelab.storage.fingerprint import compute_fingerprint

SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGINT)
SWEEP_OVERRIDES = ["diffusion.epochs=40", "extractor=hog,pca", "augment=true,false", "wandb.mode=disabled"]

SIGNAL_IN_FINALIZER_PROGRAM = """
import signal, sys, time, weakref
from facelab.cli import _run_with_error_handling

def run_job():
    weakref.finalize(set(), signal.raise_signal, int(sys.argv[1]))
    for _ in range(1000):
        time.sleep(0.01)

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
_run_with_error_handling(run_job)
"""


def start_sweep(arguments, directory):
    """Start `evaluate`, and return its process once it has written a checkpoint."""
    process = subprocess.Popen(
        build_script_command("evaluate", *arguments),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        **create_workspace(directory),
    )
    while process.poll() is None and not any(directory.glob("cache/generator/*/*.ckpt")):
        time.sleep(0.05)
    return process


def read_weights_and_predictions(directory):
    latest_sweep = max(directory.glob("multirun/*/*"))
    (generator_path,) = directory.glob("cache/generator/*/entry.npz")
    predictions = [read_csv(latest_sweep / job / "predictions.csv") for job in "0123"]
    return compute_fingerprint(Generator.load(generator_path).weights), predictions


@pytest.mark.processes
def test_rerun_after_signal_equals_uninterrupted_sweep(image_directory, tmp_path, request):
    arguments = ["-m", *get_data_overrides(image_directory), *TINY_OVERRIDES, *SWEEP_OVERRIDES]
    process = start_sweep(arguments, tmp_path / "uninterrupted")
    start_time = time.monotonic()
    _, stderr = process.communicate()
    duration = time.monotonic() - start_time
    assert process.returncode == 0, stderr
    expected = read_weights_and_predictions(tmp_path / "uninterrupted")

    kill_count, rng = request.config.getoption("kills"), random.Random(0)
    for index in range(kill_count):
        directory = tmp_path / f"killed {index}"
        process = start_sweep(arguments, directory)
        time.sleep(0.8 * duration * (index + rng.random()) / kill_count)
        process.send_signal(SIGNALS[index % len(SIGNALS)])
        _, stderr = process.communicate()
        assert "Traceback" not in stderr
        assert process.returncode != 0 or any(directory.glob("multirun/*/*/report.html"))
        run_script("evaluate", *arguments, **create_workspace(directory))
        assert read_weights_and_predictions(directory) == expected


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
def test_signal_inside_finalizer_stops_the_command(signal_number):
    command = [sys.executable, "-c", SIGNAL_IN_FINALIZER_PROGRAM, str(int(signal_number))]
    process = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert process.returncode == 128 + signal_number and "Traceback" not in process.stderr

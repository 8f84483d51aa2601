"""The six-job sweep with geometric augmentation, from the shell and an empty cache."""

import csv
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, measure_time

SWEEP = ["-m", "extractor=hog,lbp,pca", "augment=true,false", "augmentation=geometric", "wandb.mode=offline"]
ONE_VS_ONE = ["classifier.multiclass=ovo", "grid=paper"]  # as in the plain script


def _time_python(directory, *arguments):
    options = {"env": os.environ | {"FACELAB_CACHE": f"{directory}/cache"}, "cwd": Path(__file__).parents[1]}
    return measure_time(
        lambda: subprocess.run([sys.executable, *arguments], capture_output=True, check=True, **options)
    )


def _time_facelab():
    with tempfile.TemporaryDirectory() as directory:
        seconds, _ = _time_python(
            directory, "evaluate.py", *SWEEP, *ONE_VS_ONE, f"hydra.sweep.dir={directory}/sweep"
        )
        rows = csv.DictReader(Path(directory, "sweep/summary.csv").read_text().splitlines())
        return seconds, [float(row["accuracy"]) for row in rows]


def _time_baseline():
    with tempfile.TemporaryDirectory() as directory:
        seconds, process = _time_python(directory, "-m", "benchmarks.baseline_sweep")
        return seconds, json.loads(process.stdout)


def _compare_accuracies(accuracies, baseline_accuracies):
    descriptors, eigenfaces = map(max, np.split(np.abs(np.subtract(accuracies, baseline_accuracies)), [4]))
    # Two eigensolvers in single precision may move a borderline image.
    return (
        descriptors == 0 and eigenfaces < 0.007,
        f"HOG and LBP differ by {descriptors:.1%}, PCA by {eigenfaces:.1%}",
    )


ROWS = {"sweep": Row(_time_facelab, {"a plain script": _time_baseline}, _compare_accuracies)}

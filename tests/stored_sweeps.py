"""Sweeps with chosen outcomes, stored as real jobs store theirs, for testing reports without any fitting."""

from functools import cache

import numpy as np
import yaml
from msgspec.structs import asdict

from facelab.evaluation.metrics import compute_metrics
from facelab.evaluation.predictions import Predictions
from facelab.evaluation.results import Fingerprints, IdentificationResult
from facelab.evaluation.verification import VerificationResult, compute_pair_metrics
from facelab.experiments import example_images
from facelab.reporting import records
from facelab.reporting.job_store import Job, Sweep
from facelab.storage.archive import Archive

TEST_IMAGE_COUNT = 200
GENERATOR_METHODS = ("samples", "gaussian", "prior", "finetune")


def write_sweep(directory, specs):
    """Store a job for each of `specs`: its overrides, and keyword arguments of `write_identification`."""
    sweep = Sweep(directory, "id", list(specs[0][0]), [overrides for overrides, _ in specs])
    sweep.save()
    for index, (overrides, options) in enumerate(specs):
        options = dict(options)
        job = Job(directory / str(index), overrides, options.pop("choices", {}))
        job.directory.mkdir()
        (write_verification if "separation" in options else write_identification)(job, **options)
        sweep.record_job(job)
    return sweep


@cache
def create_predictions(accuracy):
    """Return predictions among three identities, of which the first are correct, and their metrics."""
    indices = np.arange(TEST_IMAGE_COUNT)
    actual = indices % 3
    predicted = np.where(indices < round(accuracy * TEST_IMAGE_COUNT), actual, (actual + 1) % 3)
    names = np.array(["Ada", "Ben", "Cyd"])
    predictions = Predictions(indices.astype(str), names, actual, predicted, np.eye(3)[predicted])
    return predictions, compute_metrics(predictions)


def write_identification(job, accuracy, method="none", config=None, **fields):
    predictions, metrics = create_predictions(accuracy)
    defaults = {
        "n_train": 30,
        "n_synthetic": 0 if method == "none" else 400,
        "n_test": TEST_IMAGE_COUNT,
        "n_classes": 3,
        "tuned": False,
        "best_params": {},
        "validation_accuracy": accuracy,
        "untuned": metrics,
        "seed": int(job.overrides.get("seed", 0)),
        "augmentation": "diffusion" if method in GENERATOR_METHODS else method,
        "method": method,
        "seconds": {},
        "fingerprints": Fingerprints("train", "test", "test images", "identities"),
        "versions": {},
    }
    unset = dict.fromkeys(("search", "strangers", "generator", "fine_tuning_seconds", "pretraining_seconds"))
    result = IdentificationResult(**asdict(metrics), **defaults | unset | fields)
    records.write_record(job.get_path(records.RESULT_FILE), result, kind=records.IDENTIFICATION)
    predictions.save(job.get_path(records.PREDICTIONS_FILE))
    images = np.zeros((2, 112, 84), np.uint8)
    examples = {
        example_images.GALLERY_INDICES: np.arange(2),
        example_images.GALLERY_IMAGES: images,
        f"{example_images.VIEWS_PREFIX}/{example_images.TRAINING_VIEW}": images,
    }
    Archive(arrays=examples).save(job.get_path(records.EXAMPLES_FILE), "pictures")
    if config:
        job.get_path(records.CONFIG_FILE).write_text(yaml.safe_dump(config))


def write_verification(job, separation):
    """Store a result on 600 pairs, whose genuine scores are `separation` standard deviations higher."""
    is_genuine, folds = np.arange(600) % 2 == 0, np.arange(600) // 60
    scores = np.random.default_rng(int(job.overrides.get("seed", 0))).normal(separation * is_genuine)
    metrics = compute_pair_metrics(scores, scores > separation / 2, is_genuine, folds)
    result = VerificationResult(**asdict(metrics), n_pairs=600, thresholds=[], seconds={}, versions={})
    records.write_record(job.get_path(records.RESULT_FILE), result, kind=records.VERIFICATION)

"""Configurations: the jobs of a sweep that differ only in their seed."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np

from facelab.errors import FacelabError
from facelab.evaluation.intervals import Estimate, compute_mean_interval, compute_pooled_accuracy
from facelab.evaluation.results import IdentificationResult
from facelab.reporting.job_store import IdentificationJob, Job, VerificationJob
from facelab.reporting.labels import SEVERITY_KEY
from facelab.reporting.methods import METHODS, REAL_ONLY, format_method_label, get_base
from facelab.reporting.records import Overrides
from facelab.vision.corruption import NO_CORRUPTION

_AUGMENTATION_GROUPS = ("augment", "augmentation")
_GENERATOR_GROUPS = ("diffusion", "generator", "ckpt_path")
_TRAINER_GROUPS = ("trainer", "callbacks")
_TIMED_STAGES = ("features", "classifier", "prediction")


class Trial(NamedTuple):
    """Jobs with equal trials can be compared image by image."""

    seed: int
    test_images: str  # their fingerprint


@dataclass(frozen=True, eq=False)
class Configuration:
    """Jobs that differ only in their seed.

    Attributes:
        overrides: A value for each swept key but `seed`. It is "" where the key has no effect on these jobs.
    """

    overrides: Overrides
    jobs: list[IdentificationJob]

    @property
    def result(self) -> IdentificationResult:
        """The first job's result, for the fields that do not depend on the seed."""
        return self.jobs[0].result

    @property
    def method_label(self) -> str:
        return format_method_label(self.result.method, get_base(self.result), self.result.keep_real)

    @cached_property
    def jobs_by_trial(self) -> dict[Trial, IdentificationJob]:
        return {_get_trial(job): job for job in self.jobs}

    @cached_property
    def accuracy(self) -> Estimate:
        return compute_pooled_accuracy([job.predictions for job in self.jobs])

    @property
    def validation_accuracy(self) -> float | None:
        return self.compute_mean(lambda result: result.validation_accuracy)

    @property
    def seconds(self) -> float:
        """The mean time to fit and predict. Data and augmentation are cached, so they are left out."""
        return fmean(sum(job.result.seconds.get(stage, 0) for stage in _TIMED_STAGES) for job in self.jobs)

    def compute_mean(self, get_value: Callable[[IdentificationResult], float | None]) -> float | None:
        """Return the mean of `get_value` over the results for which it is not None, if there are any."""
        values = [value for job in self.jobs if (value := get_value(job.result)) is not None]
        return fmean(values) if values else None


@dataclass(frozen=True, eq=False)
class PairConfiguration:
    """Verification jobs that differ only in their seed. `overrides` is like that of a `Configuration`."""

    overrides: Overrides
    jobs: list[VerificationJob]

    @property
    def accuracy(self) -> Estimate:
        """The mean over seeds, with Student's interval over the folds."""
        return compute_mean_interval(np.mean([job.result.fold_accuracies for job in self.jobs], axis=0))


def group_pair_jobs(jobs: Sequence[VerificationJob]) -> list[PairConfiguration]:
    """Group `jobs` into configurations. Of jobs that differ only in an unused severity, one is kept."""
    groups: dict[tuple[tuple[str, str], ...], dict[str | None, VerificationJob]] = defaultdict(dict)
    for job in jobs:
        overrides = {
            key: "" if is_unused_severity(key, job) else value for key, value in job.overrides.items()
        }
        seed = overrides.pop("seed", None)
        groups[tuple(overrides.items())].setdefault(seed, job)
    return [PairConfiguration(dict(items), list(group.values())) for items, group in groups.items()]


def group_jobs(jobs: Sequence[IdentificationJob]) -> list[Configuration]:
    """Group `jobs` into configurations. Of jobs that differ only in keys without effect, one is kept."""
    groups: dict[object, dict[Trial, IdentificationJob]] = defaultdict(dict)
    overrides_by_group = {}
    for job in jobs:
        overrides = {
            key: value if _has_effect(key, job) else ""
            for key, value in job.overrides.items()
            if key != "seed"
        }
        group = tuple(overrides.items()), job.result.method, job.result.base, job.result.keep_real
        groups[group].setdefault(_get_trial(job), job)
        overrides_by_group[group] = overrides
    return [
        Configuration(overrides, list(groups[group].values()))
        for group, overrides in overrides_by_group.items()
    ]


def is_augmentation_key(key: str) -> bool:
    """Return whether the config `key` belongs to the augmentation, its generator, or that one's training."""
    return _get_group(key) in (*_AUGMENTATION_GROUPS, *_GENERATOR_GROUPS, *_TRAINER_GROUPS)


def is_unused_severity(key: str, job: Job) -> bool:
    """Return whether `key` is the severity of a job that has no corruption."""
    return key == SEVERITY_KEY and job.choices.get("corruption") == NO_CORRUPTION


def _get_trial(job: IdentificationJob) -> Trial:
    return Trial(job.result.seed, job.result.fingerprints.test_photos)


def _get_group(key: str) -> str:
    return key.replace("/", ".").partition(".")[0]


def _has_effect(key: str, job: IdentificationJob) -> bool:
    """Return whether the swept `key` can change the job's result. Where that is unknown, it can."""
    if is_unused_severity(key, job):
        return False
    group, result = _get_group(key), job.result
    may_use_generator = result.augmentation == "diffusion" or result.method not in METHODS
    if group in _GENERATOR_GROUPS:
        return may_use_generator
    if group in _TRAINER_GROUPS:
        return may_use_generator or bool(result.fine_tuning_seconds or result.pretraining_seconds)
    if group in _AUGMENTATION_GROUPS and result.method == REAL_ONLY:
        return False
    if key.startswith("augmentation."):
        with suppress(FacelabError, OSError, KeyError, TypeError):
            return key.split(".")[1] in job.config["augmentation"]  # only those that its augmenter takes
    return True

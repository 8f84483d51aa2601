"""Jobs and sweeps on disk. Each job writes its own directory, and a sweep is read back from those alone."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from msgspec import convert

from facelab.errors import FacelabError, format_error, require
from facelab.evaluation.predictions import Predictions
from facelab.evaluation.results import IdentificationResult, TrainingResult
from facelab.evaluation.verification import VerificationResult
from facelab.experiments.identification import Outcome
from facelab.experiments.verification import PAIR_COLUMNS, PairOutcome
from facelab.reporting import records
from facelab.reporting.migration import infer_choices, migrate_config, migrate_result
from facelab.reporting.records import Overrides, PlanRecord, StatusRecord
from facelab.storage.archive import Archive
from facelab.storage.checksums import write_with_checksum
from facelab.storage.csv_io import write_csv
from facelab.storage.schema import reject_malformed

_EXAMPLES_KIND = "pictures"
_YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass(frozen=True)
class Job:
    """A job's directory and position in its sweep. `load` returns it with its result.

    Attributes:
        overrides: Its values of the swept keys.
        choices: Its choice for each Hydra config group, such as {"extractor": "pca"}.
    """

    directory: Path
    overrides: Overrides = field(default_factory=dict)
    choices: dict[str, str] = field(default_factory=dict)
    format_version: int = records.FORMAT_VERSION

    def get_path(self, name: str) -> Path:
        return self.directory / name

    @cached_property
    def config(self) -> dict[str, Any]:
        """The resolved config, migrated to the current format."""
        path = self.get_path(records.CONFIG_FILE)
        try:
            content = yaml.load(path.read_bytes(), _YAML_LOADER)
        except yaml.YAMLError as error:
            raise FacelabError(f"{path} is corrupt: it is not YAML") from error
        with reject_malformed(path):
            config = convert(content, dict[str, Any])
            return config if self.format_version == records.FORMAT_VERSION else migrate_config(config)

    def save_identification(self, outcome: Outcome) -> IdentificationJob:
        """Write the result, predictions, example images and any recognizer."""
        if outcome.recognizer:
            with write_with_checksum(self.get_path(records.RECOGNIZER_FILE)) as temporary_path:
                outcome.recognizer.save(temporary_path)
        Archive(arrays=outcome.examples).save(self.get_path(records.EXAMPLES_FILE), _EXAMPLES_KIND)
        outcome.predictions.save(self.get_path(records.PREDICTIONS_FILE))
        records.write_record(self.get_path(records.RESULT_FILE), outcome.result, kind=records.IDENTIFICATION)
        return self.load_as(IdentificationJob)

    def save_verification(self, outcome: PairOutcome) -> VerificationJob:
        """Write the result and the prediction for each pair."""
        write_csv(self.get_path(records.PREDICTIONS_FILE), PAIR_COLUMNS, outcome.rows)
        records.write_record(self.get_path(records.RESULT_FILE), outcome.result, kind=records.VERIFICATION)
        return self.load_as(VerificationJob)

    def save_training(self, result: TrainingResult) -> TrainingJob:
        """Write the result of training a generator."""
        records.write_record(self.get_path(records.RESULT_FILE), result, kind=records.TRAINING)
        return self.load_as(TrainingJob)

    def load(self) -> FinishedJob:
        """Read result.json, and return this job as the type that it records."""
        path = self.get_path(records.RESULT_FILE)
        record = records.read_record(path)
        with reject_malformed(path):
            record = migrate_result(record, self.get_path(records.CONFIG_FILE))
            job_type, result_type = _TYPES_BY_KIND[record["kind"]]
            result = convert(record, result_type)
        return job_type(self.directory, self.overrides, self.choices, self.format_version, result=result)

    def load_as[JobType: Job](self, job_type: type[JobType]) -> JobType:
        """Like `load`, but a result of another type than `job_type`'s is an error."""
        job = self.load()
        if not isinstance(job, job_type):
            raise FacelabError(f"{self.get_path(records.RESULT_FILE)} is the result of another kind of job")
        return job


@dataclass(frozen=True, kw_only=True)
class IdentificationJob(Job):
    result: IdentificationResult

    @cached_property
    def predictions(self) -> Predictions:
        """The content of predictions.csv, checked against the result."""
        path = self.get_path(records.PREDICTIONS_FILE)
        try:
            predictions = Predictions.load(path)
        except (ValueError, IndexError) as error:
            raise FacelabError(f"{path} is corrupt") from error
        is_consistent = (
            len(predictions.actual) == self.result.n_test
            and predictions.correct.mean() == self.result.accuracy
        )
        require(is_consistent, f"{path} does not agree with {records.RESULT_FILE}")
        return predictions

    def load_examples(self) -> Archive:
        """Return the images that the figures show. `experiments.example_images` has their keys."""
        return Archive.load(self.get_path(records.EXAMPLES_FILE), _EXAMPLES_KIND)


@dataclass(frozen=True, kw_only=True)
class VerificationJob(Job):
    result: VerificationResult


@dataclass(frozen=True, kw_only=True)
class TrainingJob(Job):
    result: TrainingResult


@dataclass(frozen=True)
class FailedJob:
    directory: Path | None  # None if the job wrote no job.json
    overrides: Overrides
    error: str


type EvaluationJob = IdentificationJob | VerificationJob
type FinishedJob = EvaluationJob | TrainingJob

_TYPES_BY_KIND: dict[str, tuple[Any, Any]] = {
    records.IDENTIFICATION: (IdentificationJob, IdentificationResult),
    records.VERIFICATION: (VerificationJob, VerificationResult),
    records.TRAINING: (TrainingJob, TrainingResult),
}


@dataclass(frozen=True)
class Sweep:
    """A directory of jobs. A single job is a sweep with no keys, in the job's own directory."""

    directory: Path
    id: str
    keys: list[str]
    planned: list[Overrides]

    def save(self) -> None:
        records.write_record(self.directory / records.PLAN_FILE, PlanRecord(self.id, self.keys, self.planned))

    @classmethod
    def load(cls, directory: Path) -> Sweep:
        path = directory / records.PLAN_FILE
        require(path.is_file(), f"{directory} is not a sweep's directory: it has no {path.name}")
        plan = records.read_typed_record(path, PlanRecord)
        return cls(directory, plan.id, plan.keys, plan.planned)

    def record_job(self, job: Job, error: str = "") -> None:
        """Write job.json, which marks `job` as finished or, given an `error`, as failed."""
        status = StatusRecord(
            sweep_id=self.id,
            overrides=job.overrides,
            choices=job.choices,
            status="failed" if error else "ok",
            error=error,
        )
        records.write_record(job.get_path(records.STATUS_FILE), status)

    def load_jobs(self) -> list[FinishedJob | FailedJob]:
        """Return the jobs in planned order, ignoring directories that an earlier sweep left here."""
        recorded = []
        for path in sorted(self.directory.rglob(records.STATUS_FILE)):
            with suppress(FacelabError):  # the job is then reported as missing
                status = records.read_typed_record(path, StatusRecord)
                if status.sweep_id == self.id:
                    recorded.append(_load_job(path.parent, status))
        ordered = []
        for overrides in self.planned:
            index = next((index for index, job in enumerate(recorded) if job.overrides == overrides), None)
            missing = FailedJob(None, overrides, "it was stopped, never started, or lost its record")
            ordered.append(missing if index is None else recorded.pop(index))
        return ordered + recorded


def format_job_label(overrides: Overrides) -> str:
    """Return `overrides` as they are written on the command line."""
    return " ".join(f"{key}={value}" for key, value in overrides.items()) or "this job"


def _load_job(directory: Path, status: StatusRecord) -> FinishedJob | FailedJob:
    """Return the job that `status` describes. One with a missing or corrupt result counts as failed."""
    if status.error:
        return FailedJob(directory, status.overrides, status.error)
    job = Job(directory, status.overrides, status.choices, status.version)
    if status.version < records.FORMAT_VERSION:
        with suppress(FacelabError, OSError):  # only joining needs the config, and it reports this error
            job = replace(job, choices=infer_choices(job.config))
    try:
        return job.load()
    except (FacelabError, OSError) as error:
        return FailedJob(directory, status.overrides, format_error(error))

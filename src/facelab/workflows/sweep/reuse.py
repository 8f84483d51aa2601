"""Reusing the outputs of a finished job, so that a sweep that is run again does only what is left."""

import shutil
from pathlib import Path

from msgspec import to_builtins

from facelab.experiments.identification import IdentificationExperiment
from facelab.experiments.provenance import get_package_versions
from facelab.experiments.shared_fit import SharedFit
from facelab.reporting.labels import CORRUPTION_KEYS
from facelab.reporting.records import (
    EXAMPLES_FILE,
    JOB_FIGURES,
    JOB_TABLES,
    PREDICTIONS_FILE,
    RECOGNIZER_FILE,
    RESULT_FILE,
)
from facelab.storage.archive import Archive
from facelab.storage.atomic_write import write_atomically
from facelab.storage.cache import CacheEntry
from facelab.storage.checksums import write_with_checksum
from facelab.storage.fingerprint import compute_code_fingerprint, compute_file_checksum, compute_fingerprint
from facelab.storage.permissions import is_world_readable
from facelab.workflows.config.schema import JobConfig
from facelab.workflows.sweep.context import JobContext

_JOB_MODULE = "facelab.workflows.commands.evaluate"  # with all that it imports
_OUTPUTS = (
    *(RESULT_FILE, PREDICTIONS_FILE, EXAMPLES_FILE, RECOGNIZER_FILE),
    *(f"figures/{name}.{kind}" for name in JOB_FIGURES for kind in ("png", "pdf")),
    *(f"tables/{name}.{kind}" for name in JOB_TABLES for kind in ("csv", "tex")),
)


_REUSABLE_PREFIXES = ("facelab.", "sklearn.")  # the user's own code may change unnoticed


def compute_job_key(config: JobConfig, experiment: IdentificationExperiment) -> str | None:
    """Return a hash that is equal for jobs with equal results, or None if this job must not be reused."""
    fit_key = _compute_fit_key(config, experiment)
    return fit_key and compute_fingerprint(
        fit_key, config.corruption or None, experiment.data.dataset.identity_groups
    )


def identify_shared_fit(context: JobContext, experiment: IdentificationExperiment) -> SharedFit | None:
    """Return the key of the fit, if other jobs may need it: where a corruption is set or swept."""
    sweep, overrides = context.sweep, context.job.overrides
    if not (context.config.corruption or overrides.keys() & CORRUPTION_KEYS):
        return None
    other_overrides = {key: value for key, value in overrides.items() if key not in CORRUPTION_KEYS}
    key = _compute_fit_key(context.config, experiment) or compute_fingerprint(
        sweep.id, other_overrides, to_builtins(experiment.fingerprints)
    )
    return SharedFit(key, sweep.id)


def _compute_fit_key(config: JobConfig, experiment: IdentificationExperiment) -> str | None:
    """Hash all that a job's result depends on, except how its test images are degraded and grouped."""
    fingerprints, generator, pipeline = (
        experiment.fingerprints,
        experiment.resources.generator,
        experiment.pipeline,
    )
    components = [
        config.extractor,
        config.classifier,
        *([config.augmentation] if pipeline.augmenter.kind != "none" else []),
    ]
    targets = [component["_target_"] for component in components]
    if (
        not config.reuse
        or config.composed.instances
        or not all(target.startswith(_REUSABLE_PREFIXES) for target in targets)
    ):
        return None
    modules = [type(part).__module__ for part in (pipeline.classifier, pipeline.augmenter)]
    return compute_fingerprint(
        compute_code_fingerprint(
            _JOB_MODULE, *(module for module in modules if module.startswith("facelab."))
        ),
        components,
        pipeline.embedder.fingerprint,
        (config.seed, config.false_accept_rate, config.recognizer, config.tune, config.search),
        experiment.provider.trainer.devices,
        experiment.optuna_search and sorted(experiment.optuna_search.fixed),
        experiment.search,
        experiment.measures,
        generator and generator.fingerprint,
        (experiment.data.dataset.base_crop, experiment.data.split.train.crop),
        to_builtins(fingerprints),
        get_package_versions(),
    )


class JobCache:
    """The outputs of the job with `key`. The cache holds only their directory and their checksums."""

    def __init__(self, key: str | None, directory: Path) -> None:
        self.entry, self.directory = CacheEntry("job", key) if key else None, directory

    def restore_outputs(self) -> bool:
        """Copy an equal job's intact outputs here, if there are any. Either way, remove any other job's."""
        record = self.entry and self.entry.read()
        source, checksums = (
            (Path(record.header["directory"]), record.header["checksums"]) if record else (None, {})
        )
        is_intact = source and all(
            _has_checksum(source / name, checksum) for name, checksum in checksums.items()
        )
        if is_intact and source == self.directory:
            return True
        for stale_path in self._list_outputs():
            stale_path.unlink()
        if not (source and is_intact):
            return False
        for name in checksums:
            target, private = self.directory / name, not is_world_readable(source / name)
            writer = (
                write_with_checksum(target)
                if name == RECOGNIZER_FILE
                else write_atomically(target, private=private)
            )
            with writer as temporary_path:
                shutil.copyfile(source / name, temporary_path)
        self.register_outputs()
        return True

    def register_outputs(self) -> None:
        """Record this directory's outputs for later jobs with the same key."""
        if self.entry:
            checksums = {
                path.relative_to(self.directory).as_posix(): compute_file_checksum(path)
                for path in self._list_outputs()
            }
            with self.entry.lock():
                self.entry.write(Archive({"directory": str(self.directory), "checksums": checksums}))

    def _list_outputs(self) -> list[Path]:
        return [path for name in _OUTPUTS if (path := self.directory / name).is_file()]


def _has_checksum(path: Path, checksum: str) -> bool:
    try:
        return compute_file_checksum(path) == checksum
    except OSError:
        return False

"""Joining sweeps: each config key whose value differs between their jobs becomes a swept key."""

import json
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from facelab.errors import require
from facelab.reporting.job_store import EvaluationJob, FailedJob, IdentificationJob, Sweep
from facelab.reporting.records import CONFIG_FILE, Overrides
from facelab.vision.corruption import NO_CORRUPTION

SWEEP_KEY = "sweep"  # tells apart jobs that have the same config, and other data or another outcome

# Keys that change no result.
_IGNORED_KEYS = ("wandb", "logger", "export", "reuse", "recognizer", "measures", "data.public")
_GENERATOR_KEYS = ("diffusion", "generator", "trainer", "callbacks", "ckpt_path")
_LEADING_KEYS = ("seed", "augment", "data", "extractor", "classifier", "augmentation", "diffusion", "search")


class _SourcedJob(NamedTuple):
    job: EvaluationJob
    sweep_name: str
    values: Overrides  # its whole effective config, by dotted key


def join_sweeps(
    sweeps: Sequence[Sweep], jobs_by_sweep: Sequence[Sequence[EvaluationJob | FailedJob]]
) -> tuple[list[str], list[EvaluationJob | FailedJob]]:
    """Return the keys that tell the jobs apart, and the jobs with their values of those as `overrides`.

    A job that several sweeps ran with the same outcome is returned once.
    """
    if len(sweeps) == 1:
        return sweeps[0].keys, list(jobs_by_sweep[0])
    finished, failed = [], []
    for sweep, jobs in zip(sweeps, jobs_by_sweep, strict=True):
        for job in jobs:
            if isinstance(job, FailedJob):
                failed.append(job)
                continue
            has_config = job.get_path(CONFIG_FILE).exists()
            require(has_config, f"{sweep.directory} has a job without its {CONFIG_FILE}")
            values = dict(_flatten_config(_get_effective_config(job), job.choices)) | job.overrides
            finished.append(_SourcedJob(job, sweep.directory.resolve().name, values))

    swept_keys = [key for sweep in sweeps for key in sweep.keys]
    keys = _find_distinguishing_keys([sourced.values for sourced in finished], swept_keys)
    unique: dict[tuple[tuple[str, ...], Hashable], _SourcedJob] = {}
    for sourced in finished:
        key_values = tuple(sourced.values.get(key, "") for key in keys)
        unique.setdefault((key_values, _get_outcome_signature(sourced.job)), sourced)
    if len({key_values for key_values, _ in unique}) < len(unique):
        keys.append(SWEEP_KEY)
    joined = [
        replace(job, overrides={key: (values | {SWEEP_KEY: sweep_name}).get(key, "") for key in keys})
        for job, sweep_name, values in unique.values()
    ]
    return keys, [*joined, *failed]


def _get_outcome_signature(job: EvaluationJob) -> Hashable:
    if isinstance(job, IdentificationJob):
        result = job.result
        return result.fingerprints.test_photos, result.n_train, job.predictions.predicted.tobytes()
    return tuple(job.result.fold_accuracies)


def _find_distinguishing_keys(configs: Sequence[Overrides], swept_keys: Sequence[str]) -> list[str]:
    """Return `swept_keys`, and each other key whose value differs between two flattened `configs`.

    A key inside a config group counts only if it differs between jobs with the same choice of that group.
    """
    keys = list(dict.fromkeys(swept_keys))
    for key in dict.fromkeys([*_LEADING_KEYS, *(key for config in configs for key in config)]):
        if key in keys or key.endswith((".seed", ".random_state")):  # these follow `seed`
            continue
        group = key.replace("/", ".").split(".")[0]
        variants = {
            (config.get(group) if group != key else None, config[key]) for config in configs if key in config
        }
        if len(variants) > len({choice for choice, _ in variants}):
            keys.append(key)
    return keys


def _get_effective_config(job: EvaluationJob) -> dict[str, Any]:
    """Return the job's config without the keys of a search, augmentation or generator that it did not use."""
    config = dict(job.config)
    unused: list[str] = []
    classifier = config["classifier"] = dict(config.get("classifier") or {})
    if not config.get("tune"):
        classifier.pop("grid", None)
        unused += ["grid", "search"]
    elif classifier.get("grid") == config.get("grid"):  # then the choice of the group `grid` names it
        classifier.pop("grid", None)
    else:
        unused.append("grid")
    if not (isinstance(job, IdentificationJob) and job.result.augmentation == "diffusion"):
        unused += _GENERATOR_KEYS
    if config.get("corruption", {}).get("kind") == NO_CORRUPTION:
        config["corruption"] = {"kind": NO_CORRUPTION}
    if not config.get("augment"):
        unused.append("augmentation")
    return {key: value for key, value in config.items() if key not in unused}


def _flatten_config(
    config: dict[str, Any], choices: dict[str, str], prefix: str = ""
) -> Iterator[tuple[str, str]]:
    """Yield each dotted key and each group's choice, with its value in the command line's syntax."""
    for name, value in config.items():
        key = f"{prefix}{name}"
        # The path of a built-in class can change between releases. Its group's choice identifies it.
        if key in _IGNORED_KEYS or (name == "_target_" and str(value).startswith("facelab.")):
            continue
        if not isinstance(value, dict):
            yield key, _format_value(value)
            continue
        if (group := key.replace(".", "/")) in choices:
            yield group, choices[group]
        yield from _flatten_config(value, choices, f"{key}.")


def _format_value(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():  # 2.0 and 2 are one value
        return str(int(value))
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), default=str)

"""One fit for all jobs that differ only in their test images, such as those of a sweep over `corruption`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct, convert, to_builtins

from facelab.evaluation.results import Candidate
from facelab.features.base import Descriptor
from facelab.recognition.model import Model
from facelab.recognition.optuna_search import apply_params
from facelab.recognition.pipeline import Pipeline
from facelab.recognition.serialization.estimators import (
    deserialize_estimator,
    get_estimator_identifier,
    serialize_estimator,
)
from facelab.storage.archive import Archive, add_prefix
from facelab.storage.cache import CacheEntry
from facelab.training.devices import DeviceConfig
from facelab.vision.alignment import Crop

TUNED, UNTUNED, CALIBRATED = "tuned", "untuned", "calibrated"  # the names of a fit's models
_EXAMPLES_PREFIX = "examples"


class FitSummary(Struct):
    """What a result records of the fit."""

    n_synthetic: int
    keep_real: bool
    filter_pass_rate: float | None
    params: dict[str, Any]  # the searched hyperparameters' final values
    validation_accuracy: float | None
    candidates: list[Candidate] | None  # None if nothing was searched
    seconds: dict[str, float]  # by stage
    training_seconds: dict[str, float]  # of a network's stages


class Fit(NamedTuple):
    """All that an experiment derives from its training set."""

    summary: FitSummary
    models: dict[str, Model]  # `TUNED`, and where they exist `UNTUNED` and `CALIBRATED`
    examples: dict[str, np.ndarray]  # for pictures.npz


class SharedFit(NamedTuple):
    """Identifies a fit. Jobs with equal keys have equal fits."""

    key: str
    sweep_id: str

    def get_or_fit(
        self, fit: Callable[[], Fit], pipeline: Pipeline, crop: Crop, devices: DeviceConfig
    ) -> Fit:
        """Return the fit that an earlier job made, or else call `fit`.

        facelab's own estimators are shared through the cache, and so between processes. The job that fits
        them also uses the copy from the cache. Any others are held in memory until another sweep runs.
        """
        if _is_serializable(pipeline):
            archive = CacheEntry("fit", self.key).get_or_build(lambda: _serialize_fit(fit()))
            return _deserialize_fit(archive, pipeline, crop, devices)
        for other in [other for other in _fits_in_memory if other.sweep_id != self.sweep_id]:
            del _fits_in_memory[other]
        if self not in _fits_in_memory:
            _fits_in_memory[self] = fit()
        return _fits_in_memory[self]


_fits_in_memory: dict[SharedFit, Fit] = {}


def _is_serializable(pipeline: Pipeline) -> bool:
    embedder, projection = pipeline.embedder.get_stages()
    stateful = [pipeline.classifier, projection, None if isinstance(embedder, Descriptor) else embedder]
    return all(estimator is None or get_estimator_identifier(estimator) for estimator in stateful)


def _serialize_fit(fit: Fit) -> Archive:
    """Store each embedder once, under the name of the first model that has it. A descriptor has no state."""
    arrays, models, embedders = add_prefix(_EXAMPLES_PREFIX, fit.examples), {}, {}
    for name, model in fit.models.items():
        owner = next(key for key, other in fit.models.items() if other.embedder is model.embedder)
        if owner == name:
            is_stateless = isinstance(model.embedder, Descriptor)
            embedders[name] = (
                None if is_stateless else serialize_estimator(model.embedder, f"{name}/embedder", arrays)
            )
        matcher = serialize_estimator(model.matcher, f"{name}/matcher", arrays)
        models[name] = {"embedder": owner, "matcher": matcher, "threshold": float(model.threshold)}
    return Archive({"summary": to_builtins(fit.summary), "embedders": embedders, "models": models}, arrays)


def _deserialize_fit(archive: Archive, pipeline: Pipeline, crop: Crop, devices: DeviceConfig) -> Fit:
    summary, embedders = convert(archive.header["summary"], FitSummary), {}
    for name, stored in archive.header["embedders"].items():
        if stored is None:
            params = {} if name == UNTUNED else summary.params
            embedder = apply_params(pipeline, params).embedder.get_stages().embedder
        else:
            embedder = deserialize_estimator(stored, f"{name}/embedder", archive)
        embedders[name] = embedder.with_resources(dict.fromkeys(embedder.needs & {"devices"}, devices))
    models = {
        name: Model(
            crop,
            embedders[stored["embedder"]],
            deserialize_estimator(stored["matcher"], f"{name}/matcher", archive),
            stored["threshold"],
        )
        for name, stored in archive.header["models"].items()
    }
    return Fit(summary, models, archive.get_arrays(_EXAMPLES_PREFIX))

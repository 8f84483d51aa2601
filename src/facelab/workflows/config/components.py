"""The config groups `data`, `extractor`, `classifier` and `augmentation`."""

from dataclasses import fields
from typing import Any

from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from facelab.augmentation.base import Augmenter
from facelab.components import import_object
from facelab.data.dataset import Dataset
from facelab.errors import list_parameters, require
from facelab.estimator import Estimator
from facelab.features.base import Embedder, convert_to_embedder
from facelab.workflows.config.schema import JobConfig

_SPLIT_KEYS = [field.name for field in fields(Dataset) if field.init and field.name not in ("source", "seed")]
# Every choice of augmentation has these keys, so that one sweep can set them for several methods.
_SHARED_AUGMENTATION_KEYS = {
    *("amount", "min_per_person", "balance", "weight", "strength", "keep_real", "filter"),
    *("use", "noise", "fraction", "base", "root", "crop"),
}


def create_dataset(config: JobConfig) -> Dataset:
    source_values = {key: value for key, value in config.data.items() if key not in (*_SPLIT_KEYS, "public")}
    split_values = {key: config.data[key] for key in _SPLIT_KEYS}
    if config.diffusion.conditioning == "embedding":  # for the controls too, so that all see the same faces
        crop = split_values["crop"]
        require(crop in ("auto", "aligned"), f"a prior needs data.crop=aligned, not {crop}")
        split_values["crop"] = "aligned"
    return Dataset(config.composed.instantiate_component("data", source_values), config.seed, **split_values)


def create_embedder(config: JobConfig) -> Embedder:
    if config.composed.choices.get("classifier") == "head":
        has_head = "output" in (list_parameters(import_object(config.extractor["_target_"])) or ())
        require(has_head, "classifier=head is a network's own decision: use extractor=cnn")
    embedder = convert_to_embedder(config.composed.instantiate_component("extractor", config.extractor))
    embedder.check_ready()
    return embedder


def create_classifier(config: JobConfig) -> tuple[Any, dict[str, list[Any]]]:
    """Return the classifier and its grid, in which any hyperparameter that the user set is held fixed."""
    values = dict(config.classifier)
    axes = values.pop("grid", None) or {}
    classifier = config.composed.instantiate_component("classifier", values)
    params = classifier.get_params()
    grid = {name: points if isinstance(points, list) else [points] for name, points in axes.items()}
    for name, points in grid.items():
        require(name in params, f"the grid has {name}, which this classifier does not take")
        require(points, f"the grid has no values for {name}")
    for name in grid.keys() & {
        key.replace(".", "__") for key in config.composed.list_overridden("classifier.")
    }:
        grid[name] = [params[name]]
    if isinstance(classifier, Estimator):
        for candidate in ParameterGrid([{}, grid]):
            clone(classifier).set_params(**candidate).check_params()
    return classifier, grid


def create_augmenter(config: JobConfig) -> Augmenter:
    """Return the augmenter that `augmentation` describes, whether or not `augment` is true."""
    values = {
        key: value
        for key, value in _select_augmentation_keys(config).items()
        if value is not None or key not in _SHARED_AUGMENTATION_KEYS
    }
    augmenter = config.composed.instantiate_component("augmentation", values)
    require(isinstance(augmenter, Augmenter), "an augmentation must be a facelab.augmentation.base.Augmenter")
    return augmenter


def get_effective_values(config: JobConfig) -> dict[str, Any]:
    """Return the config to store, in which `augmentation` has only its method's keys and their values."""
    augmenter = create_augmenter(config)
    augmentation = {
        key: getattr(augmenter, key) if value is None and key in _SHARED_AUGMENTATION_KEYS else value
        for key, value in _select_augmentation_keys(config).items()
    }
    diffusion = config.composed.values["diffusion"] | {"epochs": config.diffusion.epochs}
    return config.composed.values | {"augmentation": augmentation, "diffusion": diffusion}


def _select_augmentation_keys(config: JobConfig) -> dict[str, Any]:
    """Return `augmentation` without the shared keys that the chosen method does not take."""
    cls = (
        type(config.composed.instances["augmentation"])
        if "augmentation" in config.composed.instances
        else import_object(config.augmentation["_target_"])
    )
    unused_keys = _SHARED_AUGMENTATION_KEYS - (list_parameters(cls) or set())
    return {key: value for key, value in config.augmentation.items() if key not in unused_keys}

"""The config groups `trainer`, `callbacks` and `logger`."""

from collections.abc import Callable
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from facelab.errors import list_parameters, require
from facelab.storage.fingerprint import compute_code_fingerprint, compute_fingerprint
from facelab.training.config import TrainerConfig
from facelab.training.devices import DeviceConfig
from facelab.workflows.config.schema import JobConfig

_MANAGED_ARGUMENTS = {"callbacks", "logger", "plugins"}  # of the Trainer; the first two are groups
_DIRECTORY_ARGUMENTS = ("dirpath", "save_dir")  # these are relative to the job's directory
_EMA = "facelab.training.callbacks.EMA"
_OBSERVING_CALLBACKS = {  # these never change the weights
    "facelab.reporting.sample_grid.SampleGrid",
    "facelab.training.callbacks.StderrProgressBar",
    *(
        f"lightning.pytorch.callbacks.{name}"
        for name in ("LearningRateMonitor", "ModelCheckpoint", "ModelSummary")
    ),
}


def create_trainer_config(
    config: JobConfig, directory: Path, create_loggers: Callable[[], list[Any]] = list
) -> TrainerConfig:
    """Return the trainer config of a job that writes to `directory`."""
    options = {name: value for name, value in config.trainer.items() if value is not None}
    devices = DeviceConfig(**{f.name: options.pop(f.name) for f in fields(DeviceConfig) if f.name in options})
    if options.get("max_epochs") != -1:
        options.pop("max_epochs", None)  # it has become diffusion.epochs
    if (
        "max_steps" in options
        and not {"diffusion.epochs", "trainer.max_epochs"} & config.composed.overrides.keys()
    ):
        options["max_epochs"] = -1
    if options:
        from lightning import Trainer

        unknown = sorted(options.keys() - ((list_parameters(Trainer) or set()) - _MANAGED_ARGUMENTS))
        require(not unknown, f"there is no config key {', '.join(f'trainer.{name}' for name in unknown)}")
    return TrainerConfig(
        devices=devices,
        options={"default_root_dir": str(directory)} | options,
        create_callbacks=partial(
            instantiate_named_components, config, "callbacks", config.callbacks, directory
        ),
        create_loggers=create_loggers,
        callback_key=_compute_callback_key(config),
        ckpt_path=config.ckpt_path,
    )


def instantiate_named_components(
    config: JobConfig, group: str, components: dict[str, Any], directory: Path
) -> list[Any]:
    """Build the callbacks or loggers in `components`, except those that are null."""
    instances = []
    for name, values in components.items():
        if values is not None:
            require(isinstance(values, dict), f"{group}.{name} needs a _target_")
            paths = {key: str(directory / values[key]) for key in _DIRECTORY_ARGUMENTS if values.get(key)}
            instances.append(config.composed.instantiate_component(f"{group}.{name}", values | paths))
    return instances


def _compute_callback_key(config: JobConfig) -> str | None:
    """Hash the config and the user's code of the callbacks that may change the weights, if there are any."""
    default_ema, callbacks = {"_target_": _EMA, "enabled": config.diffusion.ema}, []
    for name, values in config.callbacks.items():
        require(
            values is None or (isinstance(values, dict) and "_target_" in values),
            f"callbacks.{name} needs a _target_",
        )
        if values and values != default_ema and values["_target_"] not in _OBSERVING_CALLBACKS:
            callbacks.append(values)
    modules = [values["_target_"].rpartition(".")[0] for values in callbacks]
    return compute_fingerprint(callbacks, compute_code_fingerprint(*modules)) if callbacks else None

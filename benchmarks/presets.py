"""The generator's presets, as Hydra composes them."""

from hydra import compose, initialize_config_module

from facelab.workflows.config.composed import ComposedConfig
from facelab.workflows.config.schema import parse_job_config


def load_preset(name, *overrides):
    """Return the training and the sampling config of `diffusion=name`."""
    with initialize_config_module("facelab.conf", version_base="1.3"):
        composed = compose("config", [f"diffusion={name}", *overrides], return_hydra_config=True)
    config = parse_job_config(ComposedConfig.from_hydra(composed, composed.hydra, {}))
    return config.diffusion, config.sampling

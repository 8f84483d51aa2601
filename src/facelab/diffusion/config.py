"""The schemas of the `diffusion` config group. The defaults are those of `diffusion=compact`."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from facelab.components import DIFFUSION_COMPONENTS, find_identifier, import_object
from facelab.errors import (
    construct_from_config,
    list_parameters,
    require,
    require_choice,
    require_count,
    require_number,
)

type ComponentConfig = dict[str, Any]  # a class's import path under `_target_`, and its arguments

COMPONENT_ROLES = ("schedule", "preconditioning", "network")
SAMPLERS = ("ddpm", "ddim", "dpmpp")
# Where diffusion=prior differs from the defaults. A prior with these values may use the shipped weights.
PRETRAINING_VALUES: dict[str, Any] = {
    "epochs": 30,
    "batch_size": 32,
    "min_steps_per_epoch": 30,
    "balance": 0.0,
    "context_dropout": 0.1,
    "warp_chance": 0.0,
    "conditioning": "embedding",
}


def _create_default_factory(identifier: str, **arguments: Any) -> Callable[[], ComponentConfig]:
    """Return a factory of the config of one of facelab's components."""
    return lambda: {"_target_": DIFFUSION_COMPONENTS[identifier].import_path, **arguments}


@dataclass(frozen=True, kw_only=True)
class GeneratorConfig:
    """The `diffusion` keys that training depends on."""

    schedule: ComponentConfig = field(
        default_factory=_create_default_factory(
            "lognormal", mean=-1.6, deviation=1.1, lowest=0.02, highest=3.0
        )
    )
    preconditioning: ComponentConfig = field(
        default_factory=_create_default_factory("gaussian", components=64)
    )
    network: ComponentConfig = field(
        default_factory=_create_default_factory(
            "compact_unet", features=32, multipliers=[1, 2, 2], patch=2, context_size=32
        )
    )
    epochs: int = 50
    batch_size: int = 16
    min_steps_per_epoch: int = 60
    learning_rate: float = 0.003  # Adam's
    muon_learning_rate: float | None = 0.01  # of the hidden convolutions; None leaves them to Adam
    warmup: float = 0.05  # the fraction of the run in which the learning rates rise
    decay: float = 0.6  # the fraction in which they fall
    ema: bool = True
    balance: float = 0.5  # 0 samples every image equally often, and 1 every identity
    context_dropout: float = 0.05
    warp_chance: float | None = 0.5  # None also disables flips
    validation_fraction: float = 0.0
    size: tuple[int, int] | None = None  # None: the data's
    conditioning: str = "label"  # or embedding; priors of formats 1 and 2 have reference
    finetune: bool = False  # start from the prior, and train on the experiment's images

    def __post_init__(self) -> None:
        for role in COMPONENT_ROLES:
            component = getattr(self, role)
            has_target = isinstance(component, dict) and isinstance(component.get("_target_"), str)
            require(has_target, f"diffusion.{role} needs a _target_: choose one with diffusion/{role}=NAME")
        for name in ("epochs", "batch_size", "min_steps_per_epoch"):
            require_count(f"diffusion.{name}", getattr(self, name))
        require_number("diffusion.learning_rate", self.learning_rate, 1e-9)
        require_number("diffusion.muon_learning_rate", self.muon_learning_rate or 0, 0)
        require_number("diffusion.warmup", self.warmup, 0, 0.9)
        require_number("diffusion.decay", self.decay, 0.01, 1)
        require_number("diffusion.balance", self.balance, 0, 1)
        require_number("diffusion.context_dropout", self.context_dropout, 0, 0.9)
        require_number("diffusion.warp_chance", self.warp_chance or 0, 0, 1)
        require_number("diffusion.validation_fraction", self.validation_fraction, 0, 0.5)
        for name in ("ema", "finetune"):
            require_choice(f"diffusion.{name}", getattr(self, name), (True, False))
        require_choice("diffusion.conditioning", self.conditioning, ("label", "embedding", "reference"))
        require(self.conditioning == "embedding" or not self.finetune, "to fine-tune, use diffusion=finetune")
        if self.size is not None:
            is_pair = isinstance(self.size, list | tuple) and len(self.size) == 2
            require(is_pair, f"diffusion.size must be [height,width], not {self.size!r}")
            for side_length in self.size:
                require_count("each side of diffusion.size", side_length)
            object.__setattr__(self, "size", tuple(self.size))

    @property
    def is_prior(self) -> bool:
        """Whether it is trained on auxiliary identities, and samples identities that it has never seen."""
        return self.conditioning != "label" and not self.finetune

    @property
    def modules(self) -> list[str]:
        """The modules that define its components."""
        return [getattr(self, role)["_target_"].rpartition(".")[0] for role in COMPONENT_ROLES]

    def get_pretraining_config(self) -> GeneratorConfig:
        """Return the config of `diffusion=prior` with this config's components and image size."""
        components = {role: getattr(self, role) for role in COMPONENT_ROLES}
        return replace(GeneratorConfig(size=self.size, **PRETRAINING_VALUES), **components)

    def list_overrides(self, base: GeneratorConfig) -> list[str]:
        """Return the Hydra overrides that turn `base` into this config."""
        base_values = _flatten_config(base)
        changes = {
            key: value for key, value in _flatten_config(self).items() if base_values.get(key) != value
        }
        targets = {
            role: changes.pop(key) for role in COMPONENT_ROLES if (key := f"{role}._target_") in changes
        }
        return [
            *(
                f"diffusion/{role}={find_identifier(DIFFUSION_COMPONENTS, path)}"
                for role, path in targets.items()
            ),
            *(f"diffusion.{key}={json.dumps(value).replace(' ', '')}" for key, value in changes.items()),
        ]


@dataclass(frozen=True)
class SamplingConfig:
    """The `diffusion.sampling` keys. A guidance scale of 1 is no guidance."""

    sampler: str = "dpmpp"  # or the import path of a function like those in `samplers`
    steps: int = 6
    guidance: float = 1.0  # away from the unconditional estimate
    autoguidance: float = 1.7  # away from the network as it was early in its training
    use_network: bool = True  # False samples from the preconditioning's Gaussian model alone

    def __post_init__(self) -> None:
        if "." not in str(self.sampler):
            require_choice("diffusion.sampling.sampler", self.sampler, SAMPLERS)
        require_count("diffusion.sampling.steps", self.steps)
        require_number("diffusion.sampling.guidance", self.guidance, 0, 20)
        require_number("diffusion.sampling.autoguidance", self.autoguidance, 0, 20)
        require_choice("diffusion.sampling.use_network", self.use_network, (True, False))

    @property
    def modules(self) -> list[str]:
        """The module that defines a user's sampler, if there is one."""
        return [] if self.sampler in SAMPLERS else [self.sampler.rpartition(".")[0]]


def list_user_components(config: GeneratorConfig, sampling: SamplingConfig | None = None) -> list[str]:
    """Return the import paths of the components and the sampler that are not facelab's."""
    paths = [getattr(config, role)["_target_"] for role in COMPONENT_ROLES]
    user_paths = [path for path in paths if not find_identifier(DIFFUSION_COMPONENTS, path)]
    return user_paths + ([sampling.sampler] if sampling and sampling.sampler not in SAMPLERS else [])


def instantiate_component(config: GeneratorConfig, role: str, **sizes: Any) -> Any:
    """Build the component for `role` from its config, and from those `sizes` that its class takes."""
    arguments = dict(getattr(config, role))
    cls = import_object(arguments.pop("_target_"))
    parameters = list_parameters(cls)
    accepted = {name: value for name, value in sizes.items() if parameters is None or name in parameters}
    return construct_from_config(cls, accepted | arguments, f"diffusion.{role}")


def _flatten_config(config: GeneratorConfig) -> dict[str, Any]:
    values = asdict(config)
    nested = {f"{role}.{name}": value for role in COMPONENT_ROLES for name, value in values.pop(role).items()}
    return nested | values

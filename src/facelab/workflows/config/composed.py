"""A job's config as Hydra composed it, and the instantiation of its components."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf

from facelab.components import import_object
from facelab.errors import construct_from_config, list_parameters, require

type Instances = Mapping[tuple[str, str], Any]  # objects from the Python API, by their group and choice


@dataclass(frozen=True)
class ComposedConfig:
    """The resolved values, and how the user arrived at them.

    Attributes:
        overrides: The command line's overrides as they were typed, by key.
        choices: The selected option of each config group.
        instances: Objects that stand in for a group's config, by group.
    """

    values: dict[str, Any]
    overrides: dict[str, str]
    choices: dict[str, str]
    instances: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_hydra(cls, config: DictConfig, hydra_config: Any, instances: Instances) -> Self:
        """Resolve a job's `config`. `hydra_config` is its `hydra` node."""
        task_config = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        missing = sorted(OmegaConf.missing_keys(task_config))
        require(not missing, f"give a value for {', '.join(missing)}")
        overrides = OverridesParser.create().parse_overrides(list(hydra_config.overrides.task))
        choices = {
            group: name
            for group, name in hydra_config.runtime.choices.items()
            if name and not group.startswith("hydra/")
        }
        return cls(
            OmegaConf.to_container(task_config, resolve=True),  # type: ignore[arg-type]
            {override.key_or_group: str(override.input_line) for override in overrides},
            choices,
            {group: instance for (group, name), instance in instances.items() if choices.get(group) == name},
        )

    def list_overridden(self, prefix: str) -> list[str]:
        """Return the keys below `prefix` that the user set, without the prefix."""
        return [key.removeprefix(prefix) for key in self.overrides if key.startswith(prefix)]

    def drop_inherited_keys(self, key: str, values: Any) -> Any:
        """If the user replaced `key._target_`, drop the old class's arguments that the new one lacks."""
        if f"{key}._target_" not in self.overrides:
            return values
        accepted = list_parameters(import_object(values["_target_"]))
        if accepted is None:
            return values
        kept = accepted | set(self.list_overridden(f"{key}."))
        return {name: value for name, value in values.items() if name in kept}

    def instantiate_component(self, key: str, values: dict[str, Any], **arguments: Any) -> Any:
        """Return the object that `values` describe by their `_target_`, or the instance given for `key`."""
        if key in self.instances:
            return self.instances[key]
        require(
            isinstance(values, dict) and isinstance(values.get("_target_"), str), f"{key} needs a _target_"
        )
        import_object(values["_target_"])  # for its error message
        try:
            partial = instantiate(self.drop_inherited_keys(key, values), _convert_="all", _partial_=True)
        except InstantiationException as error:
            raise error.__cause__ or error from None
        return construct_from_config(partial.func, partial.keywords | arguments, key)

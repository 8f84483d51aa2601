"""The typed schema of conf/config.yaml."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from facelab.data.sources.external import parse_external_source
from facelab.data.sources.lfw import get_lfw_root
from facelab.diffusion.config import COMPONENT_ROLES, ComponentConfig, GeneratorConfig, SamplingConfig
from facelab.errors import construct_from_config, require, require_choice, require_number
from facelab.experiments.distribution import MEASURES
from facelab.recognition.open_set.rejection import FPIR_RANGE
from facelab.recognition.pipeline import FoldConfig
from facelab.reporting.wandb_logger import WandbConfig
from facelab.training.checkpoint_files import is_lightning_checkpoint
from facelab.vision.corruption import Corruption
from facelab.workflows.config.composed import ComposedConfig


@dataclass(frozen=True, kw_only=True)
class JobConfig:
    """One job's config. A `ComponentConfig` is checked against its class's signature when it is built."""

    composed: ComposedConfig = field(repr=False)
    seed: int
    data: ComponentConfig
    corruption: Corruption
    auxiliary: Path | str | None
    export: Path | None

    extractor: ComponentConfig
    classifier: ComponentConfig
    tune: bool
    grid: dict[str, Any]
    search: ComponentConfig
    cv: FoldConfig
    strangers: Path | str | None
    false_accept_rate: float
    recognizer: bool
    reuse: bool

    augment: bool
    augmentation: ComponentConfig
    diffusion: GeneratorConfig
    sampling: SamplingConfig
    generator: Path | None
    assess: bool
    measures: str

    trainer: dict[str, Any]
    callbacks: dict[str, ComponentConfig | None]
    logger: dict[str, ComponentConfig | None]
    ckpt_path: Path | None
    wandb: WandbConfig

    def __post_init__(self) -> None:
        for name in ("tune", "recognizer", "reuse", "augment", "assess"):
            require_choice(name, getattr(self, name), (True, False))
        require_number("false_accept_rate", self.false_accept_rate, *FPIR_RANGE)
        require_choice("measures", self.measures, MEASURES)
        if self.ckpt_path:
            require(self.ckpt_path.is_file(), f"there is no checkpoint at {self.ckpt_path}")
            require(
                is_lightning_checkpoint(self.ckpt_path),
                f"ckpt_path={self.ckpt_path} is not a Lightning checkpoint, such as checkpoints/last.ckpt",
            )

    @property
    def input_directories(self) -> dict[str, Path]:
        """The directories that images are read from, by their config key."""
        paths = {
            "data.root": self.data.get("root"),
            "augmentation.root": self.augmentation["root"],
            "auxiliary": self.auxiliary != "lfw" and self.auxiliary,
            "strangers": self.strangers != "lfw" and self.strangers,
            "LFW": get_lfw_root(),
        }
        return {key: Path(str(path)).expanduser() for key, path in paths.items() if path}

    @property
    def has_only_public_faces(self) -> bool:
        """Whether images may be logged unasked.

        A generator can reproduce the faces that it was trained on.
        """
        has_other_faces = isinstance(self.auxiliary, Path) or self.generator or self.augmentation["root"]
        return self.data["public"] is True and not has_other_faces


def parse_job_config(composed: ComposedConfig) -> JobConfig:
    """Validate a composed config. An unknown key is an error, also if it was added with `+`."""
    values = dict(composed.values)
    for key in ("composed", "sampling"):
        require(key not in values, f"there is no config key {key}")
    for group in (
        "data",
        "extractor",
        "classifier",
        "augmentation",
        "diffusion",
        "trainer",
        "cv",
        "wandb",
        "corruption",
    ):
        require(
            isinstance(values[group], dict), f"{group} is a group of keys, not the value {values[group]!r}"
        )
    require(
        "corruption.kind" not in composed.overrides, "choose it with corruption=NAME, not corruption.kind"
    )
    parsed = {
        "composed": composed,
        "diffusion": _parse_diffusion(composed),
        "sampling": construct_from_config(
            SamplingConfig, values["diffusion"]["sampling"], "diffusion.sampling"
        ),
        "corruption": construct_from_config(Corruption, values["corruption"], "corruption"),
        "cv": construct_from_config(FoldConfig, values["cv"], "cv"),
        "wandb": construct_from_config(WandbConfig, values["wandb"], "wandb"),
    }
    parsed |= {key: _parse_path(values[key], key) for key in ("export", "generator", "ckpt_path")}
    parsed |= {key: parse_external_source(values[key], key) for key in ("auxiliary", "strangers")}
    parsed |= {key: values.get(key) or {} for key in ("callbacks", "logger")}
    return construct_from_config(JobConfig, values | parsed, "")


def _parse_diffusion(composed: ComposedConfig) -> GeneratorConfig:
    values = {key: value for key, value in composed.values["diffusion"].items() if key != "sampling"}
    values |= {
        role: composed.drop_inherited_keys(f"diffusion.{role}", values.get(role)) for role in COMPONENT_ROLES
    }
    if (max_epochs := composed.values["trainer"].get("max_epochs")) not in (None, -1):
        is_consistent = "diffusion.epochs" not in composed.overrides or max_epochs == values["epochs"]
        require(is_consistent, "trainer.max_epochs and diffusion.epochs are the same: give only one")
        values["epochs"] = max_epochs
    config = construct_from_config(GeneratorConfig, values, "diffusion")
    require_choice("diffusion.conditioning", config.conditioning, ("label", "embedding"))
    return config


def _parse_path(value: Any, key: str) -> Path | None:
    require(isinstance(value, str | None), f"""quote the path: '{key}="{value}"'""")
    return Path(value).expanduser() if value else None

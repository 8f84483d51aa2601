"""Providing the auxiliary faces and the generator that a pipeline needs."""

import logging
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from facelab.augmentation.base import Resources
from facelab.console import format_list
from facelab.data.duplicates.search import HeldOut
from facelab.data.faces import Faces
from facelab.data.sources.external import load_auxiliary_faces
from facelab.diffusion.compatibility import find_shared_identities, require_compatible, require_no_leak
from facelab.diffusion.config import GeneratorConfig, SamplingConfig
from facelab.diffusion.generator import Generator
from facelab.diffusion.pretrained import load_shipped_prior
from facelab.diffusion.training import GeneratorTraining
from facelab.errors import FacelabError
from facelab.training.config import TrainerConfig
from facelab.vision.alignment import Crop

logger = logging.getLogger(__name__)

_PRETRAINING_SEED = 0  # whatever the split's, so that all splits share one prior


@dataclass(frozen=True, kw_only=True)
class ResourceProvider:
    """Where a job's resources come from."""

    seed: int = 0
    trainer: TrainerConfig = field(default_factory=TrainerConfig)
    auxiliary: Path | str | None = "lfw"  # or a directory
    diffusion: GeneratorConfig = field(default_factory=GeneratorConfig)
    sampling: SamplingConfig = field(default_factory=SamplingConfig)
    pinned: Generator | None = None  # replaces the generator that `diffusion` describes

    def get_resources(
        self, needs: frozenset[str], train: Faces, held_out: HeldOut, get_generator_faces: Callable[[], Faces]
    ) -> Resources:
        """Return the resources in `needs`. None of them has seen a `held_out` image."""
        resources = Resources(self.seed, self.trainer.devices)
        if "auxiliary" in needs:
            resources = replace(
                resources, auxiliary=load_auxiliary_faces(self.auxiliary, train, *held_out.values())
            )
            if resources.auxiliary is None:
                logger.warning("There is no auxiliary data, so only the training images are used.")
        if "generator" in needs:
            faces = get_generator_faces()
            resources = replace(
                resources, generator=self._get_generator(faces, held_out), generator_faces=faces
            )
        return resources

    def plan_generator(self, train: Faces, held_out: HeldOut) -> Generator | GeneratorTraining:
        """Return the shipped prior if it is the configured generator, or else the run that trains it."""
        if self.diffusion.is_prior:
            return self._plan_prior(self.diffusion, self.trainer, train, held_out)
        prior = None
        if self.diffusion.finetune:
            config = self.diffusion.get_pretraining_config()
            prior = self._run_plan(
                self._plan_prior(config, TrainerConfig(self.trainer.devices), train, held_out)
            )
        return GeneratorTraining(self.diffusion, train, self.seed, self.trainer, prior)

    def _get_generator(self, train: Faces, held_out: HeldOut) -> Generator:
        if self.pinned is None:
            return self._run_plan(self.plan_generator(train, held_out))
        require_no_leak(self.pinned, train, held_out)
        require_compatible(self.pinned, train)
        return self.pinned

    def _plan_prior(
        self, config: GeneratorConfig, trainer: TrainerConfig, train: Faces, held_out: HeldOut
    ) -> Generator | GeneratorTraining:
        if not (obstacle := self._find_obstacle_to_shipped_prior(config, trainer, train, held_out)):
            return replace(load_shipped_prior(), sampling=self.sampling)
        auxiliary = load_auxiliary_faces(self.auxiliary, train, *held_out.values())
        if auxiliary is None:
            raise FacelabError(
                f"the shipped prior cannot be used, as {obstacle}: pretrain with auxiliary=lfw or a directory"
            )
        training = GeneratorTraining(config, auxiliary, _PRETRAINING_SEED, trainer)
        if not training.is_cached:
            logger.warning(f"The shipped prior cannot be used, as {obstacle}. This experiment gets its own.")
        return training

    def _find_obstacle_to_shipped_prior(
        self, config: GeneratorConfig, trainer: TrainerConfig, train: Faces, held_out: HeldOut
    ) -> str:
        """Return why the shipped prior is not the requested one, or "" if it is."""
        if isinstance(self.auxiliary, Path):
            return "auxiliary names a directory"
        if config != config.get_pretraining_config() or trainer.affects_weights:
            return "the config sets how a prior is trained"
        shipped = load_shipped_prior()
        if config != shipped.config.get_pretraining_config():
            return "it has other components"
        if replace(train.crop, size=shipped.crop.size) != shipped.crop:
            return "it samples gray faces in the default frame"
        shared = find_shared_identities(shipped, train, held_out)
        return f"it was trained on {format_list(shared, 3)}" if shared else ""

    def _run_plan(self, plan: Generator | GeneratorTraining) -> Generator:
        if isinstance(plan, Generator):
            return plan
        if not plan.is_cached:  # the user may believe that it is
            for other in plan.list_cached_alternatives():
                overrides = shlex.join(other.config.list_overrides(plan.config))
                logger.info(
                    f"Generator {other.entry.key} is ready for this split: select it with {overrides}"
                )
            logger.info(
                f"No generator matches this config yet, so one is trained now ({plan.config.epochs} epochs)."
            )
        return plan.get_generator(self.sampling)


def get_generator_crop(data_crop: Crop, embedder_crop: Crop) -> Crop:
    """Return the embedder's framing at the data's size, in color if either crop is."""
    return replace(embedder_crop, size=data_crop.size, color=data_crop.color or embedder_crop.color)

"""Assembling experiments from a job's config. Invalid configs are rejected here, before any long work."""

from dataclasses import replace

from facelab.augmentation.base import Augmenter
from facelab.augmentation.geometric import NoAugmentation
from facelab.augmentation.resources import ResourceProvider
from facelab.data.sources.pairs import PairSource
from facelab.diffusion.config import list_user_components
from facelab.diffusion.generator import Generator
from facelab.errors import require
from facelab.experiments.identification import IdentificationExperiment
from facelab.experiments.preparation import ExperimentData
from facelab.experiments.verification import VerificationExperiment
from facelab.recognition.pipeline import Pipeline, SearchConfig
from facelab.training.config import TrainerConfig
from facelab.workflows.config.components import (
    create_augmenter,
    create_classifier,
    create_dataset,
    create_embedder,
)
from facelab.workflows.config.schema import JobConfig


def create_experiment(
    config: JobConfig, trainer: TrainerConfig
) -> IdentificationExperiment | VerificationExperiment:
    """Return the experiment that `evaluate` runs, whose type depends on the data."""
    dataset, augmenter = create_dataset(config), create_augmenter(config)
    if isinstance(dataset.source, PairSource):
        unsupported = [key for key in ("augment", "strangers", "export", "search") if getattr(config, key)]
        require(
            not unsupported,
            f"pairs have no training images of their identities, and so no {', '.join(unsupported)}",
        )
        embedder = create_embedder(config)
        embedder = embedder.with_resources(dict.fromkeys(embedder.needs & {"devices"}, trainer.devices))
        return VerificationExperiment(
            dataset.source,
            embedder,
            dataset.base_crop,
            config.auxiliary,
            config.corruption,
            dataset.identity_groups,
        )
    return create_identification(config, trainer, augmenter if config.augment else NoAugmentation())


def create_identification(
    config: JobConfig, trainer: TrainerConfig, augmenter: Augmenter
) -> IdentificationExperiment:
    dataset, embedder = create_dataset(config), create_embedder(config)
    require(not isinstance(dataset.source, PairSource), "pairs can only be evaluated, not trained on")
    classifier, grid = create_classifier(config)
    optuna_search = None
    if config.tune and config.search:
        optuna_search = config.composed.instantiate_component("search", config.search)
        optuna_search = replace(optuna_search, fixed=frozenset(config.composed.overrides))
    search = SearchConfig(grid, config.cv)
    return IdentificationExperiment(
        data=ExperimentData(dataset, embedder, config.strangers, trainer.devices),
        pipeline=Pipeline(embedder, classifier, augmenter),
        provider=_create_provider(config, trainer),
        search=search,
        tune=config.tune,
        optuna_search=optuna_search,
        false_accept_rate=config.false_accept_rate,
        saves_recognizer=config.recognizer,
        measures=config.measures if config.assess else None,
        corruption=config.corruption,
    )


def _create_provider(config: JobConfig, trainer: TrainerConfig) -> ResourceProvider:
    pinned = None
    if config.generator:
        pinned = Generator.load(
            config.generator, trusted=list_user_components(config.diffusion, config.sampling)
        )
        changes = {
            name: getattr(config.sampling, name)
            for name in config.composed.list_overridden("diffusion.sampling.")
        }
        if not config.sampling.use_network:
            changes["use_network"] = False
        pinned = replace(pinned, sampling=replace(pinned.sampling, **changes))
    return ResourceProvider(
        seed=config.seed,
        trainer=trainer,
        auxiliary=config.auxiliary,
        diffusion=config.diffusion,
        sampling=config.sampling,
        pinned=pinned,
    )

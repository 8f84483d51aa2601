"""The train command: one generator for each job."""

import logging
import shlex
import sys
from pathlib import Path
from typing import Any, NamedTuple

from facelab.augmentation.base import Resources
from facelab.augmentation.diffusion import Diffusion
from facelab.console import print_result
from facelab.diffusion.generator import Generator
from facelab.diffusion.training import GeneratorTraining
from facelab.errors import require
from facelab.evaluation.results import TrainingResult
from facelab.experiments.assessment import assess_generator
from facelab.experiments.identification import IdentificationExperiment
from facelab.experiments.provenance import get_package_versions
from facelab.reporting.figures.generator import plot_assessment, plot_losses
from facelab.reporting.job_store import Sweep, TrainingJob
from facelab.reporting.records import GENERATOR_FILE
from facelab.reporting.tables.job import build_quality_table, format_quality_headline
from facelab.storage.archive import Archive
from facelab.storage.checksums import write_with_checksum
from facelab.training.config import TrainerConfig
from facelab.workflows.config.components import create_augmenter
from facelab.workflows.config.experiments import create_identification
from facelab.workflows.config.schema import JobConfig
from facelab.workflows.config.trainer import create_trainer_config
from facelab.workflows.sweep.command import Command
from facelab.workflows.sweep.context import JobContext
from facelab.workflows.sweep.failures import format_path
from facelab.workflows.sweep.summary import log_offline_runs

logger = logging.getLogger(__name__)

_TRAIN_ONLY_KEYS = ("augment", "reuse", "trainer.devices", "trainer.num_nodes")


class TrainingSummary(NamedTuple):
    directory: Path
    finished_jobs: list[TrainingJob]


def check_job(config: JobConfig) -> None:
    """Raise if the config describes no generator to train."""
    _create_experiment(config, create_trainer_config(config, Path()))


def run_job(context: JobContext) -> float:
    """Train and assess the job's generator.

    Returns its validation loss or, without one, its training loss.
    """
    config, job = context.config, context.job
    experiment = _create_experiment(
        config, create_trainer_config(config, job.directory, context.create_loggers)
    )
    generator = _get_generator(_plan_generator(experiment), context)
    with write_with_checksum(job.get_path(GENERATOR_FILE)) as temporary_path:
        generator.save(temporary_path)
    if config.wandb.log_generator:
        context.wandb_run.log_generator(job.get_path(GENERATOR_FILE), generator.id)
    plot_losses(job.get_path("figures") / "loss", generator.losses)
    is_assessed = config.assess and not config.trainer.get("fast_dev_run")
    result = TrainingResult(
        generator=generator.id,
        losses=generator.losses,
        validation_loss=generator.validation_loss,
        seconds=generator.seconds,
        quality=_assess_generator(generator, experiment, context) if is_assessed else {},
        overrides=[line for key, line in config.composed.overrides.items() if key not in _TRAIN_ONLY_KEYS],
        fingerprints={"train": generator.train_fingerprint},
        versions=get_package_versions(),
    )
    job.save_training(result)
    context.log_progress(f"generator {generator.id}")
    return generator.losses[-1] if generator.validation_loss is None else generator.validation_loss


def run_secondary_node(config: JobConfig) -> None:
    """Take part in the first node's training, and write nothing."""
    plan = _plan_generator(_create_experiment(config, create_trainer_config(config, Path())))
    if isinstance(plan, GeneratorTraining) and not (plan.is_cached and config.reuse):
        plan.run_trainer()


def summarize_trainings(sweep: Sweep, _: Any) -> TrainingSummary:
    """Collect the sweep's finished jobs."""
    jobs = [job for job in sweep.load_jobs() if isinstance(job, TrainingJob)]
    if jobs:
        log_offline_runs(sweep)
    return TrainingSummary(sweep.directory, jobs)


def print_summary(summary: TrainingSummary) -> None:
    """Print where each generator is, its quality, and the command that evaluates it."""
    script = Path(sys.argv[0])
    evaluate = (
        ["python", str(script.with_name("evaluate.py"))]
        if script.suffix == ".py"
        else ["facelab", "evaluate"]
    )
    for job in summary.finished_jobs:
        print_result(f"Saved {format_path(job.get_path(GENERATOR_FILE))}, with its figures beside it.")
        if job.result.quality:
            print_result(format_quality_headline(job.result.quality))
        print_result("To evaluate it:", shlex.join([*evaluate, "augment=true", *job.result.overrides]))


def _create_experiment(config: JobConfig, trainer: TrainerConfig) -> IdentificationExperiment:
    augmenter = create_augmenter(config)
    require(
        config.generator is None,
        "generator=FILE selects a generator for evaluate: to resume training, use ckpt_path",
    )
    require(isinstance(augmenter, Diffusion), "only augmentation=diffusion needs a generator")
    return create_identification(config, trainer, augmenter)


def _plan_generator(experiment: IdentificationExperiment) -> Generator | GeneratorTraining:
    return experiment.provider.plan_generator(experiment.data.generator_split.train, experiment.data.held_out)


def _get_generator(plan: Generator | GeneratorTraining, context: JobContext) -> Generator:
    if isinstance(plan, Generator):
        logger.info("This is the shipped prior, so nothing is trained.")
        return plan
    if not context.config.reuse:
        plan.entry.path.unlink(missing_ok=True)
    was_cached, generator = plan.is_cached, plan.get_generator(context.config.sampling)
    if was_cached:
        logger.info("This generator is in the cache already. To train it again, add reuse=false.")
        for epoch, loss in enumerate(generator.losses):
            context.log_metrics({"epoch": epoch, "train/epoch_loss": loss}, step=epoch)
    return generator


def _assess_generator(
    generator: Generator, experiment: IdentificationExperiment, context: JobContext
) -> dict[str, float]:
    """Measure, plot and log the quality of the samples that evaluate will find in the cache."""
    split, job = experiment.data.generator_split, context.job
    resources = Resources(
        experiment.provider.seed,
        experiment.provider.trainer.devices,
        generator=generator,
        generator_faces=split.train,
    )
    samples = experiment.pipeline.augmenter.get_generated_samples(split.train, resources)
    summary, examples = assess_generator(samples, split, experiment.measures)
    plot_assessment(job.get_path("figures"), Archive(arrays=examples))
    build_quality_table(summary.quality).save(job.get_path("tables"))
    context.log_metrics({f"quality/{name}": value for name, value in summary.quality.items()})
    figures = {
        f"quality/{name}": job.get_path("figures") / f"{name}.png" for name in ("samples", "variation")
    }
    context.wandb_run.log_values(context.wandb_run.wrap_images(**figures))
    return summary.quality


COMMAND = Command("train", check_job, run_job, summarize_trainings, print_summary, run_secondary_node)

"""The evaluate command: one experiment for each job."""

import logging
from math import nan
from pathlib import Path

from facelab.errors import require
from facelab.evaluation.flatten import flatten_metrics
from facelab.experiments.feasibility import check_feasibility
from facelab.experiments.identification import IdentificationExperiment
from facelab.experiments.verification import VerificationExperiment
from facelab.features.embedding_memo import share_embeddings
from facelab.reporting.export import export_faces, require_exportable
from facelab.reporting.job_store import IdentificationJob
from facelab.reporting.report import write_job_outputs
from facelab.timer import StageTimer
from facelab.workflows.config.experiments import create_experiment
from facelab.workflows.config.schema import JobConfig
from facelab.workflows.config.trainer import create_trainer_config
from facelab.workflows.sweep.command import Command
from facelab.workflows.sweep.context import JobContext
from facelab.workflows.sweep.reuse import JobCache, compute_job_key, identify_shared_fit
from facelab.workflows.sweep.summary import print_summary, summarize_evaluations

logger = logging.getLogger(__name__)


def check_job(config: JobConfig) -> None:
    """Raise if the job cannot succeed, whatever its data."""
    require(
        (config.trainer.get("num_nodes") or 1) == 1,
        "trainer.num_nodes is for train: evaluate then finds the generator",
    )
    experiment = create_experiment(config, create_trainer_config(config, Path()))
    if isinstance(experiment, IdentificationExperiment):
        check_feasibility(experiment)


def run_job(context: JobContext) -> float:
    """Run the job's experiment. Returns its validation accuracy, or NaN if it has none."""
    config = context.config
    check_job(config)
    overrides = config.composed.overrides
    if "corruption.severity" in overrides and "corruption" not in overrides and not config.corruption:
        logger.warning("corruption.severity takes effect only with a corruption, such as corruption=blur.")
    experiment = create_experiment(
        config, create_trainer_config(config, context.job.directory, context.create_loggers)
    )
    with share_embeddings(context.sweep.id):
        if isinstance(experiment, VerificationExperiment):
            return _run_verification(experiment, context)
        return _run_identification(experiment, context)


def _run_verification(experiment: VerificationExperiment, context: JobContext) -> float:
    if context.config.extractor.get("pretrain") and "extractor.epochs" in context.config.composed.overrides:
        logger.warning("Pairs allow no fine-tuning: the network trains for extractor.pretrain_epochs.")
    job = context.job.save_verification(experiment.run(StageTimer()))
    write_job_outputs(job)
    context.log_metrics(flatten_metrics(job.result))
    context.wandb_run.log_verification(job)
    context.log_progress(f"{job.result.accuracy:.2%}")
    return nan  # every pair is a test pair


def _run_identification(experiment: IdentificationExperiment, context: JobContext) -> float:
    config, timer, overrides = context.config, StageTimer(), context.config.composed.overrides.keys()
    if not config.augment and "augment" not in overrides and {"augmentation", "generator"} & overrides:
        logger.warning(
            "This job adds no images: augmentation and generator take effect only with augment=true."
        )
    if export_directory := config.export:
        export_directory /= context.job.directory.name if len(context.sweep.planned) > 1 else ""
        require_exportable(export_directory, config.input_directories)
    with timer("data"):
        cache = JobCache(compute_job_key(config, experiment), context.job.directory)
    if export_directory:
        split = experiment.data.split
        export_faces(
            export_directory, split, experiment.pipeline.augmenter.make(split.train, experiment.resources)
        )
    if is_reused := cache.restore_outputs():
        job = context.job.load_as(IdentificationJob)
    else:
        job = context.job.save_identification(experiment.run(timer, identify_shared_fit(context, experiment)))
        write_job_outputs(job)
        cache.register_outputs()
    figures = job.get_path("figures")
    context.log_metrics(flatten_metrics(job.result))
    context.wandb_run.log_identification(
        job, gallery=figures / "gallery.png", inputs=figures / "extractor.png"
    )
    context.log_progress(f"{job.result.accuracy:.1%}" + (", from an earlier run" if is_reused else ""))
    return nan if job.result.validation_accuracy is None else job.result.validation_accuracy


COMMAND = Command("evaluate", check_job, run_job, summarize_evaluations, print_summary)

"""Summarizing sweeps: summary.csv, report.html, and their tables and figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from facelab.console import track_progress
from facelab.errors import FacelabError, format_error, require
from facelab.reporting.comparison import Comparison
from facelab.reporting.conclusions import build_conclusions
from facelab.reporting.configuration import group_pair_jobs
from facelab.reporting.figures.job import plot_job
from facelab.reporting.figures.sweep import plot_sweep
from facelab.reporting.figures.trend import plot_pair_trend
from facelab.reporting.job_store import (
    EvaluationJob,
    FailedJob,
    IdentificationJob,
    Sweep,
    TrainingJob,
    VerificationJob,
)
from facelab.reporting.joining import join_sweeps
from facelab.reporting.labels import CONDITION_KEYS, SEVERITY_KEY, Labels, describe_overrides
from facelab.reporting.output_directory import check_report_directory, has_report
from facelab.reporting.pairs import build_pairs_table, plot_pairs
from facelab.reporting.records import PLAN_FILE, REPORT_FILE, SUMMARY_FILE
from facelab.reporting.report import Page, Section, write_generator_outputs, write_job_outputs, write_report
from facelab.reporting.tables.groups import build_sweep_group_tables
from facelab.reporting.tables.paper import build_paper_pairs_table, build_paper_table
from facelab.reporting.tables.sweep import build_results_table, write_summary
from facelab.reporting.tables.table import Table


@dataclass(frozen=True)
class Summary:
    """What a report says, for printing, logging and the Python API."""

    directory: Path  # holds summary.csv and report.html
    keys: list[str]  # the swept config keys
    jobs: list[EvaluationJob | FailedJob]  # in planned order
    comparison: Comparison  # of the identification jobs
    tables: list[Table]  # empty if every job failed
    conclusions: list[str]

    @property
    def report_path(self) -> Path:
        return self.directory / REPORT_FILE

    @property
    def finished_jobs(self) -> list[EvaluationJob]:
        return [job for job in self.jobs if not isinstance(job, FailedJob)]

    @property
    def failed_jobs(self) -> list[FailedJob]:
        return [job for job in self.jobs if isinstance(job, FailedJob)]


def summarize_sweep(sweep: Sweep) -> Summary:
    """Write the summary and the report of a sweep that has just run, in its directory."""
    jobs = _load_evaluation_jobs(sweep)
    for job in jobs:
        # A single job may have reused the outputs of a sweep's job, which have no PDF.
        lacks_pdf = job.directory == sweep.directory and not (sweep.directory / "figures/curves.pdf").exists()
        if lacks_pdf and isinstance(job, IdentificationJob):
            plot_job(job, with_pdf=True)
    return _write_outputs(
        sweep.directory, sweep.keys, jobs, _compare_jobs(jobs, Labels()), plot_all_generators=False
    )


def report_sweeps(
    directories: Sequence[Path], output_directory: Path | None = None, labels: Mapping[str, str] | None = None
) -> Summary:
    """Rebuild the report of a stored sweep from its jobs' files, or join several sweeps in one report.

    Args:
        output_directory: Required for several sweeps. The default is the sweep's own directory.
        labels: Replacements for the labels in tables and figures, such as {"HOG": "HOG + SVM"}.
    """
    sweeps = [Sweep.load(directory) for directory in directories]
    require(sweeps, "give at least one sweep's directory")
    require(output_directory or len(sweeps) == 1, "give -o DIR for the report of several sweeps")
    directory = output_directory or directories[0]
    jobs_by_sweep = [_load_evaluation_jobs(sweep) for sweep in sweeps]
    check_report_directory(directory)
    if output_directory:
        is_available = not directory.exists() or not any(directory.iterdir()) or has_report(directory)
        require(
            is_available and not (directory / PLAN_FILE).exists(),
            f"{directory} holds other files: choose a new directory",
        )
    keys, jobs = join_sweeps(sweeps, jobs_by_sweep)
    comparison = _compare_jobs(jobs, Labels(labels or {}))
    finished_jobs = [job for job in jobs if not isinstance(job, FailedJob)]
    for job in track_progress(finished_jobs, "Plotting", unit=" jobs"):
        if not (output_directory and job.get_path("figures").exists()):
            write_job_outputs(job, with_pdf=True)
    return _write_outputs(directory, keys, jobs, comparison, plot_all_generators=True)


def _load_evaluation_jobs(sweep: Sweep) -> list[EvaluationJob | FailedJob]:
    """Return the sweep's jobs. One whose predictions or images are missing or corrupt counts as failed."""
    jobs: list[EvaluationJob | FailedJob] = []
    for job in sweep.load_jobs():
        if isinstance(job, TrainingJob):
            raise FacelabError(f"{sweep.directory} holds generators, and a report is of evaluations")
        try:
            if isinstance(job, IdentificationJob):
                _ = job.predictions, job.load_examples()
            jobs.append(job)
        except (FacelabError, OSError) as error:
            jobs.append(FailedJob(job.directory, job.overrides, format_error(error)))
    return jobs


def _compare_jobs(jobs: Sequence[EvaluationJob | FailedJob], labels: Labels) -> Comparison:
    """Return the comparison of the identification jobs. Raises if `labels` renames one that no job has."""
    comparison = Comparison.from_jobs([job for job in jobs if isinstance(job, IdentificationJob)], labels)
    all_parts = [
        *comparison.label_parts.values(),
        *(describe_overrides(job.overrides) for job in jobs if isinstance(job, VerificationJob)),
    ]
    labels.require_known(dict.fromkeys(label for parts in all_parts for label in parts.values()))
    return comparison


def _write_outputs(
    directory: Path,
    keys: list[str],
    jobs: list[EvaluationJob | FailedJob],
    comparison: Comparison,
    plot_all_generators: bool,
) -> Summary:
    write_summary(directory / SUMMARY_FILE, keys, jobs)
    identification = verification = None
    printed_tables: list[Table] = []
    if pair_jobs := [job for job in jobs if isinstance(job, VerificationJob)]:
        verification = _build_verification_section(directory, pair_jobs, comparison.labels)
        printed_tables += verification.tables[1:]
    if comparison.configurations:
        paper_table, results_table = build_paper_table(comparison), build_results_table(comparison)
        labeled_groups = [
            (comparison.format_label(each), [job.result.groups for job in each.jobs])
            for each in comparison.configurations
        ]
        group_tables = build_sweep_group_tables("results_by_group", labeled_groups, "test images")
        identification = Section(
            tables=[paper_table, results_table, *group_tables],
            figures=plot_sweep(directory / "figures", comparison),
        )
        printed_tables += [results_table, *group_tables]
        if any(key in CONDITION_KEYS for key in keys):  # otherwise it only repeats a column of the results
            printed_tables.append(paper_table)
    for section in filter(None, (identification, verification)):
        for table in section.tables:
            table.save(directory / "tables")
    summary = Summary(directory, keys, jobs, comparison, printed_tables, build_conclusions(comparison))
    generators = write_generator_outputs(directory, comparison, plot_all_generators)
    write_report(
        directory,
        Page(comparison, summary.conclusions, summary.failed_jobs, identification, verification, generators),
    )
    return summary


def _build_verification_section(directory: Path, jobs: Sequence[VerificationJob], labels: Labels) -> Section:
    """Plot the jobs' figures, and return them with the tables, of which the paper's is the first."""
    configurations = group_pair_jobs(jobs)
    labeled_groups = [
        (labels.join(describe_overrides(each.overrides).values()), [job.result.groups for job in each.jobs])
        for each in configurations
    ]
    distinct_jobs = [job for each in configurations for job in each.jobs]
    figures = plot_pairs(directory / "figures", distinct_jobs, labels, with_pdf=True)
    if any(each.overrides.get(SEVERITY_KEY) for each in configurations):
        figures.insert(0, plot_pair_trend(directory / "figures", configurations, labels))
    tables = [build_paper_pairs_table(jobs, labels), build_pairs_table(distinct_jobs)]
    tables += build_sweep_group_tables("pairs_by_group", labeled_groups, "pairs")
    return Section(tables=tables, figures=figures)

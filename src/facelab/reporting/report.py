"""A sweep's report.html: one page of bounded size that needs no other file and no network."""

import base64
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from PIL import Image

from facelab.console import format_count
from facelab.reporting.comparison import Comparison
from facelab.reporting.figures.generator import plot_assessment
from facelab.reporting.figures.job import plot_job
from facelab.reporting.job_store import (
    EvaluationJob,
    FailedJob,
    IdentificationJob,
    VerificationJob,
    format_job_label,
)
from facelab.reporting.labels import Labels
from facelab.reporting.pairs import build_pairs_table, plot_pairs
from facelab.reporting.records import JOB_FIGURES, PLAN_FILE, REPORT_FILE
from facelab.reporting.tables.groups import build_job_group_table
from facelab.reporting.tables.job import build_job_tables, build_quality_table, format_quality_headline
from facelab.reporting.tables.table import Table
from facelab.storage.atomic_write import write_atomically

MAX_SHOWN_GENERATORS = 6
MAX_JOB_SECTION_BYTES = 3_000_000  # of all job sections together
_MAX_SHOWN_FAILURES = 50
_FACE_FIGURES = ("gallery", "extractor", "samples")  # embedded as JPEG, which is a third of their PNG
_JPEG_QUALITY = 80
_MAX_FULL_COLOR_BYTES = 100_000  # a larger plot is embedded with a palette
_DISPLAY_SCALE = 0.8  # CSS pixels for each pixel of a figure


@dataclass(frozen=True)
class Section:
    """A part of the page."""

    title: str = ""
    text: str = ""
    tables: Sequence[Table] = ()
    figures: Sequence[Path] = ()  # PNG files


@dataclass(frozen=True)
class Page:
    """The content of a report, except the sections that `write_report` adds for the jobs."""

    comparison: Comparison
    conclusions: Sequence[str]
    failed_jobs: Sequence[FailedJob]
    identification: Section | None = None
    verification: Section | None = None
    generators: Sequence[Section] = ()


def write_job_outputs(job: EvaluationJob, with_pdf: bool = False) -> None:
    """Write a job's own tables and figures.

    Args:
        with_pdf: Also saves the figures as PDF, which takes longer than all the rest. A job that is not one
            of several, and so has sweep.json in its own directory, always does.
    """
    with_pdf = with_pdf or job.get_path(PLAN_FILE).exists()
    if isinstance(job, VerificationJob):
        tables = [build_pairs_table([job])]
        tables += [build_job_group_table(job.result.groups, "pairs")] if job.result.groups else []
        plot_pairs(job.get_path("figures"), [job], Labels(), with_pdf)
    else:
        tables = build_job_tables(job)
        plot_job(job, with_pdf)
    for table in tables:
        table.save(job.get_path("tables"))


def write_generator_outputs(directory: Path, comparison: Comparison, plot_all: bool) -> list[Section]:
    """Write the quality table and the figures of each assessed set of samples, and return their sections.

    Args:
        plot_all: False plots only the generators that the page shows.
    """
    sections: dict[str, Section] = {}
    for label, job in _iterate_jobs(comparison):
        generator = job.result.generator
        if not generator or not generator.quality or generator.samples in sections:
            continue
        generator_directory = directory / "generators" / generator.samples
        table = build_quality_table(generator.quality)
        table.save(generator_directory)
        figures = []
        if plot_all or len(sections) < MAX_SHOWN_GENERATORS:
            figures = plot_assessment(generator_directory, job.load_examples())
        title = f"{generator.id}, used by {label}"
        sections[generator.samples] = Section(
            title, format_quality_headline(generator.quality), [table], figures
        )
    return list(sections.values())


def write_report(directory: Path, page: Page) -> None:
    """Write report.html, with as many jobs' tables and figures as fit in `MAX_JOB_SECTION_BYTES`."""
    environment = Environment(loader=PackageLoader(__package__, ""), autoescape=True, trim_blocks=True)
    environment.filters["image_attributes"] = _get_image_attributes
    macros: Any = environment.get_template("macros.html.jinja").module
    jobs = list(_iterate_jobs(page.comparison))
    job_sections = _take_within_budget(
        macros.show_details(_build_job_section(label, job), is_open=index == 0)
        for index, (label, job) in enumerate(jobs)
    )
    stream = environment.get_template("report.html.jinja").stream(
        page=page,
        failures=[
            (format_job_label(job.overrides), job.error) for job in page.failed_jobs[:_MAX_SHOWN_FAILURES]
        ],
        generators=page.generators[:MAX_SHOWN_GENERATORS],
        job_sections=job_sections,
        job_count=len(jobs),
    )
    with write_atomically(directory / REPORT_FILE) as temporary_path:
        stream.dump(str(temporary_path), "utf-8")


def _iterate_jobs(comparison: Comparison) -> Iterator[tuple[str, IdentificationJob]]:
    """Yield each job's label and the job: all configurations' first seeds, then their second, and so on."""
    max_seed_count = max((len(configuration.jobs) for configuration in comparison.configurations), default=0)
    for index in range(max_seed_count):
        for configuration in comparison.configurations:
            if index < len(configuration.jobs):
                job = configuration.jobs[index]
                parts = [comparison.format_label(configuration), f"seed {job.result.seed}"]
                yield ", ".join(filter(None, parts)), job


def _take_within_budget(sections: Iterable[str]) -> list[str]:
    taken, byte_count = [], 0
    for section in sections:
        byte_count += len(section.encode())
        if byte_count > MAX_JOB_SECTION_BYTES:
            break
        taken.append(section)
    return taken


def _build_job_section(label: str, job: IdentificationJob) -> Section:
    result = job.result
    text = (
        f"{format_count(result.n_classes, 'identity', 'identities')}; {result.n_train:,} real and "
        f"{result.n_synthetic:,} added training images; {result.n_test:,} test images."
    )
    if result.filter_pass_rate is not None:
        text += f" The identity filter passed {result.filter_pass_rate:.1%} of the candidates."
    figures = [path for name in JOB_FIGURES if (path := job.get_path(f"figures/{name}.png")).exists()]
    return Section(f"{label}: {result.accuracy:.1%}", text, build_job_tables(job), figures)


def _get_image_attributes(path: Path) -> dict[str, Any]:
    """Return the attributes of an `img` element that embeds the PNG file at `path`."""
    with Image.open(path) as image:
        width = round(image.width * _DISPLAY_SCALE)
        if path.stem in _FACE_FIGURES:
            buffer = io.BytesIO()
            image.convert("RGB").save(buffer, "jpeg", quality=_JPEG_QUALITY)
            media_type, content = "image/jpeg", buffer.getvalue()
        elif path.stat().st_size > _MAX_FULL_COLOR_BYTES:
            buffer = io.BytesIO()
            image.quantize(method=Image.Quantize.FASTOCTREE).save(buffer, "png")
            media_type, content = "image/png", buffer.getvalue()
        else:
            media_type, content = "image/png", path.read_bytes()
    source = f"data:{media_type};base64,{base64.b64encode(content).decode()}"
    return {"src": source, "width": width, "alt": path.stem.replace("_", " ")}

"""Checking, before any work, that a command will replace only files that facelab wrote.

Files with common names, such as config.yaml, are recognized by their content. They in turn show that the
figures and tables beside them are facelab's. Directories of every release are recognized in this way.
"""

import csv
import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from os.path import lexists
from pathlib import Path

import yaml
from PIL import Image

from facelab.console import format_list
from facelab.errors import require
from facelab.recognition.recognizer import Recognizer
from facelab.reporting import records
from facelab.reporting.job_store import IdentificationJob, Job
from facelab.reporting.tables.table import LATEX_MARKER
from facelab.storage.archive import Archive
from facelab.storage.atomic_write import write_text
from facelab.storage.checksums import get_checksum_path, matches_checksum
from facelab.storage.fingerprint import compute_file_checksum, compute_fingerprint

type ContentCheck = Callable[[Path], object]

_CONFIG_KEYS = {"seed", "data", "augmentation", "extractor", "classifier", "wandb"}
_SAMPLE_MARKER = ".facelab-samples"
_HEAD_BYTES = 4096


def _list_files(figures: Iterable[str], tables: Iterable[str], prefix: str = "") -> list[str]:
    return [
        *(f"{prefix or 'figures'}/{name}.{suffix}" for name in figures for suffix in ("png", "pdf", "csv")),
        *(f"{prefix or 'tables'}/{name}.{suffix}" for name in tables for suffix in ("csv", "tex")),
    ]


# Glob patterns of the files that are not recognized by their content.
_PAIR_FILES = _list_files(("roc", "det"), ("pairs",))
_JOB_FILES = (
    *(records.STATUS_FILE, records.RESULT_FILE, records.PREDICTIONS_FILE, records.EXAMPLES_FILE, "error.log"),
    *_list_files((*records.JOB_FIGURES, "samples", "variation", "loss"), (*records.JOB_TABLES, "quality")),
    "samples/epoch_*.png",
    "checkpoints/last.ckpt",
)
_REPORT_FILES = (
    *_list_files(("accuracy", "accuracy_by_*"), ("results", "results_by_group", "pairs_by_group")),
    *_list_files(("samples", "variation"), ("quality",), "generators/*"),
)
_PAPER_TABLES = ("paper", "paper_pairs")
_SAMPLE_FILES = ("contact_sheet.png", "contact_sheet.pdf", "*/generated_*.png")


def claim_sweep_directory(directory: Path, job_directories: Sequence[Path]) -> None:
    """Raise unless a sweep and its jobs can write their files. A single job's directory is the sweep's."""
    is_sweep = _is_recognized(directory / records.PLAN_FILE, _is_plan)
    conflicts = _find_unrecognized(
        directory, {records.PLAN_FILE: _is_plan, "multirun.yaml": _is_launcher_config}
    )
    conflicts += _find_report_conflicts(directory)
    for job_directory in job_directories:
        conflicts += _find_job_conflicts(job_directory, is_sweep)
    _reject_conflicts(directory, conflicts)
    for job_directory in job_directories:  # the files that vouch for an earlier release's models will change
        for path in _find_existing(job_directory, (records.RECOGNIZER_FILE, records.GENERATOR_FILE)):
            if not get_checksum_path(path).exists():
                write_text(get_checksum_path(path), compute_file_checksum(path))


def check_report_directory(directory: Path) -> None:
    """Raise unless summary.csv, report.html and their figures and tables can be written."""
    _reject_conflicts(directory, _find_report_conflicts(directory))


def has_report(directory: Path) -> bool:
    return _is_recognized(directory / records.SUMMARY_FILE, _is_summary) or _is_recognized(
        directory / records.REPORT_FILE, _is_report
    )


def claim_sample_directory(directory: Path) -> None:
    """Raise unless a generator's samples can be written, and otherwise mark `directory` as holding them."""
    is_marked = (directory / _SAMPLE_MARKER).exists()
    if not (is_marked or _is_recognized(directory / "contact_sheet.png", _is_unmarked_contact_sheet)):
        _reject_conflicts(directory, _find_existing(directory, _SAMPLE_FILES))
    write_text(directory / _SAMPLE_MARKER, "")


def _find_report_conflicts(directory: Path) -> list[Path]:
    conflicts = _find_unrecognized(
        directory, {records.SUMMARY_FILE: _is_summary, records.REPORT_FILE: _is_report}
    )
    # A report from before 0.3.0 had no paper tables, so it does not show that facelab wrote these files.
    for name in _PAPER_TABLES:
        checks = {f"tables/{name}.tex": _is_latex_table, f"tables/{name}.csv": _is_paper_table}
        conflicts += _find_unrecognized(directory, checks)
    if not has_report(directory):
        conflicts += _find_existing(directory, _REPORT_FILES)
        if not _is_recognized(directory / records.CONFIG_FILE, _is_job_config):  # a job writes these too
            conflicts += _find_existing(directory, _PAIR_FILES)
    return conflicts


def _find_job_conflicts(directory: Path, is_in_sweep: bool) -> list[Path]:
    conflicts = _find_unrecognized(
        directory,
        {
            ".hydra/hydra.yaml": _is_launcher_config,
            records.CONFIG_FILE: _is_job_config,
            records.RECOGNIZER_FILE: _is_job_recognizer,
            records.GENERATOR_FILE: _is_job_generator,
        },
    )
    # A job writes its config first and its status last, and an interrupted job has only the former.
    has_started = is_in_sweep and _is_recognized(directory / records.CONFIG_FILE, _is_job_config)
    if not (has_started or _is_recognized(directory / records.STATUS_FILE, _is_job_status)):
        conflicts += _find_existing(directory, (records.CONFIG_FILE, *_JOB_FILES))
        conflicts += [] if has_report(directory) else _find_existing(directory, _PAIR_FILES)
    return conflicts


def _reject_conflicts(directory: Path, conflicts: list[Path]) -> None:
    require(directory.is_dir() or not lexists(directory), f"{directory} is a file, not an output directory")
    paths = format_list(list(map(str, dict.fromkeys(conflicts))), 3)
    require(
        not conflicts,
        f"the output could replace {paths}, which facelab did not write there or which has changed since: "
        "choose another output directory",
    )


def _find_existing(directory: Path, patterns: Iterable[str]) -> list[Path]:
    return [path for pattern in patterns for path in sorted(directory.glob(pattern))]


def _find_unrecognized(directory: Path, checks: Mapping[str, ContentCheck]) -> list[Path]:
    """Return the named files that exist, are not empty, and fail their check."""
    return [
        path
        for name, check in checks.items()
        if (path := directory / name).exists()
        and (path.is_dir() or path.stat().st_size)
        and not _is_recognized(path, check)
    ]


def _is_recognized(path: Path, check: ContentCheck) -> bool:
    try:
        return path.is_file() and bool(check(path))
    except OSError, ValueError, csv.Error, yaml.YAMLError:
        return False


def _read_head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _is_plan(path: Path) -> object:
    return records.read_typed_record(path, records.PlanRecord)


def _is_job_status(path: Path) -> object:
    return records.read_typed_record(path, records.StatusRecord)


def _is_launcher_config(path: Path) -> bool:
    return b" facelab.workflows." in path.read_bytes()


def _is_job_config(path: Path) -> bool:
    config = yaml.safe_load(path.read_bytes())
    return isinstance(config, dict) and config.keys() >= _CONFIG_KEYS and "defaults" not in config


def _is_summary(path: Path) -> bool:
    header = _read_head(path).partition(b"\n")[0].strip()
    return b"status,accuracy," in header and header.endswith(b",folder,error")


def _is_latex_table(path: Path) -> bool:
    return _read_head(path).startswith(LATEX_MARKER.encode())


def _is_paper_table(path: Path) -> bool:
    header = next(csv.reader(io.StringIO(path.read_text("utf-8"))), [])
    return [name.rpartition(" ")[2] for name in header[-2:]] == ["std", "n"]


def _is_report(path: Path) -> bool:
    return b"<title>facelab report</title>" in _read_head(path)


def _is_job_recognizer(path: Path) -> bool:
    """Releases before 0.3.0 wrote no checksum, so their recognizer must agree with the job's result."""
    if get_checksum_path(path).exists():
        return matches_checksum(path)
    recognizer, result = Recognizer.load(path), Job(path.parent).load_as(IdentificationJob).result
    image_count = sum(map(len, recognizer.image_hashes_.values()))
    return (
        recognizer.enrolled_ is None
        and compute_fingerprint(recognizer.people) == result.fingerprints.people
        and (image_count <= result.n_train or not result.keep_real)
    )


def _is_job_generator(path: Path) -> bool:
    """Releases before 0.3.0 wrote no checksum, so their generator must have its loss curve beside it."""
    if get_checksum_path(path).exists():
        return matches_checksum(path)
    Archive.load(path, "generator", header_only=True)
    return (path.parent / "figures" / "loss.png").exists()


def _is_unmarked_contact_sheet(path: Path) -> bool:
    """Releases before 0.3.0 wrote no marker, but always a plotted sheet in two formats beside the samples."""
    with Image.open(path) as image:
        is_plot = "Matplotlib" in image.info.get("Software", "")
    return is_plot and all(any(path.parent.glob(pattern)) for pattern in _SAMPLE_FILES)

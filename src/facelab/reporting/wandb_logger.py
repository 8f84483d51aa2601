"""Weights & Biases runs. W&B never prompts, and none of its failures costs a result."""

import logging
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from facelab.errors import format_error, require, require_choice
from facelab.evaluation.curves import compute_identity_curves
from facelab.reporting.job_store import IdentificationJob, VerificationJob
from facelab.reporting.tables.groups import build_job_group_table
from facelab.reporting.tables.job import build_job_tables
from facelab.reporting.tables.table import Table

logger = logging.getLogger(__name__)

_NON_PATH_VALUES = (None, "null", "lfw")
_PATH_SEPARATOR = re.compile(r"[/\\]")
_TIMEOUT_SECONDS = 20.0
_MAX_TAG_LENGTH = 64
_CURVE_STRIDE = 4  # of the points that are logged
# By default W&B also sends the command line, the console, the host and the git remote.
_WANDB_SETTINGS: dict[str, Any] = {
    "silent": True,
    "console": "off",
    "host": "",
    "disable_git": True,
    "disable_code": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
    "allow_offline_artifacts": False,  # their records hold absolute paths; tables are kept as files
    "init_timeout": _TIMEOUT_SECONDS,
    "finish_timeout": 3 * _TIMEOUT_SECONDS,
}
_unreachable_servers: set[str] = set()  # so that a sweep waits for a server that is down only once


@dataclass(frozen=True)
class WandbConfig:
    """The `wandb` keys."""

    project: str = "facelab"
    entity: str | None = None
    mode: str = "auto"
    share_private: bool = False
    name: str | None = None
    tags: list[str] = field(default_factory=list)
    log_generator: bool = True

    def __post_init__(self) -> None:
        require_choice("wandb.mode", self.mode, ("auto", "online", "offline", "disabled"))
        for name in ("share_private", "log_generator"):
            require_choice(f"wandb.{name}", getattr(self, name), (True, False))
        require(isinstance(self.tags, list), f"wandb.tags must be a list like [a,b], not {self.tags!r}")
        for tag in self.tags:
            require(
                0 < len(str(tag)) <= _MAX_TAG_LENGTH,
                f"a tag has 1 to {_MAX_TAG_LENGTH} characters, unlike {tag!r}",
            )

    def redact_values(
        self, values: dict[str, Any], path_keys: Collection[str], prefix: str = ""
    ) -> dict[str, Any]:
        """Return `values` without those at the dotted `path_keys`, or any other that contains a slash."""

        def redact_value(key: str, value: Any) -> Any:
            if isinstance(value, dict):
                return self.redact_values(value, path_keys, f"{key}.")
            is_private = (key in path_keys and value not in _NON_PATH_VALUES) or _PATH_SEPARATOR.search(
                str(value)
            )
            return "(private)" if is_private and not self.share_private else value

        return {key: redact_value(prefix + key, value) for key, value in values.items()}

    @contextmanager
    def open_run(
        self, directory: Path, label: str | None, *, public: bool = False, **init_arguments: Any
    ) -> Iterator[WandbRun]:
        """Yield a run named by `name` and `label`, and mark it as failed if the block raises."""
        handle, exit_code = None, 1
        name = " ".join(str(part) for part in (self.name, label) if part) or None
        with _tolerate_failure():
            handle = self._start_run(
                directory, init_arguments | {"name": name, "tags": list(map(str, self.tags))}
            )
        try:
            yield WandbRun(handle, public or self.share_private)
            exit_code = 0
        finally:
            if handle:
                with _tolerate_failure():
                    handle.finish(exit_code)

    def _start_run(self, directory: Path, init_arguments: dict[str, Any]) -> Any:
        """Return an online run if the user is logged in, an offline one otherwise, or None if disabled."""
        if self.mode == "disabled" or (self.mode != "offline" and os.environ.get("WANDB_MODE") == "disabled"):
            return None  # without the second that importing wandb takes
        # Tables are staged there until they are uploaded. By default they accumulate in the home directory.
        os.environ.setdefault("WANDB_DATA_DIR", str(directory / "wandb"))
        wandb = _import_wandb()
        user_settings = (
            wandb.setup().settings
        )  # from `wandb offline`, `wandb login --host` and the environment
        mode, server = "offline" if self.mode == "offline" else user_settings.mode, user_settings.base_url
        if mode == "disabled":
            return None

        def init_run(mode: str) -> Any:
            options = {
                "project": self.project,
                "entity": self.entity,
                "dir": directory,
                "reinit": "create_new",
            }
            return wandb.init(
                mode=mode, settings=wandb.Settings(**_WANDB_SETTINGS), **options, **init_arguments
            )

        if mode not in ("offline", "dryrun") and server not in _unreachable_servers:
            try:
                if wandb.login(prompt=False, verify=False):
                    return init_run("online")
            except Exception as error:
                _unreachable_servers.add(server)
                logger.warning(f"W&B cannot be reached, so runs are kept offline ({format_error(error)}).")
        return init_run("offline")


@dataclass(frozen=True)
class WandbRun:
    """An open run. Every method does nothing if W&B is disabled."""

    handle: Any = None
    shares_faces: bool = False  # whether images and names may be sent

    def log_values(self, values: dict[str, Any]) -> None:
        if self.handle:
            with _tolerate_failure():
                self.handle.log(values)

    def wrap_images(self, **paths: Path) -> dict[str, Any]:
        """Return the image files as values to log, if they may be sent."""
        if not (self.handle and self.shares_faces):
            return {}
        return {name: _import_wandb().Image(path) for name, path in paths.items() if path.exists()}

    def wrap_tables(self, tables: Sequence[Table]) -> dict[str, Any]:
        """Return `tables` as values to log."""
        return {table.name: _create_table(*table.to_records()) for table in tables} if self.handle else {}

    def log_generator(self, path: Path, generator_id: str) -> None:
        """Log a generator file as a model artifact, if its faces may be sent."""
        if self.handle and self.shares_faces:
            with _tolerate_failure():
                artifact = _import_wandb().Artifact(f"generator-{generator_id}", type="model")
                artifact.add_file(str(path), skip_cache=True)
                self.handle.log_artifact(artifact)

    def log_verification(self, job: VerificationJob) -> None:
        """Log the job's ROC and DET curves, and the rates of any groups without their names."""
        if self.handle:
            with _tolerate_failure():
                det = [(false_rate, 1 - true_rate) for false_rate, true_rate in job.result.roc]
                curves = {"roc": ("true-accept rate", job.result.roc), "det": ("false-reject rate", det)}
                values = {
                    name: _plot_line(name, "false-accept rate", *curve) for name, curve in curves.items()
                }
                if job.result.groups:
                    values |= self.wrap_tables(
                        [build_job_group_table(job.result.groups, "pairs", hides_names=True)]
                    )
                self.log_values(values)

    def log_identification(self, job: IdentificationJob, **images: Path) -> None:
        """Log the job's tables, its charts and `images`. Names are replaced unless they may be sent."""
        if self.handle:
            with _tolerate_failure():
                identities = job.predictions.identities.tolist()
                names = (
                    identities
                    if self.shares_faces
                    else [f"person {index + 1}" for index in range(len(identities))]
                )
                values = {"method": job.result.method, "best_params": job.result.best_params}
                values |= self.wrap_tables(build_job_tables(job, names)) | _create_charts(job, names)
                self.log_values(values | self.wrap_images(**images))


def find_offline_runs(directory: Path) -> Path | None:
    """Return the glob pattern of the runs in `directory` that have not been uploaded, if there are any."""
    pattern = "wandb/offline-run-*"
    return directory / pattern if any(directory.glob(pattern)) else None


def _create_charts(job: IdentificationJob, names: list[str]) -> dict[str, Any]:
    axes = {"roc": ("false-positive rate", "true-positive rate"), "precision_recall": ("recall", "precision")}
    charts = {
        name: _plot_line(name, *axes[name], np.c_[x, ys.mean(axis=0)][::_CURVE_STRIDE].tolist())
        for name, (x, ys) in zip(axes, compute_identity_curves(job.predictions), strict=True)
    }
    if open_set := job.result.strangers:
        charts["strangers_curve"] = _plot_line("strangers_curve", "FPIR", "TPIR", open_set.curve)
    counts, columns = job.predictions.confusion_matrix, ["Actual", "Predicted", "nPredictions"]
    cells = [
        [names[actual], names[predicted], int(counts[actual, predicted])]
        for actual, predicted in np.argwhere(counts)
    ]
    table, fields = _create_table(columns, cells), {column: column for column in columns}
    return charts | {"confusion": _import_wandb().plot.plot_table("wandb/confusion_matrix/v1", table, fields)}


def _plot_line(title: str, x_label: str, y_label: str, points: Sequence[Sequence[float]]) -> Any:
    return _import_wandb().plot.line(_create_table([x_label, y_label], points), x_label, y_label, title=title)


def _create_table(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> Any:
    return _import_wandb().Table(columns=list(columns), data=[list(row) for row in rows])


@cache
def _import_wandb() -> Any:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    os.environ.setdefault("WANDB_SILENT", "true")
    import wandb

    return wandb


@contextmanager
def _tolerate_failure() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        logger.warning(f"W&B failed, and the job continues without it ({format_error(error)}).")

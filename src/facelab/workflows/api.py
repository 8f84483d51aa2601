"""`facelab.train`, `facelab.evaluate` and `facelab.report`, on the command line's sweep engine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from facelab.errors import FacelabError, require
from facelab.evaluation.flatten import flatten_metrics
from facelab.reporting.job_store import FinishedJob
from facelab.reporting.summary import Summary, report_sweeps
from facelab.reporting.tables.table import Table
from facelab.workflows.commands import evaluate as evaluate_command
from facelab.workflows.commands import train as train_command
from facelab.workflows.config.overrides import convert_to_overrides
from facelab.workflows.sweep.command import Command
from facelab.workflows.sweep.launch import run_sweep

if TYPE_CHECKING:
    from pandas import DataFrame

type PathInput = str | PathLike[str]


@dataclass(frozen=True, repr=False)
class Results:
    """A sequence of each finished job's typed result. It prints, and displays in a notebook, as a table."""

    folder: Path  # holds the jobs' directories and report.html
    jobs: list[FinishedJob]  # each has its `directory`
    tables: list[Table] = field(default_factory=list)
    verdicts: list[str] = field(default_factory=list)  # the report's conclusions

    @property
    def results(self) -> list[Any]:
        return [job.result for job in self.jobs]

    @property
    def settings(self) -> list[dict[str, str]]:
        """Each job's values of the swept keys."""
        return [job.overrides for job in self.jobs]

    def to_dataframe(self) -> DataFrame:
        """Return a row for each job: its swept values, its numeric results and its directory."""
        from pandas import DataFrame

        return DataFrame(
            [job.overrides | flatten_metrics(job.result) | {"directory": job.directory} for job in self.jobs]
        )

    def __len__(self) -> int:
        return len(self.jobs)

    def __getitem__(self, index: int) -> Any:
        return self.results[index]

    def __repr__(self) -> str:
        return "\n\n".join(table.to_text() for table in self.tables) or self.to_dataframe().to_string()

    def _repr_html_(self) -> str:
        return "".join(table.to_html() for table in self.tables) or self.to_dataframe().to_html()


class SweepError(FacelabError):
    """Raised at the end of a sweep in which jobs failed. `results` has the others."""

    results: Results


def evaluate(
    dotted_overrides: Mapping[str, Any] | None = None,
    /,
    *,
    output: PathInput | None = None,
    config_dir: PathInput | None = None,
    **overrides: Any,
) -> Results:
    """Run what `evaluate.py` runs with these overrides. A list or range is swept over; a tuple is one value.

    For example, `evaluate({"data.shots": 5}, data="orl", extractor=["hog", MyExtractor()], seed=range(5))`.

    Args:
        dotted_overrides: Overrides whose keys are not Python identifiers.
        output: The sweep's directory. The default is below multirun/.
        config_dir: A directory with config groups of your own.
    """
    return _run_command(
        evaluate_command.COMMAND, _merge_overrides(dotted_overrides, overrides), output, config_dir
    )


def train(
    dotted_overrides: Mapping[str, Any] | None = None,
    /,
    *,
    output: PathInput | None = None,
    config_dir: PathInput | None = None,
    **overrides: Any,
) -> Results:
    """Run what `train.py` runs. The arguments are those of `evaluate`."""
    return _run_command(
        train_command.COMMAND, _merge_overrides(dotted_overrides, overrides), output, config_dir
    )


def report(
    *sweeps: PathInput | Results, output: PathInput | None = None, labels: Mapping[str, str] | None = None
) -> Results:
    """Rebuild a sweep's report or, given `output`, join several sweeps in one. `labels` renames labels."""
    directories = [sweep.folder if isinstance(sweep, Results) else Path(sweep) for sweep in sweeps]
    return _create_results(report_sweeps(directories, Path(output) if output else None, labels))


def _merge_overrides(dotted_overrides: Mapping[str, Any] | None, overrides: dict[str, Any]) -> dict[str, Any]:
    require(
        isinstance(dotted_overrides, Mapping | None),
        f'give overrides as keywords or as a dict, such as {{"data.shots": 5}}, not {dotted_overrides!r}',
    )
    return {**(dotted_overrides or {}), **overrides}


def _run_command(
    command: Command[Any], values: dict[str, Any], output: PathInput | None, config_dir: PathInput | None
) -> Results:
    flags = ["--multirun", *([f"--config-dir={Path(config_dir).absolute()}"] if config_dir else [])]
    with convert_to_overrides(values | ({"hydra.sweep.dir": Path(output)} if output else {})) as (
        overrides,
        instances,
    ):
        outcome = run_sweep(command, [*flags, *overrides], instances)
    if outcome is None:  # a secondary node
        return Results(Path(), [])
    results = _create_results(outcome.summary)
    if outcome.failures:
        error = SweepError("\n".join(outcome.failures))
        error.results = results
        raise error
    return results


def _create_results(summary: Summary | train_command.TrainingSummary) -> Results:
    if isinstance(summary, Summary):
        return Results(summary.directory, list(summary.finished_jobs), summary.tables, summary.conclusions)
    return Results(summary.directory, list(summary.finished_jobs))

"""What the sweep engine needs from `train` and `evaluate`."""

from collections.abc import Callable
from typing import Any, NamedTuple

from facelab.reporting.job_store import Sweep
from facelab.workflows.config.schema import JobConfig
from facelab.workflows.sweep.context import JobContext


class Command[Summary](NamedTuple):
    name: str
    check_job: Callable[[JobConfig], None]  # raises for an impossible job, without loading any data
    run_job: Callable[[JobContext], float]  # returns the objective for Hydra's sweepers, or NaN
    summarize: Callable[[Sweep, Any], Summary]  # also gets the sweep's DictConfig
    print_summary: Callable[[Summary], None]
    run_secondary_node: Callable[[JobConfig], None] | None = None  # with trainer.num_nodes above 1

"""The names of the files in a sweep's directory, and the schemas of its JSON records."""

from pathlib import Path
from typing import Any

from msgspec import Struct, convert, field, to_builtins

from facelab.errors import FacelabError, require
from facelab.storage.atomic_write import read_json, write_json
from facelab.storage.schema import reject_malformed

FORMAT_VERSION = 3

PLAN_FILE = "sweep.json"
SUMMARY_FILE = "summary.csv"
REPORT_FILE = "report.html"

STATUS_FILE = "job.json"
CONFIG_FILE = "config.yaml"
RESULT_FILE = "result.json"
PREDICTIONS_FILE = "predictions.csv"
EXAMPLES_FILE = "pictures.npz"
RECOGNIZER_FILE = "recognizer.facelab"
GENERATOR_FILE = "generator.ckpt"
JOB_FIGURES = ("curves", "confusion", "gallery", "extractor", "variance")
JOB_TABLES = ("metrics", "people", "search", "strangers", "group_rates")

# The values of `kind` in result.json.
IDENTIFICATION, VERIFICATION, TRAINING = "identification", "verification", "training"

type Overrides = dict[str, str]  # swept config keys, and their values in the command line's syntax


class PlanRecord(Struct):
    """The content of sweep.json."""

    id: str
    keys: list[str]
    planned: list[Overrides]

    def __post_init__(self) -> None:
        for overrides in self.planned:
            require(
                overrides.keys() == set(self.keys), f"a planned job sets {list(overrides)}, not {self.keys}"
            )


class StatusRecord(Struct, kw_only=True):
    """The content of job.json."""

    version: int = FORMAT_VERSION
    sweep_id: str = field(name="sweep")
    overrides: Overrides = field(name="settings")
    choices: dict[str, str] = {}
    status: str
    error: str


def write_record(path: Path, content: Any, **extra_keys: str) -> None:
    """Write the struct `content` as JSON, after the format version and `extra_keys`."""
    write_json(path, {"version": FORMAT_VERSION} | extra_keys | to_builtins(content))


def read_record(path: Path) -> dict[str, Any]:
    """Return the content of a record, without migrating it. A newer format version is an error."""
    try:
        content = read_json(path)
        is_newer = content["version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError) as error:
        raise FacelabError(f"{path} is corrupt") from error
    require(not is_newer, f"{path} is from a newer facelab: upgrade to open it")
    return content


def read_typed_record[Record](path: Path, schema: type[Record]) -> Record:
    """Return the content of a record, validated against `schema`."""
    content = read_record(path)
    with reject_malformed(path):
        return convert(content, schema)

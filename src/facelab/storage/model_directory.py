"""The files of a model in the hub's layout, from a directory or downloaded. They hold no code or pickle."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from facelab.errors import FacelabError, format_error, require
from facelab.storage.atomic_write import read_json
from facelab.storage.download import configure_hub_client, get_hub_cache_directory
from facelab.storage.fingerprint import compute_file_checksum, compute_fingerprint

_CONFIG_FILE, _INDEX_FILE = "config.json", "model.safetensors.index.json"
_WEIGHT_PATTERNS = ("model.safetensors", "model-*-of-*.safetensors")
_FILE_PATTERNS = (
    _CONFIG_FILE,
    "preprocessor_config.json",
    "processor_config.json",
    _INDEX_FILE,
    *_WEIGHT_PATTERNS,
)
_REPOSITORY_ID = re.compile(r"\w[\w.-]*/[\w.-]+")
# With these keys, transformers would read other weights, or import kernels from the hub.
_FORBIDDEN_KEYS = ("transformers_weights", "quantization_config")
_KERNEL_KEY = re.compile(r"_?(attn|experts)_implementation\w*")
_MAX_REASON_LENGTH = 160
_PROGRESS_DELAY = 5  # seconds, so that a model which is cached shows no bar


class ModelDirectory(NamedTuple):
    name: str  # as the user gave it
    path: Path
    fingerprint: str  # of its files' content


def resolve_model_directory(name: str, revision: str) -> ModelDirectory:
    """Return the directory `name`, or else the download of the hub repository `name` at `revision`."""
    path = Path(name).expanduser()
    if not path.is_dir():
        # A mistyped path is not sent to the hub.
        is_repository = _REPOSITORY_ID.fullmatch(name) and not path.parent.is_dir()
        require(
            is_repository, f"there is no directory {name}, and it is not a hub ID like facebook/dinov2-small"
        )
        path = _download_repository(name, revision)
    require(
        (path / _CONFIG_FILE).is_file(), f"{name} has no {_CONFIG_FILE}, as transformers and timm save it"
    )
    require(
        any(any(path.glob(pattern)) for pattern in _WEIGHT_PATTERNS),
        f"{name} has no model.safetensors, and weights in a pickle are not opened",
    )
    _require_no_code(name, path)
    files = sorted(file for pattern in _FILE_PATTERNS for file in path.glob(pattern))
    checksums = {file.name: _compute_checksum(file.resolve(), file.stat().st_ctime_ns) for file in files}
    return ModelDirectory(name, path, compute_fingerprint(checksums))


@cache
def _compute_checksum(path: Path, change_time: int) -> str:
    return compute_file_checksum(path)


@cache
def _download_repository(repository: str, revision: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import tqdm

    class DelayedBar(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"delay": _PROGRESS_DELAY})

    try:
        with configure_hub_client():
            return Path(
                snapshot_download(
                    repository,
                    revision=revision,
                    cache_dir=get_hub_cache_directory(),
                    allow_patterns=list(_FILE_PATTERNS),
                    tqdm_class=DelayedBar,
                )
            )
    except Exception as error:  # its errors share no base class
        raise FacelabError(
            f"could not download {repository} ({format_error(error)[:_MAX_REASON_LENGTH]}): "
            "check the name, or give a directory that holds the model"
        ) from error


def _require_no_code(name: str, path: Path) -> None:
    try:
        items = list(_iterate_items(read_json(path / _CONFIG_FILE)))
        shards = read_json(path / _INDEX_FILE)["weight_map"].values() if (path / _INDEX_FILE).exists() else ()
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise FacelabError(f"{name} has a malformed JSON file ({format_error(error)})") from error
    for key, value in items:
        is_forbidden = (key in _FORBIDDEN_KEYS and value) or (
            _KERNEL_KEY.fullmatch(key) and "/" in str(value)
        )
        require(not is_forbidden, f"{name} sets {key}, which would load other files or code")
    require(
        all(str(shard).endswith(".safetensors") for shard in shards),
        f"{name} lists weights that are not safetensors, which are not opened",
    )


def _iterate_items(config: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        yield key, value
        if isinstance(value, dict):
            yield from _iterate_items(value)

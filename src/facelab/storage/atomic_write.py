"""Atomic file writes: a reader sees the complete old content or the complete new content."""

import json
import os
import re
import shutil
import socket
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import inf
from pathlib import Path
from typing import Any

import psutil

from facelab.storage.permissions import get_private_mode_mask, is_world_readable

TEMPORARY_FILE_GLOB = ".*.draft*"
_TEMPORARY_FILE_NAME = re.compile(
    r"\.(?:(?P<host_id>[0-9a-f]{8})-(?P<process_id>\d{1,9})-[0-9a-f]{12}|[0-9a-f]{32})\.draft(?:\..*)?"
)
_READ_WRITE_MODE = 0o666
_HOST_ID = f"{zlib.crc32(socket.gethostname().encode()):08x}"
_CLEANUP_INTERVAL = 10  # seconds, for each directory
_MAX_REMOTE_IDLE_TIME = 3600  # seconds after which another host's temporary file counts as orphaned
_last_cleanup_times: dict[Path, float] = {}


@contextmanager
def write_atomically(path: Path, *, private: bool = True) -> Iterator[Path]:
    """Yield an empty temporary file, which replaces `path` if the block succeeds.

    Args:
        private: Restricts the mode as `get_private_mode_mask` says, from the first byte on. Pass False
            only for a file that can hold no face or template. A replaced file keeps its mode, unless
            that would make a private file world-readable.
    """
    path = path.resolve() if path.is_symlink() else path
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_orphaned_files(path.parent)
    temporary_path = path.with_name(f".{_HOST_ID}-{os.getpid()}-{uuid.uuid4().hex[:12]}.draft{path.suffix}")
    try:
        mode = _READ_WRITE_MODE & get_private_mode_mask(path.parent) if private else _READ_WRITE_MODE
        temporary_path.touch(mode)
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            if not (private and is_world_readable(path)):
                shutil.copymode(path, temporary_path)
        temporary_path.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary_path)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def _remove_orphaned_files(directory: Path) -> None:
    """Remove the temporary files that killed processes left in `directory`, since they may hold faces."""
    if time.monotonic() - _last_cleanup_times.get(directory, -inf) < _CLEANUP_INTERVAL:
        return
    _last_cleanup_times[directory] = time.monotonic()
    for path in directory.glob(TEMPORARY_FILE_GLOB):
        if match := _TEMPORARY_FILE_NAME.fullmatch(path.name):
            with suppress(OSError):
                if match["host_id"] == _HOST_ID:
                    is_orphaned = not psutil.pid_exists(int(match["process_id"]))
                else:
                    is_orphaned = time.time() - path.stat().st_mtime > _MAX_REMOTE_IDLE_TIME
                if is_orphaned:
                    path.unlink()


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 `text` atomically, with the default file mode."""
    with write_atomically(path, private=False) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    """Write `content` as indented JSON, like `write_text`. NaN and infinity raise a `ValueError`."""
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())

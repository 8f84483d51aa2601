"""The cache of derived data. Concurrent jobs that request the same entry build it once."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from facelab.errors import FacelabError
from facelab.storage.archive import Archive
from facelab.storage.atomic_write import TEMPORARY_FILE_GLOB
from facelab.storage.fingerprint import FINGERPRINT_LENGTH, compute_code_fingerprint, compute_fingerprint
from facelab.storage.locations import get_cache_directory
from facelab.storage.permissions import create_private_directory

logger = logging.getLogger(__name__)

_ENTRY_NAME = "entry.npz"
_LOCK_NAME = "lock"
_CONTENT_GLOBS = (_ENTRY_NAME, "unfinished*.ckpt", TEMPORARY_FILE_GLOB)
_SILENT_WAIT_TIMEOUT = 10  # seconds


@contextmanager
def hold_lock(path: Path, description: str) -> Iterator[None]:
    """Hold an exclusive lock on the file `path`. The operating system releases it if the process is killed.

    Args:
        description: A noun for the locked work, for the message that is logged during a long wait.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        lock.acquire(timeout=_SILENT_WAIT_TIMEOUT)
    except Timeout:
        logger.info(f"Waiting for another job to finish the {description}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@dataclass(frozen=True)
class CacheEntry:
    """The location of one cached `Archive`, which need not exist yet."""

    kind: str
    key: str

    @classmethod
    def from_inputs(cls, kind: str, modules: str | Sequence[str], *inputs: Any) -> CacheEntry:
        """Return the entry whose key depends on `inputs` and on the code of the `modules` that build it."""
        module_names = [modules] if isinstance(modules, str) else modules
        return cls(kind, compute_fingerprint(compute_code_fingerprint(*module_names), *inputs))

    @property
    def path(self) -> Path:
        # Each entry has a directory, so that the holder of its lock can remove any temporary file in it.
        return get_cache_directory() / self.kind / self.key / _ENTRY_NAME

    @property
    def resume_path(self) -> Path:
        """The checkpoint from which an interrupted build of this entry resumes."""
        return self.path.with_name("unfinished.ckpt")

    def read(self, *, header_only: bool = False) -> Archive | None:
        """Return the entry's content, or None if it is missing, corrupt or another user's."""
        try:
            return Archive.load(self.path, self.kind, header_only=header_only)
        except FacelabError, PermissionError:
            return None

    def write(self, archive: Archive) -> None:
        """Replace the entry's content. The caller holds its lock."""
        archive.save(self.path, self.kind)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Hold this entry's lock, and remove the temporary files of killed writers."""
        create_private_directory(get_cache_directory())
        with hold_lock(self.path.with_name(_LOCK_NAME), self.kind):
            for temporary_path in self.path.parent.glob(TEMPORARY_FILE_GLOB):
                temporary_path.unlink()
            yield

    def get_or_build(self, build: Callable[[], Archive]) -> Archive:
        """Return the cached content. If there is none, call `build` under the lock and cache its result."""
        if archive := self.read():
            return archive
        with self.lock():
            if archive := self.read():
                return archive
            if self.path.exists():
                logger.info(f"Rebuilding a corrupt cache entry ({self.kind} {self.key}).")
            archive = build()
            self.write(archive)
            self.resume_path.unlink(missing_ok=True)
            return archive


class CacheUsage(NamedTuple):
    entry_count: int = 0
    byte_count: int = 0


def read_cached_headers(kind: str) -> list[Archive]:
    """Return every readable entry of `kind`, without its arrays."""
    keys = sorted(directory.name for directory in (get_cache_directory() / kind).glob("*"))
    return [archive for key in keys if (archive := CacheEntry(kind, key).read(header_only=True))]


def get_cache_usage() -> dict[str, CacheUsage]:
    """Return the usage of each kind of entry."""
    usage_by_kind: dict[str, CacheUsage] = {}
    for directory in _list_entry_directories():
        if byte_count := sum(file.stat().st_size for file in _list_content_files(directory)):
            kind = directory.parent.name
            usage = usage_by_kind.get(kind, CacheUsage())
            usage_by_kind[kind] = CacheUsage(usage.entry_count + 1, usage.byte_count + byte_count)
    return usage_by_kind


def clear_cache() -> dict[str, CacheUsage]:
    """Remove every entry, waiting for any that is being written, and return the previous usage."""
    usage_by_kind = get_cache_usage()
    for directory in _list_entry_directories():
        with hold_lock(directory / _LOCK_NAME, directory.parent.name):
            for file in _list_content_files(directory):
                file.unlink(missing_ok=True)
    return usage_by_kind


def _list_entry_directories() -> list[Path]:
    """Return only directories that are named like a key, since FACELAB_CACHE may hold other files."""
    key_glob = "[0-9a-f]" * FINGERPRINT_LENGTH
    return sorted(path for path in get_cache_directory().glob(f"*/{key_glob}") if path.is_dir())


def _list_content_files(directory: Path) -> list[Path]:
    return [file for pattern in _CONTENT_GLOBS for file in directory.glob(pattern)]

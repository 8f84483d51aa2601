"""Downloads that are verified against a checksum. Every failure is an `OSError`."""

import os
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from facelab.console import track_progress
from facelab.storage.cache import hold_lock
from facelab.storage.fingerprint import compute_file_checksum
from facelab.storage.locations import get_data_directory
from facelab.storage.permissions import is_writable

_RETRY_COUNT = 2
# In seconds. Behind a proxy, HF_HUB_ETAG_TIMEOUT is often set to years, which overflows httpcore2 2.19.
_MAX_HUB_TIMEOUT = 86_400


@dataclass(frozen=True)
class HubFile:
    """A file on Hugging Face's hub, whose client honors its own offline mode, tokens and mirrors."""

    repository: str
    file: str
    revision: str

    @property
    def manual_instructions(self) -> str:
        """The manual alternative to the download, for an error message."""
        return f"save {self.file} from huggingface.co/{self.repository}"

    def read_bytes(self, sha256: str, directory: Path) -> bytes:
        """Return the verified content, from the hub's cache if it is there. That cache is never written.

        A download passes through a temporary directory inside `directory`.
        """
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        cached_path = try_to_load_from_cache(self.repository, self.file, revision=self.revision)
        if isinstance(cached_path, str) and compute_file_checksum(Path(cached_path)) == sha256:
            return Path(cached_path).read_bytes()
        directory.mkdir(parents=True, exist_ok=True)
        with (
            configure_hub_client(),
            tempfile.TemporaryDirectory(prefix=".", dir=directory) as temporary_directory,
        ):
            try:
                path = hf_hub_download(
                    self.repository, self.file, revision=self.revision, cache_dir=temporary_directory
                )
            except Exception as error:  # its errors share no base class
                raise OSError(0, type(error).__name__) from error
            if compute_file_checksum(Path(path)) != sha256:
                raise OSError(0, "the download has the wrong checksum")
            return Path(path).read_bytes()


def configure_hub_client() -> AbstractContextManager[object]:
    """Turn off the hub client's telemetry, and Xet, which needs a writable home directory, for a block."""
    from unittest.mock import patch

    from huggingface_hub import constants
    from huggingface_hub.utils import logging

    logging.set_verbosity_error()
    timeout = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_HUB_TIMEOUT)
    return patch.multiple(
        constants, HF_HUB_DISABLE_TELEMETRY=True, HF_HUB_DISABLE_XET=True, HF_HUB_ETAG_TIMEOUT=timeout
    )


def get_hub_cache_directory() -> Path:
    """Return the hub client's cache directory or, where that is read-only, one in FACELAB_DATA."""
    from huggingface_hub import constants

    default_directory = Path(constants.HF_HUB_CACHE)
    fallback_directory = get_data_directory() / "models" / "hub"
    needs_fallback = not is_writable(default_directory) and is_writable(fallback_directory)
    return fallback_directory if needs_fallback else default_directory


@dataclass(frozen=True)
class Download:
    """A file at its publisher's `url` or, if FACELAB_MIRROR is set, at `FACELAB_MIRROR/name`."""

    url: str
    name: str
    sha256: str

    @property
    def manual_instructions(self) -> str:
        """The manual alternative to the download, for an error message."""
        return f"unpack {self.url}"

    @contextmanager
    def fetch(self, directory: Path) -> Iterator[Path]:
        """Download the file to a temporary directory inside `directory`, and yield its path."""
        with self._hold_lock(directory), self._download_temporarily(directory) as path:
            yield path

    def extract_archive(self, target: Path) -> None:
        """Create the directory `target`, unless it exists, from a tar file's top directory of that name."""
        with self._hold_lock(target.parent):
            if target.exists():
                return
            with self._download_temporarily(target.parent) as tar_path, tarfile.open(tar_path) as tar:
                members = track_progress(tar, "Extracting", unit=" files")
                tar.extractall(tar_path.parent, members, filter="data")
                tar_path.with_name(target.name).rename(target)

    def _hold_lock(self, directory: Path) -> AbstractContextManager[None]:
        return hold_lock(directory / f".{self.name}.lock", "download")

    @contextmanager
    def _download_temporarily(self, directory: Path) -> Iterator[Path]:
        """Yield the verified file, and remove it afterwards. The caller holds the lock."""
        import pooch

        for orphaned_directory in directory.glob(f".{self.name}-*"):
            shutil.rmtree(orphaned_directory)
        mirror = os.environ.get("FACELAB_MIRROR", "").rstrip("/")
        url = f"{mirror}/{self.name}" if mirror else self.url
        pooch.get_logger().setLevel("ERROR")
        with tempfile.TemporaryDirectory(prefix=f".{self.name}-", dir=directory) as temporary_directory:
            registry, urls = {self.name: self.sha256}, {self.name: url}
            downloader = pooch.Pooch(
                Path(temporary_directory), "", registry, urls, retry_if_failed=_RETRY_COUNT
            )
            try:
                path = downloader.fetch(self.name, progressbar=sys.stderr.isatty())
            except ValueError as error:
                raise OSError(0, "the download has the wrong checksum") from error
            except OSError as error:
                raise OSError(0, error.strerror or type(error).__name__) from error
            yield Path(path)

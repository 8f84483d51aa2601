"""The directories for downloads and for derived data."""

import os
import stat
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_dir

from facelab.errors import require
from facelab.storage.permissions import is_writable


def get_data_directory() -> Path:
    """Return the download directory: FACELAB_DATA, else scikit-learn's, whose copy of LFW is then reused."""
    directory = os.environ.get("FACELAB_DATA") or os.environ.get("SCIKIT_LEARN_DATA")
    return Path(directory or "~/scikit_learn_data").expanduser().absolute()


def get_cache_directory() -> Path:
    """Return FACELAB_CACHE, else the user's cache directory, else a temporary one if that is read-only."""
    if configured_directory := os.environ.get("FACELAB_CACHE"):
        return Path(configured_directory).expanduser().absolute()
    default_directory = Path(user_cache_dir("facelab")).absolute()
    if sys.platform != "win32" and not is_writable(default_directory):
        with suppress(OSError):  # nothing is writable; identifying faces still works
            return _create_temporary_cache()
    return default_directory


def _create_temporary_cache() -> Path:
    """Return this user's cache in the temporary directory. Its name is fixed, so later runs find it."""
    directory = Path(tempfile.gettempdir(), f"facelab-{os.getuid()}")
    directory.mkdir(stat.S_IRWXU, exist_ok=True)
    status = directory.lstat()
    require(
        stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid(),
        f"the home directory is read-only, and {directory} is not this user's directory: set FACELAB_CACHE",
    )
    return directory

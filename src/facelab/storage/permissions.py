"""File modes for biometric data: the owner only, except in a directory that is set up for a group."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

_DEFAULT_ACL_ATTRIBUTE = "system.posix_acl_default"


def get_private_mode_mask(directory: Path) -> int:
    """Return the permission bits that a new private entry of `directory` may have.

    They include the group's if `directory` is setgid or has a default ACL. The kernel then applies the
    umask or that ACL, as for any other file.
    """
    is_shared = bool(directory.stat().st_mode & stat.S_ISGID) or _has_default_acl(directory)
    return stat.S_IRWXU | stat.S_IRWXG if is_shared else stat.S_IRWXU


def create_private_directory(directory: Path) -> None:
    """Create `directory` with a private mode, unless it exists. Its parents get the default mode."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    directory.mkdir(get_private_mode_mask(directory.parent), exist_ok=True)


def is_writable(directory: Path) -> bool:
    """Return whether this process can create files in `directory`, creating it first if necessary."""
    ancestor = next((path for path in (directory, *directory.parents) if os.path.exists(path)), directory)  # noqa: PTH110
    return ancestor.is_dir() and os.access(ancestor, os.W_OK | os.X_OK)


def is_world_readable(path: Path) -> bool:
    return bool(path.stat().st_mode & stat.S_IROTH)


def _has_default_acl(directory: Path) -> bool:
    if sys.platform == "linux":
        with suppress(OSError):  # the file system has no extended attributes
            return _DEFAULT_ACL_ATTRIBUTE in os.listxattr(directory)
    return False

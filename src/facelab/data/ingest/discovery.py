"""Directory traversal that skips hidden and system files, and visits each file once."""

import os
import unicodedata
from collections.abc import Hashable, Iterator
from functools import cache
from pathlib import Path

# Files and directories that operating systems and network drives create, in lower case.
_SYSTEM_ENTRY_NAMES = {
    *("thumbs.db", "desktop.ini", "icon\r", "__macosx", "__pycache__", "lost+found", "found.000"),
    *("system volume information", "temporary items", "network trash folder", "thevolumesettingsfolder"),
    *("$recycle.bin", "recycler", "recycled", "recycle bin", "#recycle", "@recycle", "@recycle.bin"),
    *("trash", "trashbox", "deleted items", "recently deleted"),
    *("#snapshot", "~snapshot", "@recently-snapshot", "@eadir", "@__thumb", "@tmp", "@transcode"),
}


def list_visible_entries(directory: os.PathLike[str]) -> list[os.DirEntry[str]]:
    """Return the entries of `directory` by name, without hidden ones and those of the operating system."""
    with os.scandir(directory) as entries:
        visible_entries = [
            entry
            for entry in entries
            if not entry.name.startswith(".") and entry.name.lower() not in _SYSTEM_ENTRY_NAMES
        ]
    return sorted(visible_entries, key=lambda entry: (normalize_name(entry.name), entry.name))


def is_directory(entry: os.DirEntry[str]) -> bool:
    """Return whether `entry` is a directory or a link to one, without raising for a link cycle."""
    try:
        return entry.is_dir()
    except OSError:
        return False


def iterate_files(directory: Path, _ancestor_ids: frozenset[Hashable] = frozenset()) -> Iterator[Path]:
    """Yield every visible file below `directory`, whatever its extension. Links are followed, cycles not."""
    try:
        directory_id, entries = get_directory_id(directory), list_visible_entries(directory)
    except OSError:
        yield directory  # reading it fails too, and it is reported like any unreadable file
        return
    if directory_id in _ancestor_ids:
        return
    for entry in entries:
        if is_directory(entry):
            yield from iterate_files(Path(entry), _ancestor_ids | {directory_id})
        elif entry.is_symlink() or entry.is_file():
            yield Path(entry)


def get_directory_id(directory: Path) -> Hashable:
    """Return a value that is equal for all paths to `directory`. Some network drives report no inodes."""
    status = directory.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.normcase(directory.resolve())


class VisitedFiles:
    """A set of files, whichever overlapping arguments or symbolic links lead to them."""

    def __init__(self) -> None:
        self._entries: set[tuple[Hashable, str]] = set()
        self._get_directory_id = cache(get_directory_id)

    def add_file(self, path: Path) -> bool:
        """Add `path`, and return whether it is new. An inaccessible path always is."""
        try:
            target = path.resolve(strict=True) if path.is_symlink() else path
            entry = (self._get_directory_id(target.parent), target.name)
        except OSError:
            return True
        is_new = entry not in self._entries
        self._entries.add(entry)
        return is_new


def normalize_name(name: str | Path) -> str:
    """Return a file name in Unicode NFC, with undecodable bytes as backslash escapes."""
    if (text := os.fspath(name)).isascii():
        return text
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))

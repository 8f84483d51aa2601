"""Paths that name one page or frame of an image file, like `scan.tif[1]`."""

import os
import re
from pathlib import Path

_FRAME_NAME = re.compile(r"(?P<file>.+)\[(?P<index>\d{1,6})\]", re.DOTALL)


def get_frame_path(file: Path, index: int) -> Path:
    """Return the path that names a page or frame of `file`: `file` for index 0, else like `scan.tif[1]`."""
    return file.with_name(file.name + get_frame_suffix(index)) if index else file


def get_frame_suffix(index: int) -> str:
    return f"[{index}]" if index else ""


def split_frame_path(path: Path) -> tuple[Path, int | None]:
    """Return the file and the index of a frame path, or `path` and None. An existing file is never one."""
    match = _FRAME_NAME.fullmatch(path.name)
    if match is None or os.path.lexists(path):
        return path, None
    return path.parent / match["file"], int(match["index"])

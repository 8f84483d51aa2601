"""Path comparison that accounts for symbolic links and letter case."""

from os.path import abspath, normcase, realpath
from pathlib import Path


def is_within(path: Path, directory: Path) -> bool:
    """Return whether a scan of `directory` would reach `path`, which need not exist yet.

    That is so for its descendants, and for paths that lead through it and then through a link.
    """
    target = normcase(realpath(directory))
    path_variants = Path(abspath(path)), Path(realpath(path))  # noqa: PTH100
    return any(
        normcase(realpath(ancestor)) == target
        for variant in path_variants
        for ancestor in (variant, *variant.parents)
    )

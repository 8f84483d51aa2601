"""Why a file cannot be used as an image, and how skipped files are reported."""

import logging
import shlex
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath

from facelab.console import format_count, format_list
from facelab.errors import FacelabError

logger = logging.getLogger(__name__)

READ_ERROR = "could not be read"  # starts each problem that another run may not have, so none is cached
SIDECAR_OR_VIDEO = "sidecar or video"
HEIC_DECODER_MISSING = (
    f"{READ_ERROR} (for HEIC, run: {shlex.join([sys.executable, '-m', 'pip', 'install', 'pillow-heif'])})"
)
BULK_PROBLEMS = (SIDECAR_OR_VIDEO, HEIC_DECODER_MISSING)  # an archive can have thousands of such files
_MAX_LISTED_NAMES = 200


class UnusableImageError(FacelabError):
    """One image cannot be used. The message is the reason, without the file name."""


def report_skipped_files(problem: str, names: Sequence[str]) -> None:
    """Print one line for the files `names`: their count by extension for `BULK_PROBLEMS`, else the names."""
    if problem in BULK_PROBLEMS:
        suffix_counts = Counter(PurePath(name).suffix.lower() or "without extension" for name in names)
        names = [f"{file_count:,} {suffix}" for suffix, file_count in suffix_counts.most_common()]
        file_count = suffix_counts.total()
    else:
        file_count = len(names)
    logger.warning(
        f"Skipped {format_count(file_count, 'file')}, {problem}: {format_list(names, _MAX_LISTED_NAMES)}"
    )

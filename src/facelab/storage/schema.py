"""One error for stored files whose content does not have the expected structure."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from facelab.errors import FacelabError


@contextmanager
def reject_malformed(path: Path) -> Iterator[None]:
    """Convert errors from migrating or validating the content of `path` into a line that names the cause."""
    try:
        yield
    except KeyError as error:
        raise FacelabError(f"{path} is corrupt: it lacks {error}") from error
    except (AttributeError, IndexError, TypeError, ValueError) as error:  # msgspec's are ValueErrors
        raise FacelabError(f"{path} is corrupt: {error}") from error

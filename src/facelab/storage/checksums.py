"""Hidden checksum files, which distinguish a job's model file from one that the user has saved over it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from facelab.storage.atomic_write import write_atomically, write_text
from facelab.storage.fingerprint import compute_file_checksum


def get_checksum_path(path: Path) -> Path:
    """Return the path of the hidden file that holds the SHA-256 of `path`."""
    return path.with_name(f".{path.name}.sha256")


@contextmanager
def write_with_checksum(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path`. After a kill, `path` is absent or matches its checksum."""
    with write_atomically(path) as temporary_path:
        yield temporary_path
        path.unlink(missing_ok=True)
        write_text(get_checksum_path(path), compute_file_checksum(temporary_path))


def matches_checksum(path: Path) -> bool:
    """Return whether `path` is unchanged since `write_with_checksum` wrote it."""
    return get_checksum_path(path).read_bytes() == compute_file_checksum(path).encode()

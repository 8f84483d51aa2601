"""The binary file format: a zip of NumPy arrays with a JSON header. Loading a file runs none of its code."""

import json
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from facelab.errors import FacelabError
from facelab.storage.atomic_write import write_atomically

FORMAT_VERSIONS = {"generator": 3, "recognizer": 3}  # every other kind is at 1
_HEADER_NAME = "header.json"
# What zipfile and NumPy raise for a truncated or modified file.
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    TokenError,
    EOFError,
    KeyError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


@dataclass(frozen=True)
class Archive:
    """The content of a file. Its `kind`, such as "recognizer", is stored too and checked on loading."""

    header: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    version: int | None = None  # the format version of the file that it was loaded from

    def save(self, path: Path, kind: str) -> None:
        """Write a private file atomically, in the current format version of `kind`."""
        manifest = {
            "kind": kind,
            "version": FORMAT_VERSIONS.get(kind, 1),
            "arrays": list(self.arrays),
            "content": self.header,
        }
        with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as zip_file:
            zip_file.writestr(zipfile.ZipInfo(_HEADER_NAME), json.dumps(manifest))
            for name, array in self.arrays.items():
                with zip_file.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)

    @classmethod
    def load(cls, path: Path, kind: str, *, header_only: bool = False) -> Archive:
        """Read a file. Raise `FacelabError` if it is missing, corrupt, of another kind or a newer format."""
        if not path.is_file():
            raise FacelabError(f"there is no {kind} file at {path}")
        with path.open("rb") as file:
            try:
                zip_file = zipfile.ZipFile(file)
                manifest = json.loads(zip_file.read(_HEADER_NAME))
                version = manifest["version"]
                if manifest["kind"] != kind:
                    raise FacelabError(f"{path} holds a {manifest['kind']}, not a {kind}")
                if version > FORMAT_VERSIONS.get(kind, 1):
                    raise FacelabError(
                        f"{path} is from a newer facelab (format {version}): upgrade to open it"
                    )
                names = [] if header_only else manifest["arrays"]
                return cls(
                    manifest["content"], {name: _read_array(zip_file, name) for name in names}, version
                )
            except FacelabError:
                raise
            except _CORRUPTION_ERRORS as error:
                raise FacelabError(f"{path} is corrupt, or is not a facelab {kind}") from error

    def get_arrays(self, prefix: str) -> dict[str, np.ndarray]:
        """Return the arrays named `prefix/…`, without that prefix. This is the inverse of `add_prefix`."""
        return {
            name.removeprefix(f"{prefix}/"): array
            for name, array in self.arrays.items()
            if name.startswith(f"{prefix}/")
        }


def add_prefix(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return `arrays` under the names `prefix/name`."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def _read_array(zip_file: zipfile.ZipFile, name: str) -> np.ndarray:
    with zip_file.open(f"{name}.npy") as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        if member.read(1):  # zipfile checks the CRC only at a member's end
            raise ValueError(f"{name}.npy has bytes after its array")
        return array

"""Content hashes of configs, arrays, files and source code."""

import hashlib
import io
import json
import re
import tokenize
from dataclasses import asdict, is_dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from facelab.errors import require

FINGERPRINT_LENGTH = 20  # hexadecimal digits
_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_FACELAB_IMPORT = re.compile(r"^ *from (facelab[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


def compute_fingerprint(*values: Any) -> str:
    """Hash JSON-like values, dataclasses and arrays by content."""
    serialized = json.dumps(values, sort_keys=True, default=_convert_to_json)
    return hashlib.sha256(serialized.encode()).hexdigest()[:FINGERPRINT_LENGTH]


def compute_file_checksum(path: Path) -> str:
    """Return the hexadecimal SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _convert_to_json(value: Any) -> Any:
    """Return a JSON-serializable value that identifies the content of `value`."""
    if isinstance(value, np.ndarray):
        if value.dtype.kind == "U":  # its bytes depend on the padding
            return value.tolist()
        return [value.dtype.str, value.shape, hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()]
    if isinstance(value, np.generic):
        return value.item()
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    raise TypeError(f"cannot fingerprint a {type(value).__name__}")


@cache
def compute_code_fingerprint(*modules: str) -> str:
    """Hash the code of `modules` and of all that they import from facelab, without running any of it.

    Comments and docstrings are ignored. It is an error if one of `modules` does not exist.
    """
    for module in modules:
        require(_find_source(module), f"cannot import module {module}: its source is not on PYTHONPATH")
    digests: dict[str, str] = {}
    pending_modules = list(modules)
    while pending_modules:
        if (name := pending_modules.pop()) not in digests and (path := _find_source(name)):
            digests[name], imports = _analyze_source(path)
            pending_modules += imports
    return compute_fingerprint(digests)


@cache
def _analyze_source(path: Path) -> tuple[str, list[str]]:
    """Return the hash of a file's code, and the dotted names that it imports from facelab."""
    with tokenize.open(path) as file:
        source = file.read()
    lines: list[list[str]] = [[]]
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type == tokenize.NEWLINE:
            is_docstring = len(lines[-1]) == 1 and lines[-1][0].endswith(("'", '"'))
            lines[-1:] = [[]] if is_docstring else [lines[-1], []]
        elif token.type in (tokenize.INDENT, tokenize.DEDENT):
            lines.insert(-1, [tokenize.tok_name[token.type]])
        elif token.type not in (tokenize.COMMENT, tokenize.NL):
            lines[-1].append(token.string)
    imports = [
        name
        for package, members in _FACELAB_IMPORT.findall(source)
        for name in (package, *(f"{package}.{member}" for member in re.findall(r"\w+", members)))
    ]
    return compute_fingerprint(lines), imports


@cache
def _find_source(module: str) -> Path | None:
    """Return the source file of `module`, or None if there is no such Python module."""
    package, *parts = module.split(".")
    if package == "facelab":
        # Some file systems ignore case, and would take the class `HOG` for the module `hog`.
        path = _PACKAGE_DIRECTORY.joinpath(*parts)
        candidates = [path.with_suffix(".py"), path / "__init__.py"] if module.islower() else []
    else:
        spec = find_spec(module)
        candidates = [Path(spec.origin)] if spec and spec.origin else []
    return next((path for path in candidates if path.suffix == ".py" and path.is_file()), None)

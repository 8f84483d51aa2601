import errno
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st

from facelab import FacelabError
from facelab.storage import archive
from facelab.storage.archive import Archive
from facelab.storage.atomic_write import write_atomically
from facelab.storage.cache import CacheEntry
from facelab.storage.csv_io import escape_csv_formula, unescape_csv_formula
from facelab.storage.fingerprint import _analyze_source, compute_code_fingerprint, compute_fingerprint

SAMPLE_ARCHIVE = Archive({"name": "Zoë"}, {"a/b": np.arange(50.0), "names": np.array(["x", "é"])})


def test_write_atomically_keeps_old_content_and_names_file_on_error(tmp_path):
    path = tmp_path / "existing.txt"
    path.write_text("old")
    with pytest.raises(OSError, match=r"existing\.txt"), write_atomically(path) as temporary_path:
        temporary_path.write_text("partial")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_archive_with_corrupt_byte_is_rejected_or_loads_unchanged(tmp_path, relative_offset, truncate):
    path = tmp_path / "file"
    SAMPLE_ARCHIVE.save(path, "thing")
    content = bytearray(path.read_bytes())
    offset = int(relative_offset * len(content))
    content[offset] ^= 0xFF
    path.write_bytes(content[:offset] if truncate else content)
    try:
        loaded = Archive.load(path, "thing")
    except FacelabError as error:
        assert "is corrupt" in str(error)
    else:
        expected = compute_fingerprint(SAMPLE_ARCHIVE.header, SAMPLE_ARCHIVE.arrays)
        assert compute_fingerprint(loaded.header, loaded.arrays) == expected


def test_archive_of_newer_format_is_rejected(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(archive.FORMAT_VERSIONS, "thing", 99)
        SAMPLE_ARCHIVE.save(tmp_path / "file", "thing")
    with pytest.raises(FacelabError, match="newer facelab"):
        Archive.load(tmp_path / "file", "thing")


def test_cache_entry_is_built_once_for_concurrent_requests_and_again_if_corrupt(empty_cache):
    build_archive = Mock(side_effect=lambda: time.sleep(0.1) or SAMPLE_ARCHIVE)
    entry = CacheEntry("thing", "key")
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(entry.get_or_build, [build_archive] * 4))
    assert [result.header for result in results] == [SAMPLE_ARCHIVE.header] * 4
    assert build_archive.call_count == 1
    entry.path.write_bytes(entry.path.read_bytes()[:-40])
    assert entry.get_or_build(build_archive).header == SAMPLE_ARCHIVE.header
    assert build_archive.call_count == 2


def test_fingerprint_depends_on_content_shape_and_dtype_but_not_key_order():
    zeros = np.zeros(4, np.uint8)
    arrays = (zeros, zeros + 1, zeros.reshape(2, 2), zeros.view(np.int8))
    assert len(set(map(compute_fingerprint, arrays))) == 4
    assert compute_fingerprint({"a": 1, "b": 2}) == compute_fingerprint({"b": 2, "a": 1})


@given(st.text("=+-@' \tab", max_size=5))
def test_escape_csv_formula_disables_formulas_reversibly(text):
    assert not escape_csv_formula(text).lstrip(" ").startswith(("=", "+", "-", "@", "\t"))
    assert unescape_csv_formula(escape_csv_formula(text)) == text


def test_cache_key_depends_on_inputs():
    first, second = (CacheEntry.from_inputs("thing", "facelab.errors", value) for value in (1, 2))
    assert first != second


def test_cache_key_depends_only_on_listed_and_imported_modules(tmp_path):
    shutil.copytree(ROOT / "src/facelab", tmp_path / "facelab", ignore=shutil.ignore_patterns("__pycache__"))
    script = (
        "from facelab.storage.cache import CacheEntry;"
        "print(CacheEntry.from_inputs('thing', 'facelab.data.ingest.face_loader', 1).key)"
    )

    def compute_key_after_edit(module_path):
        with (tmp_path / "facelab" / module_path).open("a") as source:
            source.write("CHANGED = True\n")
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)

    initial_key = compute_key_after_edit("cli.py")
    assert compute_key_after_edit("reporting/report.py") == initial_key
    listed_module_key = compute_key_after_edit("data/ingest/face_loader.py")
    imported_module_key = compute_key_after_edit("vision/geometry.py")
    assert len({initial_key, listed_module_key, imported_module_key}) == 3


def test_code_fingerprint_ignores_comments_and_docstrings(tmp_path, monkeypatch):
    sources = [
        "def f(x):\n    if x:\n        x = '#'\n    return x\n",
        '"""A."""\n# B\n\ndef f(x):\n    """C."""\n    if x:  # D\n        x = \'#\'\n\n    return x\n',
        "def f(x):\n    if x:\n        x = '#!'\n    return x\n",
        "def f(x):\n    if x:\n        x = '#'\n        return x\n",
    ]
    for index, source in enumerate(sources):
        (tmp_path / f"{index}.py").write_text(source)
    plain, documented, *changed = (_analyze_source(path)[0] for path in sorted(tmp_path.glob("*.py")))
    assert plain == documented and len({plain, *changed}) == 3


def test_code_fingerprint_rejects_missing_module():
    with pytest.raises(FacelabError, match=r"facelab\.data\.moved"):
        compute_code_fingerprint("facelab.errors", "facelab.data.moved")


def test_write_atomically_removes_only_orphaned_temporary_files(tmp_path):
    def run_writer(name, last_statement):
        script = (
            "import os, sys, pathlib; from facelab.storage.atomic_write import write_atomically\n"
            f"with write_atomically(pathlib.Path(sys.argv[1])): {last_statement}"
        )
        return subprocess.run([sys.executable, "-c", script, tmp_path / name], check=False).returncode

    with write_atomically(tmp_path / "active.txt"):
        (tmp_path / ".notes.draft").write_text("a user's file")
        assert run_writer("killed.txt", "os._exit(9)") == 9
        assert len(list(tmp_path.iterdir())) == 3
        assert run_writer("next.txt", "pass") == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == [".notes.draft", "active.txt", "next.txt"]

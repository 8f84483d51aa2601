"""Modes of files with biometric data, and read-only directories."""

import os
import stat
import struct
import tempfile
from pathlib import Path

import numba
import pytest
from helpers import TINY_OVERRIDES, get_data_overrides

from facelab import FacelabError
from facelab.jit import compile_kernel
from facelab.storage.archive import Archive
from facelab.storage.atomic_write import write_atomically
from facelab.storage.cache import CacheEntry
from facelab.storage.locations import get_cache_directory

FACE_SUFFIXES = {".facelab", ".ckpt", ".npz", ".png", ".jpg", ".pdf", ".html"}


@pytest.fixture(autouse=True)
def permissive_umask():
    previous_umask = os.umask(0o002)
    yield
    os.umask(previous_umask)


@pytest.fixture
def read_only_home(tmp_path, monkeypatch):
    """A home below a regular file, where not even root can create directories."""
    (tmp_path / "file").touch()
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "file/home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.delenv("FACELAB_CACHE")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))


def get_mode(path):
    return Path(path).stat().st_mode & 0o777


def set_default_acl(directory):
    """Do what `setfacl -d -m g:4242:rwx` does."""
    no_id = 0xFFFFFFFF
    entries = [(0x01, 7, no_id), (0x04, 5, no_id), (0x08, 7, 4242), (0x10, 7, no_id), (0x20, 5, no_id)]
    value = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    try:
        os.setxattr(directory, "system.posix_acl_default", value)
    except OSError, AttributeError:
        pytest.skip("the file system has no POSIX ACLs")


def assert_face_files_are_private(directory, expected_names):
    paths = [path for path in directory.rglob("*") if path.suffix in FACE_SUFFIXES]
    assert expected_names <= {path.name for path in paths}
    assert [path for path in paths if get_mode(path) != 0o600] == []


@pytest.mark.figures
def test_experiment_outputs_with_faces_are_private(facelab, image_directory, tmp_path):
    facelab("train", *get_data_overrides(image_directory), *TINY_OVERRIDES, "hydra.run.dir=out/train")
    facelab("sample", "out/train/generator.ckpt", "-o", "out/samples", "-n", 1)
    for name in ("first", "reused"):
        facelab(
            "evaluate",
            *get_data_overrides(image_directory),
            "tune=false",
            f"hydra.run.dir=out/{name}",
            f"export=out/{name}_faces",
        )
        assert get_mode(f"out/{name}/predictions.csv") == 0o664
    expected_names = {"generator.ckpt", "pictures.npz", "recognizer.facelab", "report.html", "000001.png"}
    assert_face_files_are_private(tmp_path / "out", expected_names)


def test_archive_outputs_with_faces_are_private(facelab, caltech_paths, tmp_path):
    images = caltech_paths["allen"][:3]
    facelab("embed", *images, "-o", "faces.npz")
    facelab("group", *images, "-o", "sorted")
    facelab("fit", "sorted", "-o", "team.facelab")
    facelab("predict", "team.facelab", images[0], "--draw", "marked")
    expected_names = {"faces.npz", "contact_sheet.jpg", "team.facelab", f"{images[0].stem}.named.jpg"}
    assert_face_files_are_private(tmp_path, expected_names)


def test_temporary_file_is_private_before_it_is_written(tmp_path):
    with write_atomically(tmp_path / "file") as temporary_path:
        assert get_mode(temporary_path) == 0o600


@pytest.mark.parametrize(
    "enable_sharing", [lambda directory: directory.chmod(stat.S_ISGID | 0o775), set_default_acl]
)
def test_group_directory_keeps_group_access(tmp_path, monkeypatch, enable_sharing):
    enable_sharing(tmp_path)
    monkeypatch.setenv("FACELAB_CACHE", str(tmp_path / "cache"))
    entry = CacheEntry("thing", "key")
    entry.get_or_build(Archive)
    assert (get_mode(tmp_path / "cache"), get_mode(entry.path)) == (0o770, 0o660)


@pytest.mark.parametrize(("old_mode", "expected_mode"), [(0o640, 0o640), (0o400, 0o400), (0o644, 0o600)])
def test_replaced_file_keeps_mode_unless_world_readable(tmp_path, old_mode, expected_mode):
    (tmp_path / "file").touch(old_mode)
    Archive().save(tmp_path / "file", "thing")
    assert get_mode(tmp_path / "file") == expected_mode


def test_read_only_home_moves_cache_to_private_temporary_directory(read_only_home, tmp_path):
    CacheEntry("thing", "key").get_or_build(Archive)
    assert (get_cache_directory().parent, get_mode(get_cache_directory())) == (tmp_path / "tmp", 0o700)
    assert CacheEntry("thing", "key").read()


def test_temporary_cache_rejects_symbolic_link(read_only_home, tmp_path):
    (tmp_path / f"tmp/facelab-{os.getuid()}").symlink_to(tmp_path)
    with pytest.raises(FacelabError, match="set FACELAB_CACHE"):
        get_cache_directory()


def test_compile_kernel_works_without_cache_directory(monkeypatch):
    def increment(value):
        return value + 1

    def reject_directory(_):
        raise PermissionError

    monkeypatch.setattr("numba.core.caching._CacheLocator.ensure_cache_path", reject_directory)
    with pytest.raises(RuntimeError, match="no locator"):
        numba.njit(increment, cache=True)
    assert compile_kernel()(increment)(1) == 2

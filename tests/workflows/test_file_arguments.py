"""How the commands treat the files and names that they are given."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from helpers import copy_identities, read_csv, write_identities
from hypothesis import given
from hypothesis import strategies as st
from image_encodings import IMAGE_WRITERS
from PIL import Image

from facelab import Recognizer, embed
from facelab.console import escape_control_characters
from facelab.data.ingest.discovery import iterate_files
from facelab.data.ingest.scanner import Scanner
from facelab.vision.alignment import Crop

ESCAPE_NAME, ESCAPED_NAME = "a\x1b]0;x\x07\x9b\u202e", r"a\x1b]0;x\x07\x9b\u202e"


@pytest.fixture(scope="module")
def identities(caltech_paths):
    return dict(list(caltech_paths.items())[:3])


@pytest.fixture(scope="module")
def recognizer_file(identities, tmp_path_factory):
    directory = tmp_path_factory.mktemp("recognizer")
    gallery = copy_identities(directory / "gallery", {name: paths[:1] for name, paths in identities.items()})
    Recognizer().fit(gallery).save(directory / "team.facelab")
    return directory / "team.facelab"


@pytest.fixture
def archive(identities, tmp_path):
    """One image of each identity, the first of them in `archive/inner`."""
    (tmp_path / "archive/inner").mkdir(parents=True)
    for name, paths in zip(("inner/0.jpg", "1.jpg", "2.jpg"), identities.values(), strict=True):
        shutil.copyfile(paths[1], tmp_path / "archive" / name)
    return tmp_path / "archive"


def parse_rows(outcome):
    return [json.loads(line) for line in outcome.out.splitlines()]


def test_commands_report_faces_on_later_pages(facelab, identities, recognizer_file, tmp_path):
    pages = [Image.open(paths[1]) for paths in identities.values()]
    Image.new("RGB", (300, 200)).save(tmp_path / "scan.tif", save_all=True, append_images=pages)
    expected_images = ["scan.tif[1]", "scan.tif[2]", "scan.tif[3]"]

    rows = parse_rows(facelab("predict", recognizer_file, "scan.tif", "--json", "--draw", "marked"))
    assert [(row["image"], row["name"]) for row in rows] == list(
        zip(expected_images, identities, strict=True)
    )
    assert [Image.open(path).size for path in (tmp_path / "marked").iterdir()] == [pages[0].size] * 3
    assert [str(path) for path in embed("scan.tif").images] == expected_images
    rows = parse_rows(facelab("find", "scan.tif[2]", "--in", "scan.tif", "--json"))
    assert [row["image"] for row in rows] == ["scan.tif[2]"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["archive", "archive/inner"],
        ["archive/inner", "archive", "archive"],
        ["archive/1.jpg", "archive", "archive/inner/../1.jpg"],
        ["archive", "directory_link", "file_link.jpg"],
    ],
)
def test_overlapping_arguments_count_each_face_once(facelab, archive, recognizer_file, arguments):
    Path("directory_link").symlink_to(archive / "inner")
    Path("file_link.jpg").symlink_to(archive / "2.jpg")
    assert [row["group"] for row in parse_rows(facelab("group", *arguments, "--json"))] == [None] * 3
    assert len(parse_rows(facelab("predict", recognizer_file, *arguments, "--json"))) == 3
    directories = [f"--in={argument}" for argument in arguments]
    assert len(parse_rows(facelab("find", "archive/inner/0.jpg", *directories, "--json"))) == 1


def test_stream_answers_each_listed_file(archive, recognizer_file):
    assert len(list(Recognizer.load(recognizer_file).stream([archive / "1.jpg"] * 2))) == 2


def test_file_system_without_inodes_loses_and_confuses_no_file(tmp_path, monkeypatch):
    root = write_identities(tmp_path / "people", image_count=1)
    (root / "Ada/loop").symlink_to(root)
    original_stat = Path.stat

    def stat_without_inode(path, **options):
        fields = (original_stat(path, **options).st_mode, 0, 0, 1, 0, 0, 1, 0, 0, 0)
        return os.stat_result(fields, {"st_mtime_ns": 0, "st_ctime_ns": 0})

    monkeypatch.setattr(Path, "stat", stat_without_inode)
    files = list(iterate_files(root))
    assert files == [root / name / "0.png" for name in ("Ada", "Ben", "Cyd", "Dee")]
    assert len(set(Scanner(Crop("none")).scan(files)["hashes"])) == 4


@pytest.mark.parametrize("command", ["predict", "group"])
def test_sidecars_videos_and_heic_files_are_counted(facelab, archive, recognizer_file, monkeypatch, command):
    for name in ("1.jpg.xmp", "2.XMP", "inner/0.xmp", "broken.jpg"):
        (archive / name).write_text("<x:xmpmeta/>")
    (archive / "clip.mov").write_bytes(b"\0\0\0\x14ftypqt  \0\0\0\0qt  ")
    for name in ("a.heic", "b.heic"):
        IMAGE_WRITERS["phone.HEIC"](Image.new("RGB", (64, 64)), archive / name)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)

    messages = facelab(command, *[recognizer_file] * (command == "predict"), "archive").err
    assert "Skipped 4 files, sidecar or video: 3 .xmp, 1 .mov\n" in messages
    assert messages.count("pip install pillow-heif") == 1 and ": 2 .heic\n" in messages
    assert messages.count("Skipped") == 3 and "broken.jpg" in messages


def test_control_characters_in_names_are_printed_escaped(facelab, archive, recognizer_file):
    shutil.copyfile(recognizer_file, "team.facelab")
    facelab("remove", "team.facelab", Recognizer.load("team.facelab").people[1])
    facelab("add", "team.facelab", ESCAPE_NAME, "archive/1.jpg")
    image = (archive / "1.jpg").rename(archive / f"{ESCAPE_NAME}\t\n.jpg")
    (archive / f"{ESCAPE_NAME}.txt").write_text("not an image")
    outcomes = [
        facelab("predict", "team.facelab", "archive"),
        facelab("group", "archive"),
        facelab("find", image, "--in", "archive"),
        facelab("info", "team.facelab"),
        facelab("remove", "team.facelab", "nobody", succeeds=False),
        facelab("info", ESCAPE_NAME, succeeds=False),
        facelab("cache", ESCAPE_NAME, succeeds=False),
    ]
    for outcome in outcomes:
        text = outcome.out + outcome.err
        assert ESCAPED_NAME in text
        assert all(character.isprintable() or character in "\t\n" for character in text)
    assert [line.count("\t") for line in outcomes[0].out.splitlines()] == [2] * 3

    facelab("predict", "team.facelab", image, "--csv", "faces.csv")
    assert [(row["image"], row["name"]) for row in read_csv("faces.csv")] == [(str(image), ESCAPE_NAME)]


@given(st.text(st.characters(categories=["L", "M", "N", "P", "S", "Zs"])))
def test_escape_control_characters_keeps_visible_text(text):
    assert escape_control_characters(text) == text

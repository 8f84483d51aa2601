"""The fit and predict commands."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import IDENTITIES, ROOT, copy_identities, read_csv, write_identities
from PIL import Image

from facelab import Recognizer
from facelab.data.ingest.identity_names import get_directory_names
from facelab.features import Eigenfaces

RECOGNIZER_PATH = ROOT / "tests/fixtures/version_1.facelab"


def test_predict_writes_rows_and_annotated_images(facelab, image_directory):
    assert (
        "Enrolled 4 identities from 32 images"
        in facelab("fit", image_directory, "-o", "my team, 2.facelab", "--extractor", "fusion").out
    )
    (image_directory / "notes.txt").write_text("not an image")
    Path("more/Ada").mkdir(parents=True)
    shutil.copy(image_directory / "Ada/0.png", "more/Ada")
    stderr = facelab(
        "predict", "my team, 2.facelab", image_directory, "more", "--csv", "faces.csv", "--draw", "out"
    ).err
    rows = read_csv("faces.csv")
    assert list(rows[0]) == ["image", "name", "score", "x", "y", "width", "height", "quality"]
    assert [row["name"] for row in rows] == [identity for identity in IDENTITIES for _ in range(8)] + ["Ada"]
    assert "notes.txt: not an image" in stderr and len(list(Path("out").rglob("*.jpg"))) == 33


def test_image_without_face_gets_one_empty_row(facelab, caltech, tmp_path):
    for identity in ("allen", "carmen"):
        copy_identities(tmp_path / "photos", {identity: sorted((caltech / identity).iterdir())[:2]})
    Image.new("RGB", (300, 200), "gray").save("photos/allen/wall.png")
    assert "no face found: allen/wall.png" in facelab("fit", "photos", "-o", "team").err
    facelab("predict", "team", "photos/allen/wall.png", "--csv", "faces.csv")
    assert [(row["name"], row["score"]) for row in read_csv("faces.csv")] == [("", "")]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["fit", "nowhere", "-o", "x"], "no directory"),
        (["fit", "photos", "-o", "photos/Ada/0.png"], "not a recognizer"),
        (["fit", "photos", "-o", "photos/Ada/album.zip"], "not a recognizer"),
        (
            ["predict", RECOGNIZER_PATH, "photos/Ben", "--csv", "photos/Ada/split.csv"],
            "not a CSV of predictions",
        ),
        (["fit", "photos"], "-o"),
        (["predict", "photos/Ada/0.png", "photos"], "not a facelab recognizer"),
        (["predict", RECOGNIZER_PATH, "nowhere.jpg"], "no image"),
        (["predict", RECOGNIZER_PATH, "photos/Ben", "--csv", "photos/Ada/0.png"], "not a CSV"),
        (["predict", RECOGNIZER_PATH, "photos", "--draw", "photos"], "outside"),
        (["sample", RECOGNIZER_PATH, "-o", "out"], "not a generator"),
        (["report", "photos"], "not a sweep"),
    ],
)
def test_invalid_input_prints_single_line_and_changes_no_file(facelab, image_directory, arguments, cause):
    shutil.make_archive(image_directory / "Ada/album", "zip", image_directory / "Ben")
    (image_directory / "Ada/split.csv").write_text("image,split")
    before = {path: path.read_bytes() for path in image_directory.glob("*/*")}
    assert cause in facelab(*arguments, succeeds=False).error_line
    assert {path: path.read_bytes() for path in image_directory.glob("*/*")} == before


def test_rerun_replaces_outputs_and_keeps_their_mode(facelab, image_directory):
    for _ in range(2):
        facelab("fit", image_directory, "-o", "team", "--crop", "none")
        facelab("predict", "team", image_directory / "Ada", "--csv", "faces.tsv")
        modes = [Path(name).stat().st_mode & 0o777 for name in ("team", "faces.tsv")]
        for name in ("team", "faces.tsv"):
            Path(name).chmod(0o600)
    assert modes == [0o600, 0o600]


@pytest.mark.processes
def test_predict_prints_every_line_to_non_utf_8_console(tmp_path):
    Recognizer(Eigenfaces()).fit(write_identities(tmp_path / "photos", ["Zoë", "李"])).save(tmp_path / "team")
    command = [
        sys.executable,
        "-c",
        "from facelab.cli import main; main()",
        "predict",
        "team",
        "photos",
        "--threshold=-9",
    ]
    process = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True
    )
    assert (
        process.returncode,
        process.stdout.count(b"\tZo\xeb\t"),
        process.stdout.count(b"\t\\u674e\t"),
    ) == (0, 8, 8)


def test_directory_names_are_valid_on_every_system():
    identities = ["a/b", "a:b", "CON", "Ada.", "..", "Ben", "ben"]
    expected_names = ["a_b", "a_b (1)", "_CON", "Ada_", "__", "Ben", "ben (6)"]
    assert list(get_directory_names(identities).values()) == expected_names


def test_predict_replaces_csv_without_quality_column(facelab, image_directory):
    Path("faces.csv").write_text("image,name,score,x,y,width,height\n")
    facelab("predict", RECOGNIZER_PATH, image_directory / "Ada", "--csv", "faces.csv")
    assert all(0.5 < float(row["quality"]) <= 1 for row in read_csv("faces.csv"))

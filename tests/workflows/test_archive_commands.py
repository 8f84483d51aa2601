"""The commands that update a recognizer, and those that need none."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, copy_identities, predict_names, read_csv
from PIL import Image

import facelab as api
from facelab import Recognizer
from facelab.data.ingest import scanner

IDENTITIES = ("allen", "carmen", "judy")


def parse_json_lines(outcome):
    return [json.loads(line) for line in outcome.out.splitlines()]


@pytest.fixture
def archive(caltech_paths, tmp_path):
    images = {
        "2019": [path for name in IDENTITIES for path in caltech_paths[name][:4]],
        "2020": caltech_paths["mae"][:1],
    }
    return copy_identities(tmp_path / "archive", images)


def test_add_equals_fit_without_earlier_images(facelab, caltech_paths, tmp_path):
    fitted = Recognizer().fit(
        copy_identities(tmp_path / "all", {name: caltech_paths[name][:4] for name in IDENTITIES})
    )
    facelab("fit", copy_identities(tmp_path / "first", {"allen": caltech_paths["allen"][:2]}), "-o", "team")
    (tmp_path / "first").rename(tmp_path / "moved")
    facelab("add", "team", "ALLEN ", *caltech_paths["allen"][1:4])
    facelab("add", "team", "judy", tmp_path / "all/judy")
    (summary,) = parse_json_lines(facelab("add", "team", "carmen", tmp_path / "all/carmen", "--json"))
    updated = Recognizer.load("team")
    assert updated.image_hashes_ == fitted.image_hashes_ and (
        summary["people"],
        summary["photos"],
        summary["named"],
    ) == (
        3,
        12,
        None,
    )
    assert updated.threshold == pytest.approx(fitted.threshold, abs=1e-5)
    np.testing.assert_allclose(updated.model.matcher.sums_, fitted.model.matcher.sums_, atol=1e-5)


def test_remove_leaves_no_trace_in_file(facelab, caltech_paths, tmp_path):
    facelab(
        "fit",
        copy_identities(tmp_path / "all", {name: caltech_paths[name][:3] for name in IDENTITIES}),
        "-o",
        "team",
    )
    before = Recognizer.load("team")
    traces = [
        b"judy",
        "judy".encode("utf-32-le"),
        before.image_hashes_["judy"][0].encode(),
        before.enrolled_.embeddings.vectors[-1].tobytes(),
    ]
    assert all(trace in Path("team").read_bytes() for trace in traces)
    facelab("remove", "team", "Judy")
    assert not any(trace in Path("team").read_bytes() for trace in traces)
    assert predict_names(Recognizer.load("team"), [caltech_paths["judy"][0], caltech_paths["allen"][7]]) == [
        "unknown",
        "allen",
    ]
    (info,) = parse_json_lines(facelab("info", "team", "--json"))
    assert info["photos"] == {"allen": 3, "carmen": 3} and info["updatable"]


def test_rejected_update_leaves_file_unchanged(facelab, caltech_paths, tmp_path):
    facelab("fit", copy_identities(tmp_path / "all", {"allen": caltech_paths["allen"][:2]}), "-o", "team")
    before = Path("team").read_bytes()
    for arguments, cause in (
        (["remove", "team", "nobody"], "choose from allen"),
        (["remove", "team", "allen"], "only enrolled identity"),
        (["add", "team", "unknown", caltech_paths["judy"][0]], "reserved for impostors"),
        (["add", "team", "judy", caltech_paths["allen"][0]], "enrolled as allen"),
        (["add", "team", "allen", *caltech_paths["judy"][:5]], "nothing was added"),
        (["add", "team", "allen", caltech_paths["judy"][0]], "nothing was added"),
        (["add", "team", "judy", "nowhere"], "no image"),
    ):
        assert cause in facelab(*arguments, succeeds=False).err.splitlines()[-1]
    assert Path("team").read_bytes() == before


@pytest.mark.parametrize(("options", "min_threshold"), [([], 0.4), (["--extractor", "dlib"], 0.9)])
def test_verify_separates_identities(facelab, caltech_paths, options, min_threshold):
    genuine, impostor = (
        parse_json_lines(
            facelab("verify", caltech_paths["allen"][0], caltech_paths[name][9], "--json", *options)
        )[0]
        for name in IDENTITIES[:2]
    )
    assert (genuine["same"], impostor["same"]) == (True, False)
    assert genuine["score"] > genuine["threshold"] > impostor["score"]
    assert min_threshold < genuine["threshold"] < min_threshold + 0.03
    Image.new("RGB", (200, 200)).save("wall.png")
    assert (
        "wall.png: no face"
        in facelab("verify", "wall.png", caltech_paths["allen"][0], succeeds=False).error_line
    )


def test_find_sorts_by_score_and_reads_only_changed_files(facelab, caltech_paths, archive, monkeypatch):
    facelab("find", caltech_paths["judy"][2], "--in", archive, "--csv", "matches.csv")
    image_names = [Path(row["image"]).name for row in read_csv("matches.csv")]
    assert image_names[0] == caltech_paths["judy"][2].name and sorted(image_names) == [
        path.name for path in caltech_paths["judy"][:4]
    ]
    copy_identities(archive, {"2021": caltech_paths["judy"][4:5]})
    read_names = []
    monkeypatch.setattr(
        scanner,
        "map_frames",
        lambda function, path, original=scanner.map_frames: (
            read_names.append(path.name) or original(function, path)
        ),
    )
    assert len(parse_json_lines(facelab("find", caltech_paths["judy"][9], "--in", archive, "--json"))) == 5
    assert read_names == [caltech_paths["judy"][4].name]


def test_group_writes_traceable_crops_that_fit_accepts(facelab, caltech_paths, archive):
    originals = {path: path.read_bytes() for path in archive.glob("*/*")}
    facelab("group", archive, "--csv", "groups.csv", "-o", "sorted")
    rows = read_csv("groups.csv")
    groups = {Path(row["image"]).name: row["group"] for row in reversed(rows)}
    group_sets = ["".join({groups[path.name] for path in caltech_paths[name][:4]}) for name in IDENTITIES]
    assert sorted(group_sets) == ["1", "2", "3"] and list(rows[0])[-1] == "quality"
    assert groups[caltech_paths["mae"][0].name] == "" and Path("sorted/contact_sheet.jpg").exists()
    assert {path: path.read_bytes() for path in archive.glob("*/*")} == originals

    sources = {Path("sorted", row["crop"]): Path(row["image"]) for row in read_csv("sorted/originals.csv")}
    assert sources.keys() == set(Path("sorted").glob("*/*")) and len(sources) == len(rows)
    assert [sources[crop].name for crop in Path("sorted/ungrouped").iterdir()] == [
        caltech_paths["mae"][0].name
    ]
    assert all(api.verify(crop, source).score > 0.9 for crop, source in list(sources.items())[::4])

    outcome = facelab("fit", "sorted", "-o", "team")
    assert "3 identities from 12 images" in outcome.out and not outcome.err
    assert predict_names(Recognizer.load("team"), caltech_paths["judy"][9]) == [
        f"person {groups[caltech_paths['judy'][0].name]}"
    ]
    for output, cause in (("sorted", "not empty"), (archive / "new", "outside")):
        assert cause in facelab("group", archive, "-o", output, succeeds=False).error_line


@pytest.mark.parametrize("extractor", ["sface", "dlib"])
def test_group_with_recognizer_names_enrolled_and_clusters_rest(
    facelab, caltech_paths, archive, tmp_path, extractor
):
    enrolled = {
        "allen": caltech_paths["allen"][8:10],
        "person 1": caltech_paths["mae"][8:10],
        "willie": caltech_paths["willie"][:2],
    }
    facelab("fit", copy_identities(tmp_path / "enrolled", enrolled), "-o", "team", "--extractor", extractor)
    rows = parse_json_lines(facelab("group", archive, "--recognizer", "team", "-o", "sorted", "--json"))
    assert Counter(row["group"] for row in rows) == {"allen": 4, "person 1": 1, 2: 4, 3: 4}
    assert {Path(row["image"]).name for row in rows if row["group"] == "allen"} == {
        path.name for path in caltech_paths["allen"][:4]
    }
    directory_names = sorted(path.name for path in Path("sorted").glob("*/"))
    assert directory_names == ["allen", "person 1", "person 2", "person 3"]


def test_embed_writes_arrays_and_cache_can_be_cleared(facelab, caltech_paths, archive, empty_cache):
    facelab("embed", archive, caltech_paths["allen"][9], "-o", "faces.npz")
    arrays = np.load("faces.npz")
    assert arrays["embedding"].shape == (len(arrays["box"]), 128) and arrays["image"][-1] == str(
        caltech_paths["allen"][9]
    )
    assert (
        "not a file of embeddings"
        in facelab("embed", archive, "-o", min(archive.glob("*/*")), succeeds=False).error_line
    )
    (empty_cache / "faces" / "user.txt").write_text("not facelab's")
    assert parse_json_lines(facelab("cache", "--json"))[0]["kinds"]["faces"]["bytes"] > 13 * 128 * 4
    facelab("cache", "--clear")
    assert [path.name for path in empty_cache.rglob("*") if path.is_file() and path.stat().st_size] == [
        "user.txt"
    ]


@pytest.mark.parametrize(
    ("file", "kind"), [("version_1.facelab", "recognizer"), ("version_1.ckpt", "generator")]
)
def test_info_prints_kind(facelab, file, kind):
    assert f"kind: {kind}" in facelab("info", ROOT / "tests/fixtures" / file).out

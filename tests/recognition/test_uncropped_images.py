"""The default recognizer, on uncropped images as users store them."""

import json
import shutil
from itertools import cycle

import numpy as np
import pytest
from helpers import ROOT, copy_identities, load_orl_images, predict_names
from image_encodings import IMAGE_WRITERS
from PIL import Image

from facelab import FacelabError, Recognizer
from facelab.data.dataset import Dataset
from facelab.data.sources.directory import DirectorySource
from facelab.experiments.preparation import ExperimentData
from facelab.features import HOG
from facelab.recognition.networks import get_face_network


@pytest.fixture(scope="module")
def team_directory(caltech_paths, tmp_path_factory):
    """Five images each of ten identities. Tests must not change it."""
    return copy_identities(
        tmp_path_factory.mktemp("team"), {name: caltech_paths[name][:5] for name in list(caltech_paths)[:10]}
    )


@pytest.fixture(scope="module")
def recognizer(team_directory):
    return Recognizer().fit(team_directory)


@pytest.fixture
def directory(team_directory, tmp_path):
    """A copy of the first four identities' images."""
    return copy_identities(
        tmp_path / "photos", {path.name: path.iterdir() for path in sorted(team_directory.iterdir())[:4]}
    )


def test_recognizer_identifies_uncropped_images(caltech, team_directory, recognizer):
    paths = [path for path in sorted(caltech.glob("*/*"))[::3] if path.parent.name != "julie"]  # a relative
    probes = [path for path in paths if not (team_directory / path.parent.name / path.name).exists()]
    labels, predicted = (
        np.array([path.parent.name for path in probes]),
        np.array(predict_names(recognizer, probes)),
    )
    enrolled_mask = np.isin(labels, recognizer.people)
    assert np.mean((predicted == labels)[enrolled_mask]) >= 0.98
    assert np.mean(predicted[~enrolled_mask] == "unknown") >= 0.98


def test_unusual_encodings_give_same_names(caltech, team_directory, recognizer, tmp_path):
    paths = sorted(team_directory.glob("*/*"))
    encodings = dict(zip(paths[::2], cycle(IMAGE_WRITERS)))  # the other images stay JPEGs
    assert set(encodings.values()) == set(IMAGE_WRITERS)
    for index, path in enumerate(paths):
        subdirectory = tmp_path / path.parent.name / f"trip, {index}"
        subdirectory.mkdir(parents=True)
        if name := encodings.get(path):
            IMAGE_WRITERS[name](Image.open(path), subdirectory / name)
        else:
            shutil.copy(path, subdirectory)
    probes = [max(identity.iterdir()) for identity in sorted(caltech.iterdir())]
    assert predict_names(Recognizer().fit(tmp_path), probes) == predict_names(recognizer, probes)
    assert sorted(predict_names(recognizer, tmp_path)) == predict_names(recognizer, team_directory)


def test_boxes_are_in_file_pixels(team_directory, recognizer, tmp_path):
    path = min(team_directory.glob("*/*"))
    Image.open(path).resize((4480, 2960)).save(tmp_path / "large.jpg")
    small, large = (recognizer.predict(path)[0] for path in (path, tmp_path / "large.jpg"))
    assert large.name == small.name
    np.testing.assert_allclose(np.divide(large.box, 10), small.box, atol=6)


def test_small_training_images_are_aligned(team_directory, tmp_path):
    for path in team_directory.glob("[a-c]*/*"):
        (tmp_path / path.parent.name).mkdir(exist_ok=True)
        Image.open(path).resize((128, 85)).save(tmp_path / path.parent.name / path.name)
    path = min(team_directory.glob("*/*"))
    assert predict_names(Recognizer().fit(tmp_path), path) == [path.parent.name]
    assert "not a cropped face" in Recognizer(crop="none").fit(tmp_path).predict(path)[0].problem


def test_fit_accepts_one_image_of_one_identity(caltech_paths, tmp_path):
    recognizer = Recognizer().fit(copy_identities(tmp_path, {"allen": caltech_paths["allen"][:1]}))
    assert (
        predict_names(recognizer, caltech_paths["allen"][1:6] + caltech_paths["carmen"][:5])
        == ["allen"] * 5 + ["unknown"] * 5
    )


@pytest.mark.parametrize("extractor", ["sface", "dlib"])
def test_threshold_rises_with_identities_and_strictness(caltech_paths, tmp_path, extractor):
    def fit_threshold(identity_count, rate=0.01):
        images = {name: caltech_paths[name][:1] for name in list(caltech_paths)[:identity_count]}
        recognizer = Recognizer(get_face_network(extractor), false_accept_rate=rate)
        return recognizer.fit(copy_identities(tmp_path / str(identity_count), images)).threshold

    assert fit_threshold(1) < fit_threshold(12) < fit_threshold(12, rate=0.001)


def test_format_2_dlib_file_accepts_new_identity(caltech_paths, tmp_path):
    recognizer = Recognizer.load(ROOT / "tests/fixtures/version_2_dlib.facelab")
    expected_scores = [match.score for match in recognizer.predict(load_orl_images()[:3, 6])]
    recognizer.add("judy", caltech_paths["judy"][:2]).save(tmp_path / "saved")
    matches = Recognizer.load(tmp_path / "saved").predict(
        [*load_orl_images()[:3, 6], caltech_paths["judy"][9]]
    )
    assert [match.name for match in matches] == ["Ada", "Ben", "Cyd", "judy"]
    assert [match.score for match in matches[:3]] == pytest.approx(expected_scores, abs=1e-5)


def test_format_1_dlib_file_keeps_scores_and_rejects_updates(caltech_paths):
    expected = json.loads((ROOT / "tests/fixtures/version_1_matches.json").read_bytes())["dlib"]
    recognizer = Recognizer.load(ROOT / "tests/fixtures/version_1_dlib.facelab")
    matches = recognizer.predict(load_orl_images()[:8, 6])
    assert [match.name for match in matches] == expected["names"]
    assert [match.score for match in matches] == pytest.approx(expected["scores"], abs=5e-3)
    with pytest.raises(FacelabError, match="fit it again"):
        recognizer.add("allen", caltech_paths["allen"][:1])


def test_predict_accepts_bgr_arrays(recognizer, caltech_paths):
    pixels = np.asarray(Image.open(caltech_paths["allen"][9]))
    assert (
        recognizer.predict(pixels[..., ::-1], channels="bgr")
        == recognizer.predict(pixels)
        != recognizer.predict(pixels[..., ::-1])
    )


@pytest.mark.parametrize(
    "change",
    [
        *(lambda image, angle=angle: image.rotate(angle, expand=True) for angle in (30, 90, 180, 270)),
        lambda image: image.point(lambda value: value // 10),
    ],
    ids=["30", "90", "180", "270", "dark"],
)
def test_rotated_and_dark_images_are_identified(recognizer, caltech_paths, change):
    identities = recognizer.people
    assert (
        predict_names(
            recognizer, [change(Image.open(caltech_paths[identity][11])) for identity in identities]
        )
        == identities
    )


def test_small_faces_are_cropped_at_full_resolution(recognizer, caltech_paths, tmp_path):
    crowd = Image.new("RGB", (7000, 3000), "gray")
    for index, identity in enumerate(recognizer.people):
        crowd.paste(
            Image.open(caltech_paths[identity][10]).resize((150, 99), Image.LANCZOS),
            (650 * index, 290 * index),
        )
    crowd.save(tmp_path / "crowd.jpg", quality=95)
    matches = sorted(recognizer.predict(tmp_path / "crowd.jpg"), key=lambda match: match.box.x)
    assert [match.name for match in matches] == recognizer.people and max(
        match.box.width for match in matches
    ) < 60


def paste_larger_face(path, other_path):
    canvas = Image.new("RGB", (900, 360))
    canvas.paste(Image.open(path), (0, 30))
    canvas.paste(Image.open(other_path).resize((545, 360)), (400, 0))
    canvas.save(path)


def test_larger_secondary_face_is_not_enrolled(directory, caltech_paths):
    for path, other_path in zip(
        sorted((directory / "allen").iterdir())[:3], caltech_paths["judy"], strict=False
    ):
        paste_larger_face(path, other_path)
    recognizer = Recognizer().fit(directory)
    assert (
        predict_names(recognizer, caltech_paths["judy"][5:9] + caltech_paths["allen"][5:9])
        == ["unknown"] * 4 + ["allen"] * 4
    )
    assert len(recognizer.image_hashes_["allen"]) == 5


def test_mislabeled_image_is_reported_and_excluded(recognizer, directory, caltech_paths, capsys):
    shutil.copy(caltech_paths["judy"][0], directory / "allen" / "oops.jpg")
    assert Recognizer().fit(directory).image_hashes_["allen"] == recognizer.image_hashes_["allen"]
    assert "other than allen: allen/oops.jpg" in capsys.readouterr().err


@pytest.mark.parametrize("embedder", [get_face_network("sface"), HOG()], ids=["sface", "hog"])
def test_experiment_excludes_only_mislabeled_training_images(caltech_paths, tmp_path, embedder):
    copy_identities(
        tmp_path / "train", {identity: caltech_paths[identity][:10] for identity in list(caltech_paths)[:6]}
    )
    copy_identities(tmp_path / "test", {"allen": caltech_paths["allen"][10:13]})
    for split, path in zip(("train", "test"), caltech_paths["judy"], strict=False):
        shutil.copy(path, tmp_path / split / "allen" / "oops.jpg")
    train, test = ExperimentData(Dataset(DirectorySource(tmp_path)), embedder).split
    assert (
        len(train) == 60 and "train/allen/oops.jpg" not in train.names and "test/allen/oops.jpg" in test.names
    )


def test_directory_of_two_identities_is_excluded(directory, caltech_paths, capsys):
    copy_identities(directory, {"allen": caltech_paths["judy"][:4]})
    assert "allen" not in Recognizer().fit(directory).people
    assert "allen, whose directory seems to hold two identities. Split it" in capsys.readouterr().err


def test_look_alikes_are_reported(recognizer, directory, caltech_paths):
    copy_identities(directory, {"twin": caltech_paths["allen"][5:10]})
    assert (recognizer.look_alikes_, Recognizer().fit(directory).look_alikes_) == ([], [("allen", "twin")])


def test_add_skips_resaved_copies(caltech_paths, tmp_path):
    directory = copy_identities(tmp_path / "photos", {"Judy": caltech_paths["judy"][:1]})
    recognizer = Recognizer().fit(directory)
    with Image.open(caltech_paths["judy"][0]) as image:
        image.save(tmp_path / "resaved.jpg", quality=75)
        image.resize((image.width // 3, image.height // 3)).save(directory / "Judy/small.jpg")
    for source, image_count in ((tmp_path / "resaved.jpg", 1), (directory, 1), (caltech_paths["judy"][9], 2)):
        assert len(recognizer.add("Judy", source).image_hashes_["Judy"]) == image_count

"""Blurred faces, and `--trust-labels`."""

import pickle

import numpy as np
import pytest
from helpers import copy_identities, predict_names
from PIL import Image, ImageFilter

import facelab as api
from facelab import Recognizer
from facelab.features import HOG

BLUR_SIGMA = 9  # the faces are about 150 pixels wide


def blur_image(path, sigma=BLUR_SIGMA):
    return Image.open(path).filter(ImageFilter.GaussianBlur(sigma))


@pytest.fixture(scope="module")
def blurred_directory(caltech_paths, tmp_path_factory):
    """One blurred image of each identity."""
    directory = tmp_path_factory.mktemp("blurred")
    for identity, paths in caltech_paths.items():
        blur_image(paths[0]).save(directory / f"{identity}.jpg")
    return directory


@pytest.mark.parametrize("extractor", [None, HOG()], ids=["sface", "hog"])
def test_quality_falls_with_blur(caltech_paths, tmp_path, extractor):
    recognizer = Recognizer(extractor).fit(
        copy_identities(tmp_path, {name: caltech_paths[name][:2] for name in ("allen", "judy")})
    )
    qualities = [
        recognizer.predict(blur_image(caltech_paths["carmen"][0], sigma))[0].quality for sigma in (0, 4, 8)
    ]
    assert 1 >= qualities[0] > qualities[1] > qualities[2] >= 0


def test_results_unpack_without_quality(caltech_paths, tmp_path):
    recognizer = Recognizer().fit(copy_identities(tmp_path, {"allen": caltech_paths["allen"][:1]}))
    (match,), (search_match,), (grouped,) = (
        recognizer.predict(tmp_path),
        api.find(caltech_paths["allen"][1], tmp_path),
        api.group(tmp_path),
    )
    assert [len(match), len(search_match), len(grouped)] == [5, 3, 4]
    assert pickle.loads(pickle.dumps(match)).quality == pytest.approx(search_match.quality) == grouped.quality


def test_blurred_impostors_do_not_match_each_other(blurred_directory):
    faces = api.embed(blurred_directory)
    cosines = np.triu(faces.embeddings @ faces.embeddings.T, 1)
    first, second = (faces.images[index] for index in np.unravel_index(cosines.argmax(), cosines.shape))
    verdict = api.verify(first, second)
    assert cosines.max() > verdict.threshold > verdict.score
    assert {face.group for face in api.group(blurred_directory)} == {None}
    assert [match.image for match in api.find(first, blurred_directory)] == [first]


def test_blurred_enrollment_attracts_no_blurred_impostor(caltech_paths, blurred_directory, tmp_path, capsys):
    recognizer = Recognizer().fit(copy_identities(tmp_path / "team", {"allen": caltech_paths["allen"][:1]}))
    recognizer.add("carmen", blurred_directory / "carmen.jpg").save(tmp_path / "saved")
    assert "Only poor faces were given of carmen" in capsys.readouterr().err
    impostors = [blurred_directory / f"{name}.jpg" for name in caltech_paths if name not in recognizer.people]
    assert Recognizer.load(tmp_path / "saved").predict(impostors) == recognizer.predict(impostors)
    assert set(predict_names(recognizer, impostors)) <= {"unknown", ""}


def test_blurred_images_neither_outvote_nor_dilute_sharp_ones(caltech_paths, tmp_path):
    copy_identities(tmp_path, {"allen": caltech_paths["allen"][:3]})
    sharp_score = Recognizer().fit(tmp_path).predict(caltech_paths["allen"][10])[0].score
    for index in range(3, 7):
        blur_image(caltech_paths["allen"][index]).save(tmp_path / f"allen/blurred{index}.jpg")
    assert Recognizer().fit(tmp_path).predict(caltech_paths["allen"][10])[0].score == pytest.approx(
        sharp_score, abs=0.01
    )


def test_trusted_images_are_enrolled_and_identified(facelab, caltech_paths, tmp_path):
    """Other identities' images simulate images of one identity at a very different age."""
    copy_identities(tmp_path / "team", {"Ada": caltech_paths["allen"][:5] + caltech_paths["judy"][:1]})
    assert "--trust-labels" in facelab("fit", "team", "-o", "saved").err
    assert "from 6 images" in facelab("fit", "team", "-o", "saved", "--trust-labels").out
    assert "--trust-labels" in facelab("add", "saved", "Ada", caltech_paths["mae"][0], succeeds=False).err
    facelab("add", "saved", "Ada", caltech_paths["mae"][0], "--trust-labels")
    assert "from 8 images" in facelab("add", "saved", "Ada", caltech_paths["judy"][1]).out
    facelab("add", "saved", "Ben", caltech_paths["carmen"][0])
    probes = [caltech_paths[name][9] for name in ("allen", "judy", "mae", "carmen", "willie")]
    assert predict_names(Recognizer.load("saved"), probes) == ["Ada", "Ada", "Ada", "Ben", "unknown"]

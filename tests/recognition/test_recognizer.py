"""Recognizers with classical features, on cropped faces."""

import json

import numpy as np
import pytest
from helpers import IDENTITIES, ROOT, load_orl_images, predict_names, write_identities
from PIL import Image

from facelab import FacelabError, Recognizer
from facelab.features import HOG, LBP, Eigenfaces, Fusion


def test_recognizer_identifies_enrolled_and_rejects_impostors(tmp_path):
    identities = [f"person {index:02}" for index in range(12)]
    recognizer = Recognizer(Fusion()).fit(write_identities(tmp_path, identities, image_count=5))
    assert np.mean(predict_names(recognizer, load_orl_images()[:12, 5:]) == np.repeat(identities, 5)) >= 0.85
    assert predict_names(recognizer, load_orl_images()[12:, :3]).count("unknown") >= 0.95 * 84


def test_fit_accepts_two_images_of_two_identities(tmp_path):
    recognizer = Recognizer(Fusion()).fit(write_identities(tmp_path, IDENTITIES[:2], image_count=2))
    assert predict_names(recognizer, tmp_path) == ["Ada", "Ada", "Ben", "Ben"]
    assert Recognizer(Eigenfaces()).fit(tmp_path).people == ["Ada", "Ben"]


def test_reported_identification_rate_uses_held_out_images(tmp_path):
    for index, image in enumerate(load_orl_images()[:, 0]):  # forty identities under four names
        (tmp_path / IDENTITIES[index % 4]).mkdir(exist_ok=True)
        Image.fromarray(image).save(tmp_path / IDENTITIES[index % 4] / f"{index}.png")
    assert Recognizer(Fusion()).fit(tmp_path).identified_mask_.mean() < 0.2
    assert Recognizer(Eigenfaces()).fit(tmp_path).identified_mask_.mean() < 0.2


def test_format_1_fusion_file_keeps_names_and_scores():
    recognizer = Recognizer.load(ROOT / "tests/fixtures/version_1.facelab")
    matches = recognizer.predict(load_orl_images()[[0, 1, 2, 30], 6])
    assert [match.name for match in matches] == ["Ada", "Ben", "Cyd", "unknown"]
    assert [match.score for match in matches] == pytest.approx([0.992, 0.991, 0.998, 0.604], abs=2e-3)


@pytest.mark.parametrize("extractor", ["pca", "hog"])
def test_format_1_file_keeps_names_and_scores(extractor):
    expected = json.loads((ROOT / "tests/fixtures/version_1_matches.json").read_bytes())[extractor]
    recognizer = Recognizer.load(ROOT / f"tests/fixtures/version_1_{extractor}.facelab")
    matches = recognizer.predict(load_orl_images()[:8, 6])
    assert [match.name for match in matches] == expected["names"]
    assert [match.score for match in matches] == pytest.approx(expected["scores"], abs=1e-4)


def test_loaded_recognizer_refits_with_its_parameters(image_directory, tmp_path):
    original = Recognizer(HOG(orientations=5), false_accept_rate=0.2, augment="flip").fit(image_directory)
    original.save(tmp_path / "team")
    refitted = Recognizer.load(tmp_path / "team").fit(image_directory)
    assert refitted.model.embedder.orientations == 5 and refitted.threshold == original.threshold
    assert (
        refitted.threshold
        != Recognizer(HOG(orientations=5), false_accept_rate=0.2).fit(image_directory).threshold
    )


def test_saved_fusion_recognizer_keeps_custom_descriptors(image_directory, tmp_path):
    recognizer = Recognizer(Fusion(descriptors=[(2.0, HOG(pixels_per_cell=7)), (0.5, LBP())])).fit(
        image_directory
    )
    recognizer.save(tmp_path / "team")
    assert Recognizer.load(tmp_path / "team").predict(image_directory) == recognizer.predict(image_directory)


def test_fit_rejects_identity_named_unknown(tmp_path):
    with pytest.raises(FacelabError, match="reserved for impostors"):
        Recognizer(Fusion()).fit(write_identities(tmp_path, ["Ada", "unknown"]))


def test_blank_image_has_no_face_without_detector(image_directory):
    blank_images = [np.full((112, 92), 255, np.uint8), np.zeros((1, 1, 1), np.uint8)]
    assert predict_names(Recognizer(crop="none").fit(image_directory), blank_images) == ["", ""]

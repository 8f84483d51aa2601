"""What `fit`, `add` and `remove` accept, store and replace."""

import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, copy_identities, load_orl_images, write_identities
from PIL import Image, ImageOps

import facelab as api
from facelab import FacelabError, Recognizer
from facelab.data.duplicates.perceptual_hash import compute_perceptual_hash
from facelab.features import CNN, Fusion
from facelab.recognition.networks import get_face_network
from facelab.storage.archive import Archive
from facelab.vision.geometry import resize_image
from facelab.workflows.commands import enroll


@pytest.fixture
def two_identities(caltech_paths, tmp_path):
    return copy_identities(tmp_path / "team", {name: caltech_paths[name][:2] for name in ("allen", "carmen")})


def test_fit_requires_overwrite_to_lose_added_faces(facelab, two_identities, caltech_paths):
    fit = ["fit", two_identities, "-o", "team.facelab"]
    facelab(*fit)
    (two_identities / "allen" / caltech_paths["allen"][1].name).unlink()
    facelab(*fit)  # the user deleted that image
    for name, image, loss in (
        ("judy", caltech_paths["judy"][0], "judy"),
        ("allen", caltech_paths["allen"][9], "1 added"),
    ):
        facelab("add", "team.facelab", name, image)
        before = Path("team.facelab").read_bytes()
        assert f"would lose {loss}" in facelab(*fit, succeeds=False).error_line
        assert Path("team.facelab").read_bytes() == before
        facelab(*fit, "--overwrite")
        assert list(map(len, Recognizer.load("team.facelab").image_hashes_.values())) == [1, 2]


def test_concurrent_updates_under_different_caches_both_apply(tmp_path, monkeypatch):
    file = Path(shutil.copy(ROOT / "tests/fixtures/version_2_dlib.facelab", tmp_path))
    (tmp_path / "link").symlink_to(file)
    tmp_path.chmod(0o770)
    other_update = threading.Thread(target=enroll.remove, args=(tmp_path / "link", "Cyd", True))
    with enroll._update_recognizer(file, True) as recognizer:
        monkeypatch.setenv("FACELAB_CACHE", str(tmp_path / "another cache"))
        other_update.start()
        other_update.join(0.5)
        recognizer.remove("Ben")
    other_update.join()
    assert Recognizer.load(file).people == ["Ada"]
    assert (tmp_path / f".{file.name}.lock").stat().st_mode & 0o777 == 0o660


def test_add_skips_mirrored_and_cropped_copies(two_identities, caltech_paths, tmp_path):
    Recognizer().fit(two_identities).save(tmp_path / "saved")
    recognizer, original = Recognizer.load(tmp_path / "saved"), Image.open(caltech_paths["allen"][0])
    cropped = original.crop((60, 5, 420, 290))
    for copy in (ImageOps.mirror(original), cropped, ImageOps.mirror(cropped).resize((240, 190))):
        copy.save(tmp_path / "copy.jpg")
        assert len(recognizer.add("allen", tmp_path / "copy.jpg").image_hashes_["allen"]) == 2
        with pytest.raises(FacelabError, match="enrolled as allen"):
            recognizer.add("Zed", tmp_path / "copy.jpg")
    assert len(recognizer.add("allen", caltech_paths["allen"][2:7]).image_hashes_["allen"]) == 7


def test_remove_restores_the_file_from_before_add(two_identities, caltech_paths, tmp_path):
    recognizer = Recognizer().fit(two_identities)
    recognizer.save(tmp_path / "before")
    recognizer.add("judy", caltech_paths["judy"][:2]).remove("judy").save(tmp_path / "after")
    before, after = (Archive.load(tmp_path / name, "recognizer") for name in ("before", "after"))
    assert after.header == before.header
    np.testing.assert_equal(after.arrays, before.arrays)
    assert after.arrays["perceptual_hashes"].shape == (4, 64)


def test_perceptual_hash_matches_stored_value():
    stored = np.frombuffer(bytes.fromhex("89092f1f609ee39e6a4c3b354879a8cc"), np.uint8)
    computed = compute_perceptual_hash(resize_image(load_orl_images()[0, 0], (64, 64)))
    assert np.unpackbits(computed[: len(stored)] ^ stored).sum() <= 1


@pytest.mark.parametrize("extractor", ["sface", "dlib"])
def test_images_that_verify_separates_are_not_enrolled_together(caltech_paths, tmp_path, extractor):
    paths, network = [paths[0] for paths in caltech_paths.values()], get_face_network(extractor)
    faces = api.embed(paths, extractor=extractor)
    embeddings = faces.embeddings[[faces.images.index(path) for path in paths]]
    cosines, threshold = embeddings @ embeddings.T, api.verify(*paths[:2], extractor=extractor).threshold
    closest_pair = np.unravel_index(np.where(cosines < threshold, cosines, 0).argmax(), cosines.shape)
    first, second = (paths[index] for index in closest_pair)
    assert not api.verify(first, second, extractor=extractor).same

    recognizer = Recognizer(network).fit(copy_identities(tmp_path / "single", {"Ada": [first]}))
    with pytest.raises(FacelabError, match="nothing was added"):
        recognizer.add("Ada", second)
    directory = copy_identities(
        tmp_path / "mixed", {"Ada": [first, second], "Ben": caltech_paths["allen"][5:7]}
    )
    assert len(Recognizer(network).fit(directory).image_hashes_.get("Ada", [])) <= 1


def test_directory_with_one_image_each_of_two_identities_is_excluded(caltech_paths, tmp_path):
    with pytest.raises(FacelabError, match="too few identities"):
        Recognizer().fit(
            copy_identities(tmp_path, {"Ada": [caltech_paths["allen"][0], caltech_paths["judy"][0]]})
        )


@pytest.mark.parametrize("threshold", [95, 1.01, "nan"])
def test_predict_rejects_unreachable_threshold(facelab, image_directory, threshold):
    saved = ROOT / "tests/fixtures/version_1.facelab"
    assert (
        "threshold must"
        in facelab("predict", saved, image_directory, "--threshold", threshold, succeeds=False).error_line
    )


@pytest.mark.usefixtures("short_cnn_epochs")
def test_cnn_is_pretrained_only_on_named_auxiliary_data(empty_data_directory, tmp_path):
    write_identities(
        empty_data_directory / "lfw_home/lfw_funneled", ["Eve", "Flo", "Gus"], first_index=4, image_count=2
    )
    image_directory = write_identities(tmp_path / "photos", ["Ada", "Ben"], image_count=2)
    auxiliary_directory = write_identities(tmp_path / "others", ["Eve", "Flo"], first_index=4, image_count=2)
    for auxiliary in (None, auxiliary_directory):
        recognizer = Recognizer(CNN(epochs=1, pretrain_epochs=1), auxiliary=auxiliary).fit(image_directory)
        assert ("pretraining" in recognizer.model.embedder.get_training_seconds()) == bool(auxiliary)
    with pytest.raises(FacelabError, match="only the cnn"):
        Recognizer(Fusion(), auxiliary=auxiliary_directory).fit(image_directory)


def test_add_without_name_is_rejected(facelab, two_identities, caltech_paths):
    facelab("fit", two_identities, "-o", "saved")
    images = caltech_paths["judy"][:2]
    for first_input in (images[0], images[0].parent):
        assert (
            "NAME is the path" in facelab("add", "saved", first_input, images[1], succeeds=False).error_line
        )
    shutil.copytree(two_identities / "allen", "allen")
    facelab("add", "saved", "allen", "allen")  # a directory may have its identity's name
    assert len(Recognizer.load("saved").people) == 2

from dataclasses import replace

import numpy as np
import pytest
from helpers import write_identities
from PIL import Image
from sklearn.base import clone

from facelab.data.sources.external import load_auxiliary_faces
from facelab.features import CNN
from facelab.vision.alignment import Crop


def resize_files(directory, size):
    for path in directory.glob("*/*.png"):
        Image.open(path).resize(size[::-1]).save(path)


@pytest.mark.parametrize(("size", "columns"), [((64, 48), slice(None)), ((112, 112), slice(14, 98))])
def test_aligned_auxiliary_images_are_cropped_without_the_detector(
    orl_subset, tmp_path, empty_data_directory, size, columns
):
    directory = write_identities(tmp_path / "others", first_index=10, image_count=2)
    resize_files(directory, size)
    expected = np.asarray(Image.open(directory / "Ada/0.png"))[:, columns]
    faces = load_auxiliary_faces(directory, replace(orl_subset, crop=Crop("aligned", expected.shape)))
    assert len(faces) == 8 and np.array_equal(faces.images[0], expected)


def test_auxiliary_faces_do_not_depend_on_the_shards(orl_subset, tmp_path, monkeypatch):
    directory = write_identities(
        tmp_path / "others", ["Ada", "Ben", "Cyd", "Dee", "Eve"], first_index=4, image_count=3
    )
    whole = load_auxiliary_faces(directory, orl_subset)
    monkeypatch.setattr("facelab.data.sources.auxiliary._MIN_SHARD_SIZE", 2)
    sharded = load_auxiliary_faces(directory, orl_subset)
    assert sharded.classes.tolist() == ["Cyd", "Dee", "Eve"]  # the others are among the known six
    assert sharded.fingerprint == whole.fingerprint and np.array_equal(sharded.thumbnails, whole.thumbnails)
    assert len(set(sharded.groups)) == 9


def test_clone_of_network_shares_its_auxiliary_faces(orl_subset):
    assert clone(CNN(auxiliary=orl_subset)).auxiliary.images is orl_subset.images

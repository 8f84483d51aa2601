from dataclasses import replace

import numpy as np
import pytest
from helpers import write_identities
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import train_test_split

from facelab import FacelabError
from facelab.data.dataset import Dataset
from facelab.data.sources.cohort import load_cohort
from facelab.data.sources.directory import DirectorySource
from facelab.data.sources.external import load_auxiliary_faces
from facelab.data.sources.lfw import LFW, LFWExternal
from facelab.data.splits.partition import assign_folds, build_folds, sample_shot_mask, sample_test_mask
from facelab.storage.download import Download
from facelab.vision.alignment import Crop

SEEDS = st.integers(0, 2**32 - 1)


@given(SEEDS, st.floats(0.05, 0.95))
def test_sample_test_mask_is_proportional_for_each_identity(orl, seed, test_fraction):
    test_counts = np.bincount(orl.labels[sample_test_mask(orl, test_fraction, seed)])
    assert test_counts.min() >= 1 and test_counts.max() <= 9
    assert np.abs(test_counts - 10 * test_fraction).max() <= 1


@given(SEEDS)
def test_sample_test_mask_without_stratification_matches_sklearn(orl, seed):
    expected = train_test_split(np.arange(400), test_size=0.25, random_state=seed)[1]
    assert set(np.flatnonzero(sample_test_mask(orl, 0.25, seed, stratify=False))) == set(expected)


@given(SEEDS, st.integers(2, 30), st.lists(st.integers(0, 59), max_size=90))
def test_build_folds_validates_each_image_once_without_training_on_its_copies(
    orl_subset, seed, fold_count, origins
):
    faces, origins = replace(orl_subset, groups=np.arange(60) // 2), np.array(origins, int)
    groups = np.r_[faces.groups, faces.groups[origins]]
    folds = build_folds(assign_folds(faces, fold_count, seed), origins)
    assert sorted(np.concatenate([validation for _, validation in folds])) == list(range(60))
    for train, validation in folds:
        assert set(groups[train]) == set(groups) - set(groups[validation])
        assert len(set(faces.people[train[train < 60]])) == 6


def test_sample_shot_mask_is_nested_across_shot_counts(orl):
    two_shot_mask, five_shot_mask = sample_shot_mask(orl, 2, 3), sample_shot_mask(orl, 5, 3)
    assert set(np.bincount(orl.labels[two_shot_mask])) == {2}
    assert five_shot_mask[two_shot_mask].all()


def test_load_auxiliary_faces_excludes_known_names_and_images(image_directory, tmp_path):
    auxiliary_directory = write_identities(
        tmp_path / "auxiliary_directory", ["Alias of Dee", "Ada", "Eve", "Flo"], first_index=3
    )
    assert load_auxiliary_faces(
        auxiliary_directory, *Dataset(DirectorySource(image_directory)).split()
    ).classes.tolist() == [
        "Eve",
        "Flo",
    ]


def test_load_cohort_returns_none_only_if_data_shares_its_images(image_directory):
    faces = DirectorySource(image_directory).load(Crop())
    assert load_cohort(faces) is None
    same_named_faces = replace(
        faces,
        people=np.repeat(["s1", "s2", "s3", "s4"], 8),
        thumbnails=255 - faces.thumbnails,
        hashes=faces.names,
    )
    assert len(load_cohort(same_named_faces)) == 200


def test_lfw_has_published_split_sizes_and_disjoint_external_identities(lfw, monkeypatch):
    train, test = Dataset(LFW(70), crop="fixed").split()
    assert (len(train), len(test), len(train.classes)) == (966, 322, 7)

    def list_identities(file_names, *_):
        return {name.split("/")[0] for name in file_names}

    # Only the selection is under test, and decoding its thousands of images is slow.
    monkeypatch.setattr("facelab.data.sources.lfw.load_lfw_faces", list_identities)
    benchmark = list_identities(train.names)
    auxiliary, impostors = (LFWExternal(is_impostor).load(Crop()) for is_impostor in (False, True))
    assert len(benchmark) == 7 and all((lfw / name).is_dir() for name in benchmark | impostors)
    assert not auxiliary & impostors and not (auxiliary | impostors) & benchmark
    assert 3.5 < len(auxiliary) / len(impostors) < 4.5


def test_load_auxiliary_faces_raises_if_download_fails(orl_subset, empty_data_directory, monkeypatch):
    def raise_network_error(*_):
        raise OSError("no network")

    monkeypatch.setattr(Download, "extract_archive", raise_network_error)
    with pytest.raises(FacelabError, match="auxiliary=null"):
        load_auxiliary_faces("lfw", orl_subset)

"""Sharing a frozen network's embeddings between the jobs of a sweep."""

import numpy as np
import pytest
from helpers import copy_identities, get_data_overrides, load_orl_images

from facelab.features import SFace, embedding_memo
from facelab.features.embedding_memo import share_embeddings

pytestmark = pytest.mark.usefixtures("sface_model")


@pytest.fixture
def faces():
    return np.repeat(load_orl_images()[:4, 0, ..., None], 3, axis=3)


@pytest.fixture
def batch_sizes(monkeypatch):
    """The number of faces in each call of SFace's network."""
    sizes, compute = [], SFace.compute_raw_embeddings
    monkeypatch.setattr(
        SFace,
        "compute_raw_embeddings",
        lambda self, images: sizes.append(len(images)) or compute(self, images),
    )
    return sizes


def test_shared_embeddings_equal_direct_ones(faces, batch_sizes):
    order = [3, 0, 3, 1, 2]
    with share_embeddings("order"):
        SFace().transform(faces[:2])
        mirrored, plain = SFace().transform(faces[order]), SFace(mirror=False).transform(faces)
    assert batch_sizes == [2, 2, 4]
    np.testing.assert_allclose(mirrored, SFace().transform(faces)[order], atol=1e-6)
    np.testing.assert_allclose(plain, SFace(mirror=False).transform(faces), atol=1e-6)


def test_full_memo_stores_nothing(faces, batch_sizes, monkeypatch):
    monkeypatch.setattr(embedding_memo, "_MAX_BYTES", 0)
    with share_embeddings("full"):
        np.testing.assert_array_equal(SFace().transform(faces), SFace().transform(faces))
    assert batch_sizes == [4, 4]


def test_sweep_over_seeds_embeds_each_face_once(facelab, caltech_paths, tmp_path, empty_cache, batch_sizes):
    copy_identities(tmp_path / "data", {name: caltech_paths[name][:3] for name in list(caltech_paths)[:2]})
    job = [*get_data_overrides(tmp_path / "data"), "extractor=sface", "tune=false", "recognizer=false"]
    facelab("evaluate", "-m", *job, "seed=0,1", "reuse=false")
    assert sum(batch_sizes) == 6

"""SFace's thresholds, on simulated populations whose impostor scores are higher than LFW's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facelab.data.embeddings import Embeddings
from facelab.features import SFace
from facelab.features.base import normalize_rows
from facelab.recognition.grouping import cluster_identities
from facelab.recognition.open_set.network_thresholds import get_threshold_rules
from facelab.recognition.templates import build_gallery_model
from facelab.vision.alignment import Crop

RULES = get_threshold_rules(SFace())
# The mean impostor cosine, and the number of dimensions in which identities differ.
POPULATIONS = {"typical": (0.09, 110), "higher mean": (0.3, 110), "higher std": (0.15, 45)}


def sample_identities(count, mean_cosine, dimension_count, seed):
    directions = normalize_rows(np.random.default_rng(seed).normal(size=(count, dimension_count)))
    vectors = np.c_[np.full(count, mean_cosine**0.5), (1 - mean_cosine) ** 0.5 * directions]
    return Embeddings(vectors.astype(np.float32), np.ones(count, np.float32))


def calibrate_gallery(embeddings, rate=0.01):
    identities = np.arange(len(embeddings))
    model = build_gallery_model(Crop(), SFace(), embeddings, identities)
    return model, RULES.get_identification_threshold(rate, model, embeddings, identities)


@pytest.mark.parametrize("population", POPULATIONS)
@pytest.mark.parametrize("identity_count", [10, 100])
def test_identification_threshold_bounds_false_accept_rate(population, identity_count):
    impostors, rates = sample_identities(3000, *POPULATIONS[population], seed=99), []
    for seed in range(10):
        model, threshold = calibrate_gallery(
            sample_identities(identity_count, *POPULATIONS[population], seed)
        )
        rates.append(np.mean(model.find_best_matches(impostors.vectors)[1] > threshold))
        assert population != "typical" or threshold < 0.5
    assert np.mean(rates) <= 0.01


@pytest.mark.parametrize("population", POPULATIONS)
def test_archive_thresholds_adapt_to_population(population):
    faces = sample_identities(600, *POPULATIONS[population], seed=0)
    assert np.mean(cluster_identities(faces, SFace()) > 0) <= 0.01
    score_rows = faces.vectors[:100] @ faces.vectors[100:].T
    assert np.mean([scores > RULES.get_search_threshold(scores, 1) for scores in score_rows]) <= 0.0005


def test_one_identity_under_two_names_does_not_raise_threshold():
    faces = sample_identities(6, *POPULATIONS["typical"], seed=0)
    assert calibrate_gallery(faces[[0, 0, 1, 2, 3, 4]])[1] == pytest.approx(
        calibrate_gallery(faces)[1], abs=0.03
    )


@given(st.integers(1, 30), st.floats(0, 0.99), st.floats(1e-6, 0.25))
def test_identification_threshold_is_reachable_and_falls_with_rate(identity_count, mean_cosine, rate):
    faces = sample_identities(identity_count, mean_cosine, 20, seed=0)
    assert 1 > calibrate_gallery(faces, rate)[1] >= calibrate_gallery(faces, 2 * rate)[1] > 0

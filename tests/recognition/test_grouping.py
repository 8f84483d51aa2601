"""Clustering, on synthetic embeddings with the statistics of SFace's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from sklearn.metrics import adjusted_rand_score

from facelab.data.embeddings import Embeddings
from facelab.features import SFace
from facelab.features.base import normalize_rows
from facelab.recognition.clustering import Conflicts, cluster_by_average_linkage
from facelab.recognition.grouping import cluster_identities
from facelab.recognition.similarity import SimilarityStats


def sample_unit_vectors(seed, count, dimension_count=5):
    return normalize_rows(np.random.default_rng(seed).normal(size=(count, dimension_count)))


def create_faces(cosines, qualities=None):
    """Return embeddings with the given matrix of cosines."""
    vectors = np.linalg.cholesky(np.array(cosines)).astype(np.float32)
    return Embeddings(vectors, np.ones(len(vectors)) if qualities is None else np.array(qualities))


def create_two_clusters(size, within, between):
    cosines = np.kron(np.eye(2) * (within - between) + between, np.ones((size, size)))
    np.fill_diagonal(cosines, 1)
    return cosines


@given(st.integers(0, 1000), st.integers(2, 120), st.floats(0.1, 0.95), st.sampled_from([0, 0.5]))
def test_average_linkage_equals_scipy(seed, count, threshold, max_deficit):
    vectors, deficits = (
        sample_unit_vectors(seed, count),
        np.random.default_rng(seed).uniform(0, max_deficit, count),
    )
    distances = squareform(1 - vectors @ vectors.T + np.outer(deficits, deficits), checks=False)
    expected = fcluster(linkage(distances, "average"), 1 - threshold, "distance")
    assert adjusted_rand_score(cluster_by_average_linkage(vectors, threshold, deficits), expected) == 1


@given(st.integers(0, 1000), st.integers(2, 25))
def test_average_linkage_with_conflicts_equals_greedy_merging(seed, count):
    vectors, threshold, penalty = sample_unit_vectors(seed, count), 0.3, 0.4
    conflict_mask = np.random.default_rng(seed).random((count, count)) < 0.05
    conflict_mask = (conflict_mask | conflict_mask.T) & ~np.eye(count, dtype=bool)

    def compute_similarity(first, second):
        block = np.ix_(expected == first, expected == second)
        return (vectors @ vectors.T)[block].mean() - penalty * conflict_mask[block].any()

    expected = np.arange(count)
    while pairs := [(compute_similarity(a, b), a, b) for a in set(expected) for b in set(expected) if a < b]:
        similarity, first, second = max(pairs)
        if similarity <= threshold:
            break
        expected[expected == second] = first
    labels = cluster_by_average_linkage(
        vectors, threshold, conflicts=Conflicts(np.argwhere(conflict_mask), penalty)
    )
    assert adjusted_rand_score(labels, expected) == 1


def test_cluster_identities_numbers_largest_group_first():
    faces = Embeddings(np.eye(4)[[0, 1, 1, 2, 2, 2, 2, 3]], np.ones(8))
    assert cluster_identities(faces, SFace()).tolist() == [0, 2, 2, 1, 1, 1, 1, 0]
    assert cluster_identities(faces[:1], SFace()).tolist() == [0]


@pytest.mark.parametrize(("quality", "expected"), [(0.9, [1, 1, 1]), (0.4, [0, 0, 0])])
def test_poor_faces_start_no_group(quality, expected):
    faces = create_faces(0.8 + 0.2 * np.eye(3), [quality] * 3)
    assert cluster_identities(faces, SFace()).tolist() == expected


def test_poor_face_joins_one_group_and_bridges_none():
    cosines = np.pad(create_two_clusters(2, 0.7, 0.36), (0, 1), constant_values=0.7)
    cosines[4, :2] = cosines[:2, 4] = 0.75
    cosines[4, 4] = 1
    assert cluster_identities(create_faces(cosines), SFace(), threshold=0.45).tolist() == [1] * 5
    poor_bridge = create_faces(cosines, [1, 1, 1, 1, 0.4])
    assert cluster_identities(poor_bridge, SFace(), threshold=0.45).tolist() == [1, 1, 2, 2, 1]


@pytest.mark.parametrize(
    ("between", "shares_image", "group_count"), [(0.5, False, 1), (0.5, True, 2), (0.68, True, 1)]
)
def test_faces_in_one_image_need_strong_evidence(between, shares_image, group_count):
    faces = create_faces(create_two_clusters(3, 0.72, between))
    image_indices = np.array([0, 1, 2, 0 if shares_image else 3, 4, 5])
    assert set(cluster_identities(faces, SFace(), image_indices)) == set(range(1, group_count + 1))


def test_similarity_stats_equal_means_over_pairs():
    vectors, identities = sample_unit_vectors(0, 9), np.repeat([0, 1, 2], 3)
    stats = SimilarityStats.from_embeddings(vectors, identities)
    cosines, same_mask = vectors @ vectors.T, identities[:, None] == identities
    np.testing.assert_allclose(stats.between, cosines[~same_mask].mean(), atol=1e-6)
    np.testing.assert_allclose(
        stats.within.mean(), cosines[same_mask & ~np.eye(9, dtype=bool)].mean(), atol=1e-6
    )

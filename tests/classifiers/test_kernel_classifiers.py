"""The contract of all kernel classifiers."""

import numpy as np
import pytest
from clusters import make_clusters
from scipy.spatial.distance import cdist
from sklearn.base import clone

from facelab import FacelabError, Recognizer
from facelab.classifiers.lssvm.estimator import LSSVM
from facelab.classifiers.svm.estimator import SVM
from facelab.features import HOG

CLASSIFIERS = {"ovo": SVM(tol=1e-7), "ovr": SVM(tol=1e-7, multiclass="ovr"), "lssvm": LSSVM()}


@pytest.fixture(params=CLASSIFIERS)
def classifier(request):
    return clone(CLASSIFIERS[request.param])


def test_distance_gamma_is_inverse_mean_squared_distance(classifier):
    X, y = make_clusters(0, 3)
    X, weights = X + 10 * np.arange(12), np.arange(len(y)) % 4
    classifier.set_params(gamma="distance").fit(X, y, weights)
    assert classifier.gamma_ == pytest.approx(1 / cdist(X[weights > 0], X[weights > 0], "sqeuclidean").mean())


def test_integer_sample_weights_equal_repeated_rows(classifier):
    X, y = make_clusters(0, 4)
    counts = np.arange(len(y)) % 3
    classifier.set_params(gamma=0.1, class_weight="balanced")
    expected = clone(classifier).fit(X.repeat(counts, axis=0), y.repeat(counts)).decision_function(X)
    np.testing.assert_allclose(classifier.fit(X, y, counts).decision_function(X), expected, atol=1e-4)


def test_binary_decision_function_is_positive_for_second_class(classifier):
    X, y = make_clusters(0, 2)
    labels = np.array(["b", "a"])[y]
    scores = classifier.set_params(C=100).fit(X, labels).decision_function(X)
    np.testing.assert_array_equal(scores > 0, labels == "b")
    np.testing.assert_array_equal(classifier.predict(X), labels)


def test_scores_do_not_depend_on_thread_count(classifier, monkeypatch):
    monkeypatch.setattr("facelab.classifiers.svm.one_vs_rest._MAX_ROWS_WITHOUT_DECOMPOSITION", 0)
    monkeypatch.setattr("facelab.classifiers.lssvm.linear_systems._MAX_UNBLOCKED_ROWS", 0)
    X, y = make_clusters(0, 5)
    X, y = np.random.default_rng(0).normal(np.tile(X, (7, 1))), np.tile(y, 7)
    scores = []
    for thread_count in "13":
        monkeypatch.setenv("OMP_NUM_THREADS", thread_count)
        scores.append(classifier.fit(X, y).decision_function(X))
    np.testing.assert_array_equal(*scores)


def test_identical_rows_give_finite_scores(classifier):
    X, y = np.full((9, 4), 0.1), np.arange(9) % 3
    assert np.isfinite(classifier.set_params(gamma="distance").fit(X, y).decision_function(X)).all()


@pytest.mark.parametrize(
    ("params", "fit_params", "message"),
    [
        ({"kernel": "poly", "gamma": 1e40, "degree": 9}, {}, "overflows"),
        ({"gamma": "median"}, {}, r"gamma \(unless one of scale, auto, distance\)"),
        ({}, {"sample_weight": [1, 2]}, r"shape \(2,\), expected \(75,\)"),
        ({}, {"sample_weight": np.full(75, np.nan)}, "finite"),
        ({}, {"y": np.zeros(75)}, "at least 2 classes"),
    ],
)
def test_fit_rejects_invalid_input(classifier, params, fit_params, message):
    X, y = make_clusters(0, 3)
    with pytest.raises(FacelabError, match=message):
        classifier.set_params(**params).fit(**{"X": X, "y": y} | fit_params)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("identity_count", [2, 6])
def test_saved_recognizer_gives_same_scores(classifier, kernel, identity_count, orl_subset, tmp_path):
    faces = orl_subset[: 10 * identity_count]
    extractor = HOG(orientations=2, pixels_per_cell=24, cells_per_block=1)  # few features, for the primal
    recognizer = Recognizer(extractor, classifier=classifier.set_params(kernel=kernel)).fit(faces)
    recognizer.save(tmp_path / "recognizer.facelab")
    embeddings = recognizer.model.embedder.transform(faces.images)
    actual = Recognizer.load(tmp_path / "recognizer.facelab").model.matcher.compute_scores(embeddings)
    np.testing.assert_array_equal(actual, recognizer.model.matcher.compute_scores(embeddings))

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import asdict
from scipy.stats import binomtest
from sklearn import metrics as reference

from facelab.data.sources.lfw import load_lfw_faces
from facelab.evaluation.curves import compute_identity_curves, compute_open_set_metrics
from facelab.evaluation.intervals import compute_paired_gain, compute_pooled_accuracy, compute_wilson_interval
from facelab.evaluation.metrics import compute_identity_metrics, compute_metrics
from facelab.evaluation.predictions import Predictions
from facelab.evaluation.quality import compute_diversity, compute_kid
from facelab.evaluation.variation import measure_light_direction, measure_variation
from facelab.vision.alignment import Crop


def create_random_predictions(seed, identity_count, image_count=60):
    rng = np.random.default_rng(seed)
    actual = rng.integers(identity_count, size=image_count)
    scores = (rng.normal(size=(image_count, identity_count)) + np.eye(identity_count)[actual]).round(
        1
    )  # with ties
    names = np.array(sorted(f"={n}, é" for n in range(identity_count)))
    return Predictions(np.arange(image_count).astype(str), names, actual, scores.argmax(axis=1), scores)


def create_predictions(correct):
    size = len(correct)
    return Predictions(
        np.arange(size).astype(str),
        np.array(["a", "b"]),
        np.ones(size, int),
        correct.astype(int),
        np.zeros((size, 2)),
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.integers(0, 1000), st.integers(2, 40))
def test_metrics_of_saved_predictions_equal_scikit_learn(tmp_path, seed, identity_count):
    metrics = asdict(compute_metrics(create_random_predictions(seed, identity_count)))
    create_random_predictions(seed, identity_count).save(tmp_path / "predictions.csv")
    saved = Predictions.load(tmp_path / "predictions.csv")
    actual, predicted, scores = saved.actual, saved.predicted, saved.scores
    macro = reference.precision_recall_fscore_support(actual, predicted, average="macro")
    expected = dict(zip(("precision", "recall", "f1"), macro, strict=False)) | {
        "accuracy": reference.accuracy_score(actual, predicted),
        "balanced_accuracy": reference.balanced_accuracy_score(actual, predicted),
        "auc": np.mean([reference.roc_auc_score(actual == p, scores[:, p]) for p in set(actual)]),
    }
    if identity_count > 3:
        expected["rank_3"] = reference.top_k_accuracy_score(actual, scores, k=3, labels=range(identity_count))
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)
    wilson_interval = binomtest(int(saved.correct.sum()), len(actual)).proportion_ci(method="wilson")
    assert metrics["intervals"]["accuracy"] == pytest.approx(wilson_interval, abs=1e-6)
    by_identity = reference.precision_recall_fscore_support(
        actual, predicted, labels=range(identity_count), average=None
    )
    np.testing.assert_allclose(compute_identity_metrics(saved), by_identity)


def test_identity_curve_areas_equal_scikit_learn():
    predictions = create_random_predictions(0, 3, 600)
    (x, roc), (_, precision) = compute_identity_curves(predictions)
    is_positive, scores = predictions.actual == 1, predictions.scores[:, 1]
    assert np.trapezoid(roc[1], x) == pytest.approx(reference.roc_auc_score(is_positive, scores), abs=0.005)
    assert np.trapezoid(precision[1], x) == pytest.approx(
        reference.average_precision_score(is_positive, scores), abs=0.005
    )


@given(st.integers(0, 50))
def test_wilson_interval_equals_scipy(success_count):
    assert compute_wilson_interval(success_count / 50, 50) == pytest.approx(
        binomtest(success_count, 50).proportion_ci(method="wilson"), abs=1e-6
    )


def test_intervals_do_not_narrow_for_repeated_test_images():
    better, worse = (
        create_predictions(np.random.default_rng(seed).random(300) < rate)
        for seed, rate in ((0, 0.9), (1, 0.8))
    )
    assert compute_paired_gain([(better, worse)] * 5) == pytest.approx(
        compute_paired_gain([(better, worse)]), abs=0.005
    )
    assert compute_pooled_accuracy([better] * 5) == pytest.approx(
        tuple(compute_pooled_accuracy([better])), abs=0.01
    )


def test_paired_gain_interval_has_nominal_coverage():
    rng, gains = np.random.default_rng(0), []
    for _ in range(200):
        difficulty = rng.random(300)
        gains.append(
            compute_paired_gain(
                [(create_predictions(difficulty < 0.75), create_predictions(difficulty < 0.7))]
            )
        )
    assert 0.9 <= np.mean([gain.low <= 0.05 <= gain.high for gain in gains]) < 1
    assert np.mean([gain.high - gain.low for gain in gains]) < 0.07  # unpaired, it would be 0.14


@pytest.mark.parametrize(("seed_count", "seed_std"), [(2, 0.08), (3, 0.03), (5, 0.05), (5, 0.0)])
def test_intervals_over_seeds_have_nominal_coverage(seed_count, seed_std):
    """Each seed tests a quarter of the images, and has its own true gain."""
    rng, gains, accuracies = np.random.default_rng(seed_count), [], []
    for _ in range(150):
        difficulty, pairs = rng.random(1200), []
        for _ in range(seed_count):
            image_indices, seed_accuracy = rng.choice(1200, 300, replace=False), rng.normal(0.75, seed_std)
            pairs.append(
                [
                    replace(create_predictions(difficulty[image_indices] < rate), images=image_indices)
                    for rate in (seed_accuracy, 0.7)
                ]
            )
        gains.append(compute_paired_gain(pairs))
        accuracies.append(compute_pooled_accuracy([first for first, _ in pairs]))
    assert np.mean([gain.low <= 0.05 <= gain.high for gain in gains]) >= 0.93
    assert np.mean([accuracy.low <= 0.75 <= accuracy.high for accuracy in accuracies]) >= 0.93
    assert seed_std or np.mean([gain.excludes_zero for gain in gains]) > 0.9


def test_paired_gain_is_not_significant_for_disagreeing_seeds():
    rank = np.arange(500) / 500
    gain = compute_paired_gain(
        [
            (create_predictions(rank < 0.5 + accuracy_delta), create_predictions(rank < 0.5))
            for accuracy_delta in (0.14, -0.022)
        ]
    )
    assert gain.value == pytest.approx(0.059) and not gain.excludes_zero


@pytest.mark.parametrize(("common", "rare"), [(0.99, 0.95), (0.97, 0.8), (0.8, 0.6)])
def test_balanced_accuracy_interval_has_nominal_coverage_for_small_classes(common, rare):
    rng, image_counts, covered = np.random.default_rng(0), np.array([130, 60, 30, 12, 8, 5, 5]), []
    recalls, actual = np.where(image_counts > 20, common, rare), np.repeat(np.arange(7), image_counts)
    for _ in range(100):
        predicted = np.where(rng.random(len(actual)) < recalls[actual], actual, (actual + 1) % 7)
        predictions = Predictions(
            actual.astype(str), np.arange(7).astype(str), actual, predicted, np.eye(7)[predicted]
        )
        low, high = compute_metrics(predictions).intervals["balanced_accuracy"]
        covered.append(low <= recalls.mean() <= high and high - low < 0.3)
    assert np.mean(covered) >= 0.93


def test_open_set_metrics_equal_known_values():
    metrics = compute_open_set_metrics(
        np.array([0.2, 0.95, 2, 2]), np.array([1, 1, 1, 0], bool), np.arange(100) / 100, 0.895
    )
    assert (metrics.identification_rate, metrics.false_accept_rate) == (0.5, 0.1)
    assert metrics.identification_rate_at_1_percent == 0.25


def test_kid_and_diversity_equal_known_values():
    first, second = np.random.default_rng(0).normal(size=(2, 400, 20))
    assert abs(compute_kid(first, second)) < 0.02 < compute_kid(first, second + 0.3)
    assert compute_diversity(
        np.array([[0.0, 0], [3, 4], [50, 50]]), np.array(["a", "a", "b"])
    ) == pytest.approx(5)


def test_light_direction_is_positive_for_light_from_the_right(orl_subset):
    assert (
        measure_light_direction(orl_subset.images * np.linspace(0.3, 1, 48))
        > measure_light_direction(orl_subset.images) + 0.1
    ).all()


def test_variation_of_mirrored_images_negates_yaw_only(lfw):
    names = [f"George_W_Bush/George_W_Bush_{index:04}.jpg" for index in range(1, 13)]
    images = load_lfw_faces(names, Crop(), selection=names).images
    direct, mirrored = (
        measure_variation(np.ascontiguousarray(x), Crop("aligned")) for x in (images, images[:, :, ::-1])
    )
    assert direct["yaw"].std() > 5
    np.testing.assert_allclose(direct["yaw"], -mirrored["yaw"], atol=3)
    np.testing.assert_allclose(direct["mouth"], mirrored["mouth"], atol=0.03)

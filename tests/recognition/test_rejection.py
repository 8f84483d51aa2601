"""Matchers, and the thresholds that leave-out trials give them."""

from typing import ClassVar

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from facelab import Recognizer
from facelab.augmentation.base import Resources
from facelab.classifiers.svm.estimator import SVM
from facelab.data.sources.bundled import ORL
from facelab.features import HOG, Eigenfaces, Fusion
from facelab.recognition.matchers import ClassifierMatcher, Gallery, RidgeMatcher
from facelab.recognition.open_set.calibrators import LeftOutCalibrator
from facelab.recognition.open_set.rejection import RejectionConfig
from facelab.recognition.open_set.trials import Trials
from facelab.recognition.pipeline import Pipeline, fit_pipeline
from facelab.vision.alignment import Crop

MATCHER_FACTORIES = {
    "gallery": lambda X, y: Gallery().fit(X, y),
    "two templates": lambda X, y: Gallery().fit(X, y, template_indices=np.arange(len(y)) % 2),
    "ridge": lambda X, y: RidgeMatcher().fit(X, y),
    "svm": lambda X, y: ClassifierMatcher(
        SVM(C=10, break_ties=True).fit(X, y), rejector=RidgeMatcher().fit(X, y)
    ),
    "logistic": lambda X, y: ClassifierMatcher(LogisticRegression().fit(X, y), rejector=Gallery().fit(X, y)),
}


@pytest.mark.parametrize("identity_count", [2, 10])
@pytest.mark.parametrize("name", MATCHER_FACTORIES)
def test_matcher_identifies_and_rejects_by_identity_scores(orl, name, identity_count):
    enrolled, features = orl[: 10 * identity_count], HOG().transform(orl.images)
    train, test, impostors = features[: len(enrolled) : 2], features[1 : len(enrolled) : 2], features[200:]
    matcher = MATCHER_FACTORIES[name](train, enrolled.people[::2])
    scores, impostor_scores = matcher.compute_scores(test), matcher.compute_scores(impostors)
    assert scores.shape == (len(test), identity_count)
    assert matcher.classes_.tolist() == enrolled.classes.tolist()
    np.testing.assert_array_equal(matcher.predict(test), enrolled.classes[scores.argmax(axis=1)])
    np.testing.assert_allclose(matcher.compute_scores(test[3:4])[0], scores[3], atol=1e-4)
    assert np.mean(matcher.predict(test) == enrolled.people[1::2]) >= 0.9
    assert np.mean(scores.max(axis=1)[:, None] > impostor_scores.max(axis=1)) > 0.8  # chance is 0.5


def test_ridge_scores_do_not_depend_on_image_count():
    rng = np.random.default_rng(0)
    centers, labels = rng.normal(size=(10, 100)), np.repeat(np.arange(10), [200] * 3 + [10] * 7)
    matcher = RidgeMatcher(alpha=3).fit(centers[labels] + 3 * rng.normal(size=(len(labels), 100)), labels)
    outputs = np.diag(centers @ matcher.weights_ + matcher.bias_)
    assert outputs[3:].mean() == pytest.approx(outputs[:3].mean(), rel=0.4)  # a quarter, if not balanced


def test_rejector_sets_score_but_not_name(orl_subset):
    features = HOG().transform(orl_subset.images)
    svm = SVM(break_ties=True).fit(features, orl_subset.people)
    mislabeled_gallery = Gallery().fit(features, np.roll(orl_subset.people, 10))
    matcher = ClassifierMatcher(svm, rejector=mislabeled_gallery)
    np.testing.assert_array_equal(matcher.predict(features), svm.predict(features))
    winners = np.searchsorted(orl_subset.classes, svm.predict(features))
    expected_scores = mislabeled_gallery.compute_scores(features)[np.arange(len(orl_subset)), winners]
    np.testing.assert_allclose(matcher.compute_scores(features).max(axis=1), expected_scores)


class RecordingEigenfaces(Eigenfaces):
    fitted_identities: ClassVar[list] = []

    def fit(self, X, y=None):
        self.fitted_identities.append(set(y))
        return super().fit(X)


def test_embedder_is_refitted_without_each_held_out_identity(orl_subset):
    fit_pipeline(
        Pipeline(RecordingEigenfaces(10)), orl_subset, Resources(), RejectionConfig(0.01, lambda: None)
    )
    all_identities, *folds = RecordingEigenfaces.fitted_identities
    assert sorted(identity for fold in folds for identity in all_identities - fold) == sorted(all_identities)


@pytest.mark.parametrize(
    ("embedder", "classifier"), [(Fusion(), None), (HOG(), SVM(C=10))], ids=["fusion", "svm"]
)
def test_unseen_impostors_pass_at_requested_rate(embedder, classifier):
    faces, measured_rates = ORL().load(embedder.get_crop(Crop())), []
    embeddings = embedder.get_stages().embedder.transform(faces.images)
    for first_label in (0, 12, 24):
        enrolled_mask = (faces.labels >= first_label) & (faces.labels < first_label + 12)
        train, impostors = faces[enrolled_mask][::2], embeddings[~enrolled_mask]
        models = [
            Recognizer(clone(embedder), classifier=classifier, false_accept_rate=rate).fit(train).model
            for rate in (0.001, 0.01, 0.2)
        ]
        assert models[0].threshold > models[1].threshold + 0.02 > models[2].threshold + 0.04
        measured_rates.append(
            [np.mean(model.find_best_matches(impostors)[1] > model.threshold) for model in models]
        )
    strict_rate, default_rate, lax_rate = np.mean(measured_rates, axis=0)
    assert strict_rate <= 0.005 and default_rate <= 0.02 and 0.05 < lax_rate < 0.25


@given(st.lists(st.floats(-1, 0.999) | st.just(1.0), min_size=1, max_size=30), st.integers(1, 100))
def test_left_out_threshold_stays_below_maximum_score(scores, identity_count):
    calibrator = LeftOutCalibrator.from_trials(
        Trials(np.array([0.9995]), np.array(scores), 0.5), identity_count
    )
    strict, default, lax = map(calibrator.get_threshold, (1e-6, 0.01, 0.5))
    assert 1 > strict > default > lax

"""Giving a model the scores and the threshold by which it rejects impostors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from facelab.data.embeddings import Embeddings
from facelab.data.faces import EmbeddedFaces, Faces, FaceSet
from facelab.errors import require_number
from facelab.features.base import Embedder
from facelab.recognition.matchers import ClassifierMatcher, Gallery, Matcher, RidgeMatcher
from facelab.recognition.model import Model
from facelab.recognition.open_set.calibrators import LeftOutCalibrator
from facelab.recognition.open_set.network_thresholds import get_threshold_rules
from facelab.recognition.open_set.trials import Trials, run_leave_out_trials
from facelab.recognition.templates import assign_templates, build_gallery_model
from facelab.recognition.training_set import TrainingSet

FPIR_RANGE = (1e-6, 0.5)  # the lowest and the highest false-accept rate


@dataclass(frozen=True)
class RejectionConfig:
    false_accept_rate: float  # the largest fraction of impostors that may be identified as someone
    cohort: Callable[[], Faces | None]  # loads faces of identities that are not enrolled

    def __post_init__(self) -> None:
        self.check_rate(self.false_accept_rate)

    @staticmethod
    def check_rate(false_accept_rate: float) -> None:
        require_number("the false-accept rate", false_accept_rate, *FPIR_RANGE)


class CalibratedModel(NamedTuple):
    model: Model
    identified_mask: np.ndarray  # for training images that were held out, whether they got their name


def create_default_matcher(embedder: Embedder) -> Matcher:
    """Return the unfitted matcher that identifies and rejects best with the output of `embedder`."""
    return Gallery() if embedder.compares_by_cosine else RidgeMatcher()


def calibrate_gallery(
    faces: EmbeddedFaces, embedder: Embedder, rejection: RejectionConfig
) -> CalibratedModel:
    """Return a gallery of `faces`, which the face network `embedder` embedded, with its threshold."""
    template_indices = assign_templates(embedder, faces.embeddings, faces.labels)

    def build_model(mask: np.ndarray) -> Model:
        embeddings, identities = faces.embeddings[mask], faces.people[mask]
        return build_gallery_model(faces.crop, embedder, embeddings, identities, template_indices[mask])

    def score_held_out(held_out_mask: np.ndarray) -> np.ndarray:
        held_out = faces.embeddings[held_out_mask]
        return build_model(~held_out_mask).compute_scores(held_out.vectors, held_out.qualities)

    model, trials = (
        build_model(np.ones(len(faces), bool)),
        run_leave_out_trials(score_held_out, faces, seed=0),
    )
    threshold = _compute_threshold(model, faces, faces.embeddings, trials, rejection)
    return CalibratedModel(replace(model, threshold=threshold), trials.genuine_scores > threshold)


def calibrate_model(
    model: Model, rows: TrainingSet, embeddings: np.ndarray, rejection: RejectionConfig, seed: int
) -> CalibratedModel:
    """Return `model` with a threshold. A classifier is given a rejector first.

    Args:
        embeddings: Shape (len(rows.images), D): the output of the model's embedder.
    """
    from facelab.classifiers.search.grid import fit_classifier, fit_transformer  # slow to import

    is_classifier = isinstance(model.matcher, ClassifierMatcher)
    scorer = create_default_matcher(model.embedder) if is_classifier else clone(model.matcher)
    cohort = rejection.cohort() if isinstance(scorer, RidgeMatcher) else None
    identities, train_mask = rows.people, rows.weights > 0

    def embed_cohort(embedder: Embedder) -> np.ndarray | None:
        return embedder.transform(cohort.images) if cohort else None

    def fit_scorer(features: np.ndarray, cohort_features: np.ndarray | None, mask: np.ndarray) -> Matcher:
        if cohort_features is not None:
            return clone(scorer).fit(features[mask], identities[mask], cohort_features)
        return fit_classifier(clone(scorer), features[mask], identities[mask], rows.weights[mask])

    def score_held_out(held_out_mask: np.ndarray) -> np.ndarray:
        mask = ~held_out_mask[rows.origins] & train_mask
        features, cohort_features = embeddings, cohort_embeddings
        if model.embedder.learns and len(np.unique(rows.groups[mask])) > 1:
            embedder, features = fit_transformer(model.embedder, rows.images, identities, rows.groups, mask)
            cohort_features = embed_cohort(embedder)
        held_out_features = features[: len(rows.train)][held_out_mask]
        return fit_scorer(features, cohort_features, mask).compute_scores(held_out_features)

    cohort_embeddings = embed_cohort(model.embedder)
    matcher = fit_scorer(embeddings, cohort_embeddings, train_mask)
    trials = run_leave_out_trials(score_held_out, rows.train, seed)
    real_embeddings = Embeddings(embeddings[: len(rows.train)], np.ones(len(rows.train), np.float32))
    threshold = _compute_threshold(
        replace(model, matcher=matcher), rows.train, real_embeddings, trials, rejection
    )
    if isinstance(model.matcher, ClassifierMatcher):
        matcher = ClassifierMatcher(model.matcher.classifier, model.matcher.projection, rejector=matcher)
    return CalibratedModel(
        replace(model, matcher=matcher, threshold=threshold), trials.genuine_scores > threshold
    )


def _compute_threshold(
    model: Model, faces: FaceSet, embeddings: Embeddings, trials: Trials, rejection: RejectionConfig
) -> float:
    """Return the threshold for the scores of `model`, which was fitted to the `embeddings` of `faces`."""
    is_gallery = isinstance(model.matcher, Gallery)
    if model.embedder.score_model and is_gallery:
        indices = faces.distinct_indices
        return get_threshold_rules(model.embedder).get_identification_threshold(
            rejection.false_accept_rate, model, embeddings[indices], faces.people[indices]
        )
    if not len(trials.impostor_scores) and is_gallery and (cohort := rejection.cohort()):
        # With one identity, none can be held out, and the range of a network's cosines is unknown.
        _, impostor_scores = model.find_best_matches(model.embedder.transform(cohort.images))
        trials = trials._replace(impostor_scores=impostor_scores)
    return LeftOutCalibrator.from_trials(trials, len(model.people)).get_threshold(rejection.false_accept_rate)

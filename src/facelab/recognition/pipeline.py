"""From training faces to a model: the one path that `fit` and `evaluate` share."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from facelab.augmentation.base import Augmenter, Resources
from facelab.augmentation.geometric import NoAugmentation
from facelab.classifiers.base import KernelClassifier
from facelab.classifiers.search.grid import GridSearch, fit_classifier, fit_transformer
from facelab.classifiers.search.svm_grid import SVMGridSearch
from facelab.data.faces import Faces
from facelab.data.splits.partition import Fold, assign_folds, build_folds
from facelab.data.synthetic import SyntheticFaces
from facelab.errors import require, require_choice, require_count
from facelab.features.base import Embedder
from facelab.recognition.matchers import ClassifierMatcher, Matcher
from facelab.recognition.model import Model
from facelab.recognition.open_set.rejection import (
    CalibratedModel,
    RejectionConfig,
    calibrate_model,
    create_default_matcher,
)
from facelab.recognition.training_set import TrainingSet
from facelab.timer import StageTimer


@dataclass(frozen=True)
class FoldConfig:
    """The `cv` keys."""

    folds: int = 5
    stratify: bool = True

    def __post_init__(self) -> None:
        require_count("cv.folds", self.folds, minimum=2)
        require_choice("cv.stratify", self.stratify, (True, False))

    def create_folds(self, train: Faces, seed: int, origins: np.ndarray | None = None) -> list[Fold]:
        """Return folds that score real images only, or none if no identity has two distinct images.

        `origins` are those of any synthetic rows, which follow the real ones.
        """
        fold_indices = assign_folds(train, self.folds, seed, stratify=self.stratify)
        return (
            build_folds(fold_indices, np.zeros(0, int) if origins is None else origins)
            if fold_indices.max() > 0
            else []
        )


@dataclass(frozen=True)
class SearchConfig:
    """A grid of the classifier's hyperparameters, and the folds that score it."""

    grid: dict[str, list[Any]]
    cv: FoldConfig = field(default_factory=FoldConfig)


@dataclass(frozen=True)
class Pipeline:
    """The unfitted components of a recognizer."""

    embedder: Embedder
    classifier: Any = None  # a scikit-learn classifier or a matcher; None is the embedder's default matcher
    augmenter: Augmenter = field(default_factory=NoAugmentation)

    @property
    def needs(self) -> frozenset[str]:
        """The names of the resources that its components use."""
        return self.embedder.needs | self.augmenter.needs


class PreparedPipeline(NamedTuple):
    """A pipeline after the work that all folds share."""

    shared_step: Embedder | None  # fitted
    features: np.ndarray  # its output for each training row or, without it, the images
    fold_step: Embedder | None  # to be fitted inside each fold
    classifier: Any


class FitResult(NamedTuple):
    model: Model  # without a threshold
    untuned_model: Model  # with the classifier's hyperparameters as they were given
    search: GridSearch | None
    synthetic: SyntheticFaces
    calibrated: CalibratedModel | None  # `model` with a threshold that rejects impostors
    prepared: PreparedPipeline
    training_set: TrainingSet


def fit_pipeline(
    pipeline: Pipeline,
    train: Faces,
    resources: Resources,
    rejection: RejectionConfig | None = None,
    timer: StageTimer | None = None,
    search: SearchConfig | None = None,
) -> FitResult:
    """Augment `train`, extract features and fit the classifier.

    With `search`, the classifier is tuned first. With `rejection`, a threshold is calibrated.
    """
    timer, grid_search = timer or StageTimer(), None
    with timer("augmentation"):
        synthetic = pipeline.augmenter.make(train, resources)
    rows = TrainingSet.from_faces(train, synthetic)
    with timer("features"):
        prepared = prepare_pipeline(pipeline, rows, resources)
    with timer("classifier"):
        if search:
            grid_search = _run_search(
                prepared, rows, search.grid, _create_folds(rows, search.cv, resources.seed), refit=True
            )
            fold_step, tuned, untuned = (
                grid_search.transformer_,
                grid_search.best_estimator_,
                grid_search.baseline_,
            )
        else:
            fold_step, features = fit_transformer(
                prepared.fold_step, prepared.features, rows.people, rows.groups, rows.weights > 0
            )
            tuned = untuned = fit_classifier(clone(prepared.classifier), features, rows.people, rows.weights)
    shared_step = prepared.shared_step
    embedder, projection = (fold_step, None) if shared_step is None else (shared_step, fold_step)

    # A generator has seen every training image, so its samples may help to classify but not to calibrate.
    can_reject = isinstance(tuned, Matcher) and tuned.rejects and projection is None
    is_own_rejector = can_reject and not pipeline.augmenter.is_generative
    model = Model(train.crop, embedder, tuned if is_own_rejector else ClassifierMatcher(tuned, projection))
    calibrated = None
    if rejection:
        calibration_rows = rows if is_own_rejector else TrainingSet.from_faces(train)
        embeddings = (
            embedder.transform(calibration_rows.images)
            if shared_step is None
            else prepared.features[: len(calibration_rows.origins)]
        )
        calibrated = calibrate_model(model, calibration_rows, embeddings, rejection, resources.seed)
    untuned_model = replace(model, matcher=ClassifierMatcher(untuned, projection))
    return FitResult(model, untuned_model, grid_search, synthetic, calibrated, prepared, rows)


def prepare_pipeline(pipeline: Pipeline, rows: TrainingSet, resources: Resources) -> PreparedPipeline:
    """Fit and apply the embedder's stage that all folds can share, if it has one."""
    available = {"devices": resources.devices, "auxiliary": resources.auxiliary}
    embedder, projection = pipeline.embedder.with_resources(
        {name: available[name] for name in pipeline.embedder.needs}
    ).get_stages()
    shared_step, features = fit_transformer(
        None if embedder.fitted_in_folds else embedder,
        rows.images,
        rows.people,
        rows.groups,
        rows.weights > 0,
    )
    if shared_step is None:
        projection = embedder
    elif pipeline.classifier is None:  # the default matcher does the projection's work itself
        projection = None
    classifier = create_default_matcher(embedder) if pipeline.classifier is None else pipeline.classifier
    return PreparedPipeline(shared_step, features, projection, classifier)


def compute_fold_accuracies(
    prepared: PreparedPipeline, rows: TrainingSet, cv: FoldConfig, seed: int, max_folds: int | None = None
) -> np.ndarray:
    """Return the accuracy of the classifier as it is, on each of the first `max_folds` folds."""
    search = _run_search(prepared, rows, {}, _create_folds(rows, cv, seed)[:max_folds], refit=False)
    return np.array([search.cv_results_[f"split{fold}_test_score"][0] for fold in range(search.n_splits_)])


def _create_folds(rows: TrainingSet, cv: FoldConfig, seed: int) -> list[Fold]:
    folds = cv.create_folds(rows.train, seed, rows.origins[len(rows.train) :])
    require(folds, "validation folds need an identity with two training images")
    return folds


def _run_search(
    prepared: PreparedPipeline, rows: TrainingSet, grid: dict[str, list[Any]], folds: list[Fold], refit: bool
) -> GridSearch:
    """Score `grid` on `folds`. With `refit`, also fit the best and the given hyperparameters on all rows."""
    cls = SVMGridSearch if isinstance(prepared.classifier, KernelClassifier) else GridSearch
    search = cls(
        estimator=prepared.classifier,
        param_grid=grid,
        cv=folds,
        transformer=prepared.fold_step,
        baseline=refit,
        refit=refit,
    )
    return search.fit(prepared.features, rows.people, groups=rows.groups, sample_weight=rows.weights)

"""Fitting an experiment's pipeline on its training set, with or without a hyperparameter search."""

import logging
from typing import Any, NamedTuple

from facelab.augmentation.base import Resources
from facelab.data.faces import Faces
from facelab.errors import FacelabError
from facelab.evaluation.results import Candidate
from facelab.recognition.model import Model
from facelab.recognition.open_set.rejection import RejectionConfig
from facelab.recognition.optuna_search import OptunaSearch, apply_params
from facelab.recognition.pipeline import (
    FitResult,
    FoldConfig,
    Pipeline,
    SearchConfig,
    compute_fold_accuracies,
    fit_pipeline,
)
from facelab.timer import StageTimer

logger = logging.getLogger(__name__)

_MIN_IMAGES_FOR_ONE_FOLD = 2000  # one fold of these is enough for a validation accuracy


class FittedPipeline(NamedTuple):
    fit: FitResult
    params: dict[str, Any]  # the searched hyperparameters' final values
    validation_accuracy: float | None  # None if the training set allows no folds
    candidates: list[Candidate] | None = None  # None if nothing was searched
    untuned_model: Model | None = None  # with the hyperparameters as they were given, if others were searched


def fit_with_search(
    pipeline: Pipeline,
    search: SearchConfig,
    optuna_search: OptunaSearch | None,
    tune: bool,
    train: Faces,
    resources: Resources,
    rejection: RejectionConfig | None,
    timer: StageTimer,
) -> FittedPipeline:
    """Fit `pipeline`. With `tune`, search by Optuna or over the grid, if `train` allows any folds."""
    is_requested = tune and bool(optuna_search or search.grid)
    if is_requested and not search.cv.create_folds(train, resources.seed):
        logger.info("The training images allow no validation folds, so the classifier is not tuned.")
        is_requested = False
    if not is_requested:
        fit = fit_pipeline(pipeline, train, resources, rejection, timer)
        params = {name: pipeline.classifier.get_params()[name] for name in search.grid}
        return FittedPipeline(fit, params, _compute_validation_accuracy(fit, search.cv, resources.seed))
    if optuna_search:
        with timer("classifier"):
            candidates = optuna_search.run_trials(pipeline, search, train, resources)
        untuned_model = fit_pipeline(pipeline, train, resources).model
        pipeline = apply_params(pipeline, _get_best(candidates).params)
        fit = fit_pipeline(pipeline, train, resources, rejection, timer)
    else:
        fit = fit_pipeline(pipeline, train, resources, rejection, timer, search)
        untuned_model, candidates = fit.untuned_model, _list_grid_candidates(fit)
    best = _get_best(candidates)
    return FittedPipeline(fit, best.params, best.mean, candidates, untuned_model)


def _get_best(candidates: list[Candidate]) -> Candidate:
    return max(candidates, key=lambda candidate: candidate.mean)


def _list_grid_candidates(fit: FitResult) -> list[Candidate]:
    assert fit.search
    columns = (fit.search.cv_results_[name] for name in ("params", "mean_test_score", "std_test_score"))
    return [Candidate(params, float(mean), float(std)) for params, mean, std in zip(*columns, strict=True)]


def _compute_validation_accuracy(fit: FitResult, cv: FoldConfig, seed: int) -> float | None:
    max_folds = 1 if len(fit.training_set.train) >= _MIN_IMAGES_FOR_ONE_FOLD else None
    try:
        return float(compute_fold_accuracies(fit.prepared, fit.training_set, cv, seed, max_folds).mean())
    except FacelabError:  # there are no folds, or they leave the classifier too few images
        return None

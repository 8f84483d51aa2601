"""Rejecting an experiment that cannot succeed, by trying its components on placeholder data."""

import warnings

import numpy as np
from sklearn.base import clone

from facelab.errors import FacelabError
from facelab.experiments.identification import IdentificationExperiment
from facelab.features.hog import HOG
from facelab.features.lbp import LBP

_PLACEHOLDER_IDENTITIES = 40


def check_feasibility(experiment: IdentificationExperiment) -> None:
    """Raise if the faces are too small for the extractor, or one shot is too few for the classifier."""
    pipeline, dataset = experiment.pipeline, experiment.data.dataset
    if isinstance(pipeline.embedder, HOG | LBP) and not experiment.optuna_search:
        pipeline.embedder.transform(np.zeros((0, *dataset.base_crop.size), np.uint8))
    is_from_sklearn = type(pipeline.classifier).__module__.startswith("sklearn.")
    if dataset.shots == 1 and pipeline.augmenter.kind == "none" and is_from_sklearn:
        try:
            with warnings.catch_warnings(action="ignore"):
                clone(pipeline.classifier).fit(
                    np.eye(_PLACEHOLDER_IDENTITIES), np.arange(_PLACEHOLDER_IDENTITIES)
                )
        except ValueError as error:
            name = type(pipeline.classifier).__name__
            raise FacelabError(
                f"{name} cannot be fitted with data.shots=1 and no augmentation: {error}"
            ) from error

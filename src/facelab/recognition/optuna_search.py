"""Optuna's search over an embedder's hyperparameters together with the classifier's."""

import logging
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from facelab.augmentation.base import Resources
from facelab.console import track_progress
from facelab.data.faces import Faces
from facelab.errors import FacelabError, construct_from_config, require, require_count
from facelab.evaluation.results import Candidate
from facelab.recognition.pipeline import Pipeline, SearchConfig, compute_fold_accuracies, prepare_pipeline
from facelab.recognition.training_set import TrainingSet
from facelab.storage.archive import Archive
from facelab.storage.cache import CacheEntry

logger = logging.getLogger(__name__)

# For each hyperparameter, a list of choices, or its `low`, `high` and whether it is `log`.
type Space = dict[str, Any]


@dataclass(frozen=True)
class OptunaSearch:
    """`spaces` are by the name of a class. A classifier that has none is searched over its grid."""

    trials: int
    spaces: dict[str, Space]
    fixed: frozenset[str] = field(default_factory=frozenset)  # such as classifier.C

    def __post_init__(self) -> None:
        require_count("search.trials", self.trials)

    def run_trials(
        self, pipeline: Pipeline, search: SearchConfig, train: Faces, resources: Resources
    ) -> list[Candidate]:
        """Return the successful trials.

        Each is cached and depends only on earlier ones, so a search resumes.
        """
        space = self._create_space(pipeline, search)
        rows = TrainingSet.from_faces(train, pipeline.augmenter.make(train, resources))
        components = (
            pipeline.embedder.fingerprint,
            str(pipeline.classifier.get_params()),
            type(pipeline.classifier).__name__,
        )
        data = (
            rows.images,
            rows.people,
            rows.groups,
            rows.weights,
            resources.auxiliary and resources.auxiliary.fingerprint,
        )
        entry = CacheEntry.from_inputs(
            "study",
            [__name__, type(pipeline.classifier).__module__],
            space,
            components,
            data,
            search,
            resources.seed,
        )
        with entry.lock():
            trials: list[dict[str, Any]] = archive.header["trials"] if (archive := entry.read()) else []
            if 0 < len(trials) < self.trials:
                logger.info(f"Resuming the search at trial {len(trials) + 1}.")
            for _ in track_progress(range(len(trials), self.trials), "Searching", unit=" trials"):
                params = _suggest_params(space, trials, resources.seed)
                try:
                    prepared = prepare_pipeline(apply_params(pipeline, params), rows, resources)
                    scores = compute_fold_accuracies(prepared, rows, search.cv, resources.seed)
                    trials.append(
                        {"params": params, "mean": float(scores.mean()), "std": float(scores.std())}
                    )
                except FacelabError as error:  # such as cells that are too large for these faces
                    trials.append({"params": params, "error": str(error)})
                entry.write(Archive({"trials": trials}))
        candidates = [Candidate(**trial) for trial in trials[: self.trials] if "error" not in trial]
        require(candidates, trials[0].get("error", ""))
        return candidates

    def _create_space(self, pipeline: Pipeline, search: SearchConfig) -> Space:
        spaces = {
            "extractor": self.spaces.get(type(pipeline.embedder).__name__, {}),
            "classifier": self.spaces.get(type(pipeline.classifier).__name__, search.grid),
        }
        space = {
            f"{component}.{name}": values
            for component, subspace in spaces.items()
            for name, values in subspace.items()
        }
        space = {key: values for key, values in space.items() if key not in self.fixed}
        require(space, "there is nothing to search: add hyperparameters under search.spaces")
        for key in space:
            component, name = key.split(".", 1)
            valid_params = (
                pipeline.embedder if component == "extractor" else pipeline.classifier
            ).get_params()
            require(name in valid_params, f"search.spaces has {name}, which this {component} does not take")
        return space


def apply_params(pipeline: Pipeline, params: dict[str, Any]) -> Pipeline:
    """Return a copy of `pipeline` with `params`, whose keys are like extractor.radius and classifier.C."""

    def set_prefixed_params(estimator: Any, prefix: str) -> Any:
        return clone(estimator).set_params(
            **{k.removeprefix(prefix): v for k, v in params.items() if k.startswith(prefix)}
        )

    embedder, classifier = (
        set_prefixed_params(pipeline.embedder, "extractor."),
        set_prefixed_params(pipeline.classifier, "classifier."),
    )
    return replace(pipeline, embedder=embedder, classifier=classifier)


def _suggest_params(space: Space, trials: list[dict[str, Any]], seed: int) -> dict[str, Any]:
    """Return the TPE sampler's next point, given the finished `trials`."""
    import optuna
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    def create_distribution(values: Any) -> Any:
        if isinstance(values, list):
            return CategoricalDistribution(values)
        is_integer = all(isinstance(values.get(end), int) for end in ("low", "high"))
        return construct_from_config(
            IntDistribution if is_integer else FloatDistribution, values, "search.spaces"
        )

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    distributions = {key: create_distribution(values) for key, values in space.items()}
    sampler_seed = int(np.random.SeedSequence([seed, len(trials)]).generate_state(1)[0])
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=sampler_seed))
    for trial in trials:
        study.add_trial(
            optuna.trial.create_trial(
                params=trial["params"], distributions=distributions, value=trial.get("mean", 0)
            )
        )
    return study.ask(distributions).params

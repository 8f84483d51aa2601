"""An identification experiment: prepare the data, fit a pipeline, and score it on the test set."""

import logging
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import asdict

from facelab.augmentation.base import Resources
from facelab.augmentation.resources import ResourceProvider
from facelab.console import summarize_warnings
from facelab.data.sources.cohort import load_cohort
from facelab.evaluation.curves import compute_open_set_metrics
from facelab.evaluation.metrics import compute_metrics
from facelab.evaluation.predictions import Predictions
from facelab.evaluation.results import Fingerprints, IdentificationResult
from facelab.experiments.assessment import Assessment, assess_generator
from facelab.experiments.example_images import render_embedder_views, select_prediction_examples
from facelab.experiments.fitting import fit_with_search
from facelab.experiments.preparation import ExperimentData
from facelab.experiments.provenance import get_package_versions
from facelab.experiments.scoring import Scorer, score_groups
from facelab.experiments.shared_fit import CALIBRATED, TUNED, UNTUNED, Fit, FitSummary, SharedFit
from facelab.recognition.inference import UNKNOWN
from facelab.recognition.model import Model
from facelab.recognition.open_set.rejection import RejectionConfig
from facelab.recognition.optuna_search import OptunaSearch, apply_params
from facelab.recognition.pipeline import Pipeline, SearchConfig
from facelab.recognition.recognizer import Recognizer
from facelab.recognition.serialization.estimators import get_estimator_identifier
from facelab.storage.fingerprint import compute_fingerprint
from facelab.timer import StageTimer
from facelab.vision.corruption import Corruption

logger = logging.getLogger(__name__)


class Outcome(NamedTuple):
    """All that a job stores."""

    result: IdentificationResult
    predictions: Predictions
    examples: dict[str, np.ndarray]  # the content of pictures.npz
    recognizer: Recognizer | None


@dataclass(frozen=True, kw_only=True)
class IdentificationExperiment:
    data: ExperimentData
    pipeline: Pipeline
    provider: ResourceProvider = field(default_factory=ResourceProvider)
    search: SearchConfig = field(default_factory=lambda: SearchConfig({}))
    optuna_search: OptunaSearch | None = None  # replaces the grid search
    tune: bool = False
    false_accept_rate: float = 0.01
    saves_recognizer: bool = False
    # The features of a generator's distribution metrics; None skips its assessment.
    measures: str | None = None
    corruption: Corruption = field(default_factory=Corruption)  # of the test and impostor images

    @cached_property
    def resources(self) -> Resources:
        """What the pipeline needs. A generator is trained if it is not cached."""
        train, held_out = self.data.split.train, self.data.held_out
        self.pipeline.augmenter.require_no_leak(train, held_out)
        return self.provider.get_resources(
            self.pipeline.needs, train, held_out, lambda: self.data.generator_split.train
        )

    @cached_property
    def fingerprints(self) -> Fingerprints:
        (train, test), auxiliary, impostors = self.data.split, self.resources.auxiliary, self.data.impostors
        return Fingerprints(
            train=train.fingerprint,
            test=test.fingerprint,
            test_photos=compute_fingerprint(test.names, test.hashes),
            people=compute_fingerprint(train.classes),
            auxiliary=auxiliary.fingerprint if auxiliary else None,
            strangers=impostors.fingerprint if impostors else None,
            imported=self.pipeline.augmenter.get_input_fingerprint(train),
        )

    def run(self, timer: StageTimer, shared_fit: SharedFit | None = None) -> Outcome:
        """Fit and score the pipeline, adding each stage's seconds to `timer`.

        Args:
            shared_fit: Identifies a fit that other jobs may have made, or may use.
        """
        train, identity_groups = self.data.split.train, self.data.dataset.identity_groups
        if identity_groups:
            identity_groups.check_coverage(self.data.split.test.people)
        with timer("data"):
            test, impostors = self.data.load_probes(self.corruption)
        with timer("augmentation"):
            assessment = self._assess_generator()
        saves_recognizer = self._can_save_recognizer()
        fit_models = partial(self._fit_models, needs_threshold=saves_recognizer or bool(impostors))
        summary, models, views = (
            shared_fit.get_or_fit(fit_models, self.pipeline, train.crop, self.resources.devices)
            if shared_fit
            else fit_models()
        )
        scorer = Scorer(test)
        with timer("prediction"):
            predictions = scorer.predict_identities(models[TUNED])
        metrics = compute_metrics(predictions)
        open_set = scorer.run_open_set_trials(models[CALIBRATED], impostors) if impostors else None
        result = IdentificationResult(
            **asdict(metrics),
            **self.pipeline.augmenter.describe_method(train, self.resources)._asdict(),
            n_train=len(train) if summary.keep_real else 0,
            n_synthetic=summary.n_synthetic,
            n_test=len(test),
            n_classes=len(train.classes),
            tuned=summary.candidates is not None,
            best_params=summary.params,
            validation_accuracy=summary.validation_accuracy,
            search=summary.candidates,
            strangers=compute_open_set_metrics(*open_set) if open_set else None,
            groups=score_groups(identity_groups, predictions, open_set, impostors)
            if identity_groups
            else None,
            untuned=compute_metrics(scorer.predict_identities(models[UNTUNED]))
            if UNTUNED in models
            else metrics,
            seed=self.data.dataset.seed,
            augmentation=self.pipeline.augmenter.kind,
            keep_real=summary.keep_real,
            filter_pass_rate=summary.filter_pass_rate,
            generator=assessment.summary if assessment else None,
            seconds={
                stage: timer.seconds.get(stage, 0) + summary.seconds.get(stage, 0)
                for stage in timer.seconds | summary.seconds
            },
            fine_tuning_seconds=summary.training_seconds.get("fine_tuning"),
            pretraining_seconds=summary.training_seconds.get("pretraining"),
            fingerprints=self.fingerprints,
            versions=get_package_versions(),
        )
        examples = select_prediction_examples(predictions, test) | views
        examples |= assessment.examples if assessment else {}
        recognizer = self._create_recognizer(summary, models[CALIBRATED]) if saves_recognizer else None
        return Outcome(result, predictions, examples, recognizer)

    def _assess_generator(self) -> Assessment | None:
        augmenter = self.pipeline.augmenter
        if not augmenter.is_generative:
            return None
        split = self.data.generator_split
        return assess_generator(
            augmenter.get_generated_samples(split.train, self.resources), split, self.measures
        )

    def _fit_models(self, needs_threshold: bool) -> Fit:
        train, rejection, timer = self.data.split.train, None, StageTimer()
        if needs_threshold:
            rejection = RejectionConfig(
                self.false_accept_rate, lambda: load_cohort(train, *self.data.held_out.values())
            )
        with summarize_warnings():
            fitted = fit_with_search(
                self.pipeline,
                self.search,
                self.optuna_search,
                self.tune,
                train,
                self.resources,
                rejection,
                timer,
            )
        model, synthetic, calibrated = fitted.fit.model, fitted.fit.synthetic, fitted.fit.calibrated
        summary = FitSummary(
            n_synthetic=len(synthetic),
            keep_real=synthetic.keep_real,
            filter_pass_rate=synthetic.filter_pass_rate,
            params=fitted.params,
            validation_accuracy=fitted.validation_accuracy,
            candidates=fitted.candidates,
            seconds=timer.seconds,
            training_seconds=model.embedder.get_training_seconds(),
        )
        models = {
            TUNED: model,
            UNTUNED: fitted.untuned_model,
            CALIBRATED: calibrated.model if calibrated else None,
        }
        views = render_embedder_views(model.embedder, train, synthetic.images)
        return Fit(summary, {name: model for name, model in models.items() if model}, views)

    def _can_save_recognizer(self) -> bool:
        estimators = (self.pipeline.embedder, self.pipeline.classifier)
        if not (self.saves_recognizer and all(map(get_estimator_identifier, estimators))):
            return False
        if is_reserved := UNKNOWN in self.data.split.train.classes:
            logger.warning(f"No recognizer is saved, because '{UNKNOWN}' is its name for impostors.")
        return not is_reserved

    def _create_recognizer(self, summary: FitSummary, model: Model) -> Recognizer:
        extractor = apply_params(self.pipeline, summary.params).embedder  # as Optuna chose it, if it ran
        recognizer = Recognizer(extractor, false_accept_rate=self.false_accept_rate)
        recognizer.model_, recognizer.image_hashes_ = model, self.data.split.train.get_hashes_by_identity()
        return recognizer

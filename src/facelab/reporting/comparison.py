"""Paired comparisons between a sweep's configurations, on the same test images."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from facelab.evaluation.intervals import Estimate, compute_paired_gain
from facelab.reporting.configuration import Configuration, group_jobs, is_augmentation_key
from facelab.reporting.job_store import IdentificationJob
from facelab.reporting.joining import SWEEP_KEY
from facelab.reporting.labels import METHOD_PART, LabelParts, Labels, describe_overrides
from facelab.reporting.methods import GAUSSIAN, REAL_ONLY, get_base, get_primary_control
from facelab.reporting.records import Overrides


@dataclass(frozen=True)
class Comparison:
    configurations: list[Configuration]
    labels: Labels = field(default_factory=Labels)
    _gain_cache: dict[tuple[Configuration, Configuration], Estimate | None] = field(
        default_factory=dict, init=False, repr=False
    )

    @classmethod
    def from_jobs(cls, jobs: Sequence[IdentificationJob], labels: Labels | None = None) -> Comparison:
        return cls(group_jobs(jobs), labels or Labels())

    @cached_property
    def has_augmentation(self) -> bool:
        return any(configuration.result.method != REAL_ONLY for configuration in self.configurations)

    @cached_property
    def label_parts(self) -> dict[Configuration, LabelParts]:
        """Each configuration's default labels.

        The method's label stands for the augmentation's keys, except those that vary within that method.
        """
        values = defaultdict(set)
        for configuration in self.configurations:
            for key, value in configuration.overrides.items():
                values[configuration.method_label, key].add(value)
        parts = {}
        for configuration in self.configurations:
            overrides = {
                key: value
                for key, value in configuration.overrides.items()
                if not is_augmentation_key(key) or len(values[configuration.method_label, key]) > 1
            }
            parts[configuration] = describe_overrides(overrides)
            if self.has_augmentation:
                parts[configuration][METHOD_PART] = configuration.method_label
        return parts

    def format_label(self, configuration: Configuration, *excluded_keys: str) -> str:
        """Return a label such as "HOG, 5-shot, real only", without the parts for `excluded_keys`."""
        parts = self.label_parts[configuration]
        return self.labels.join(part for key, part in parts.items() if key not in excluded_keys)

    @cached_property
    def gains(self) -> dict[Configuration, Estimate]:
        """The gain of each configuration over its primary control, where the sweep has that."""
        return {
            configuration: gain
            for configuration in self.configurations
            if (
                gain := self.compute_gain_over_method(
                    configuration, get_primary_control(configuration.result)
                )
            )
        }

    def find_control(self, configuration: Configuration, method: str | None) -> Configuration | None:
        """Return the configuration with `method` that is the best control for `configuration`, if any.

        One that adds as many images is preferred, and then one with the most overrides in common.
        """

        def compute_similarity(control: Configuration) -> tuple[bool, int]:
            shared_overrides = control.overrides.items() & configuration.overrides.items()
            return not list_unequal_counts(configuration, control), len(shared_overrides)

        candidates = [
            control
            for control in self.configurations
            if control.result.method == method != configuration.result.method
            and _is_valid_control(control, configuration)
        ]
        return max(candidates, key=compute_similarity, default=None)

    def compute_gain(self, configuration: Configuration, baseline: Configuration) -> Estimate | None:
        """Return the paired gain in accuracy over `baseline`, or None if they share no test set."""
        if (configuration, baseline) not in self._gain_cache:
            pairs = [
                (job.predictions, other.predictions) for job, other in _pair_jobs(configuration, baseline)
            ]
            self._gain_cache[configuration, baseline] = compute_paired_gain(pairs) if pairs else None
        return self._gain_cache[configuration, baseline]

    def compute_gain_over_method(self, configuration: Configuration, method: str | None) -> Estimate | None:
        """Return the paired gain over `find_control(configuration, method)`, or None if there is none."""
        control = self.find_control(configuration, method)
        return self.compute_gain(configuration, control) if control else None


def list_unequal_counts(configuration: Configuration, control: Configuration) -> list[tuple[int, int]]:
    """Return both numbers of added images for each seed at which they differ. Real-only jobs are exempt."""
    if control.result.method == REAL_ONLY:
        return []
    return [
        (job.result.n_synthetic, control_job.result.n_synthetic)
        for job, control_job in _pair_jobs(configuration, control)
        if job.result.n_synthetic != control_job.result.n_synthetic
    ]


def _pair_jobs(
    first: Configuration, second: Configuration
) -> list[tuple[IdentificationJob, IdentificationJob]]:
    others = second.jobs_by_trial
    return [(job, others[trial]) for trial, job in first.jobs_by_trial.items() if trial in others]


def _is_valid_control(control: Configuration, treated: Configuration) -> bool:
    """Return whether `control` shares a test set with `treated`, and differs only in its augmentation."""
    method = control.result.method
    if method != REAL_ONLY and control.result.keep_real != treated.result.keep_real:
        return False
    if method == GAUSSIAN and get_base(control.result) != get_base(treated.result):
        return False
    if _get_other_overrides(control) != _get_other_overrides(treated):
        return False
    pairs = _pair_jobs(treated, control)
    is_same_sweep = control.overrides.get(SWEEP_KEY) == treated.overrides.get(SWEEP_KEY)
    return bool(pairs) and (
        is_same_sweep
        or all(job.result.fingerprints.train == other.result.fingerprints.train for job, other in pairs)
    )


def _get_other_overrides(configuration: Configuration) -> Overrides:
    return {
        key: value
        for key, value in configuration.overrides.items()
        if key != SWEEP_KEY and not is_augmentation_key(key)
    }

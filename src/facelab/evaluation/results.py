"""The schemas of result.json. Field names are its keys, so they never change."""

from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType

from facelab.evaluation.groups import GroupMetrics

type Interval = tuple[float, float]


class IdentificationMetrics(Struct, kw_only=True):
    """Fractions from 0 to 1. `rank_K` is set only if there are more than K identities."""

    accuracy: float
    balanced_accuracy: float
    precision: float
    recall: float
    f1: float
    auc: float | None  # None if only one identity was tested
    rank_2: float | UnsetType = UNSET
    rank_3: float | UnsetType = UNSET
    rank_5: float | UnsetType = UNSET
    rank_10: float | UnsetType = UNSET
    intervals: dict[str, Interval]  # 95% confidence intervals, by metric


class Candidate(Struct):
    """One point of a hyperparameter search, with the mean and standard deviation of its fold accuracies."""

    params: dict[str, Any]
    mean: float
    std: float


class OpenSetMetrics(Struct):
    """The true-positive and false-positive identification rates (TPIR and FPIR)."""

    n_strangers: int  # impostor images
    threshold: float
    identification_rate: float  # TPIR at `threshold`
    false_accept_rate: float  # FPIR at `threshold`
    identification_rate_at_1_percent: float  # TPIR at an FPIR of 1%
    curve: list[tuple[float, float]]  # (FPIR, TPIR)


class GeneratorSummary(Struct):
    """The generator that a job sampled from, and the quality of its samples."""

    id: str
    samples: Annotated[str, Meta(pattern=r"^[\w-]+\Z")]  # their fingerprint, which names a directory
    sampling: dict[str, Any]
    quality: dict[str, float]  # each metric, and as `real_…` its value for real images; may be empty


class Fingerprints(Struct):
    """Hashes of a job's inputs."""

    train: str
    test: str
    test_photos: str  # of the test images before cropping
    people: str  # of the identities' names
    auxiliary: str | None = None
    strangers: str | None = None
    imported: str | None = None


class IdentificationResult(IdentificationMetrics, kw_only=True):
    """The result of a closed-set identification job. Its own metrics are those after tuning."""

    n_train: int  # real training images
    n_synthetic: int  # added training images
    n_test: int
    n_classes: int
    tuned: bool  # whether a search chose `best_params`; False with `tune=false`, or if no folds are possible
    best_params: dict[str, Any]
    validation_accuracy: float | None = None  # over folds of the training images; None if they allow none
    untuned: IdentificationMetrics
    search: list[Candidate] | None
    strangers: OpenSetMetrics | None
    groups: GroupMetrics | None = None
    seed: int
    augmentation: str  # the augmenter's kind
    method: str  # a key of `reporting.methods`, or the kind of a user's augmenter
    keep_real: bool = True
    filter_pass_rate: float | None = None  # the fraction of candidates that passed the identity filter
    base: str | None = None  # "geometric" or "donors": what made the added images that the generator did not
    generator_fraction: float | None = None  # the fraction of the added images that the generator made
    generator: GeneratorSummary | None
    seconds: dict[str, float]  # by stage
    fine_tuning_seconds: float | None
    pretraining_seconds: float | None
    fingerprints: Fingerprints
    versions: dict[str, str]


class TrainingResult(Struct, kw_only=True):
    """The result of training a generator."""

    generator: str  # its id
    losses: list[float]
    seconds: float
    quality: dict[str, float]
    validation_loss: float | None = None
    overrides: list[str]  # with which `evaluate` selects this generator
    fingerprints: dict[str, str]
    versions: dict[str, str]

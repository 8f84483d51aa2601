"""The tables of one identification job, and of a generator's quality."""

from collections.abc import Mapping, Sequence

from facelab.evaluation.intervals import Estimate
from facelab.evaluation.metrics import HEADLINE_METRICS, compute_identity_metrics
from facelab.evaluation.predictions import Predictions
from facelab.evaluation.results import Candidate, IdentificationResult, OpenSetMetrics
from facelab.reporting.job_store import IdentificationJob
from facelab.reporting.tables.groups import build_job_group_table
from facelab.reporting.tables.table import COUNT, PERCENT, Column, Percentage, Style, Table

_METRIC_TITLES = {"f1": "F1", "auc": "AUC"}

_QUALITY_EXTRACTORS = ("hog", "lbp", "pca")
# What the SVM of a generator's headline was trained on, by the prefix of its quality keys.
_HEADLINE_TRAINING_SETS = {
    "accuracy": "unfiltered, unwarped samples",
    "processed_accuracy": "samples after the job's filter and warps",  # in results from before 0.3.0
}
_DISTRIBUTION_METRICS = {
    "fd": "Fréchet distance",
    "kid": "KID",
    "precision": "precision",
    "recall": "recall",
    "n": "sample size",
}
_QUALITY_TITLES = {
    **{
        f"{prefix}_{extractor}": f"{extractor.upper()} accuracy, untuned SVM trained only on {samples}"
        for prefix, samples in _HEADLINE_TRAINING_SETS.items()
        for extractor in _QUALITY_EXTRACTORS
    },
    "novelty": "novelty (distance to the nearest training image, relative to a test image's)",
    "copies": "near-duplicates of a training image",
    "identity": "identity consistency (identified correctly)",
    "diversity": "diversity (distance between images of one identity)",
    "nearest": "median distance to the nearest training image",
    "kid": "KID on HOG against the test images (real: the training images)",
    **{
        f"{metric}_{features}": f"{title}, on {network}'s features, against the training images"
        for features, network in (("dlib", "dlib"), ("dinov2", "DINOv2"))
        for metric, title in _DISTRIBUTION_METRICS.items()
    },
}
_QUALITY_FRACTION_PREFIXES = (*_HEADLINE_TRAINING_SETS, "copies", "identity", "precision", "recall")


def build_job_tables(job: IdentificationJob, identity_names: Sequence[str] | None = None) -> list[Table]:
    """Return the job's tables. Any `identity_names` replace the real ones, and then groups are numbered."""
    result, predictions = job.result, job.predictions
    tables = [
        _build_metrics_table(result),
        _build_identity_table(predictions, identity_names or predictions.identities.tolist()),
    ]
    if result.search:
        tables.append(_build_search_table(result.search))
    if result.strangers:
        tables.append(_build_open_set_table(result.strangers))
    if result.groups:
        tables.append(build_job_group_table(result.groups, "test images", hides_names=bool(identity_names)))
    return tables


def format_quality_headline(quality: Mapping[str, float]) -> str:
    """Return sentences on a generator's synthetic-only accuracy and its novelty, where they were measured."""
    sentences = []
    for prefix, samples in _HEADLINE_TRAINING_SETS.items():
        if accuracies := _format_accuracies(quality, prefix):
            real_accuracies = _format_accuracies(quality, f"real_{prefix}")
            sentences.append(
                f"An untuned SVM (C=10) trained only on the generator's {samples} reaches {accuracies}"
                + (f" (trained on the real images: {real_accuracies})." if real_accuracies else ".")
            )
    if "novelty" in quality:
        sentences.append(f"Novelty: {quality['novelty']:.2f}, where a copy has 0 and a new real image 1.")
    return " ".join(sentences)


def build_quality_table(quality: Mapping[str, float]) -> Table:
    """Return each metric in `quality` for generated and for real images."""
    rows = []
    for key, title in _QUALITY_TITLES.items():
        if key in quality:
            cell_type = Percentage if key.startswith(_QUALITY_FRACTION_PREFIXES) else float
            real_value = quality.get(f"real_{key}")
            rows.append(
                [title, cell_type(quality[key]), None if real_value is None else cell_type(real_value)]
            )
    columns = [Column("measure"), Column("generated", Style(".4g")), Column("real", Style(".4g"))]
    return Table("quality", "Generated images beside real ones", columns, rows)


def _format_accuracies(quality: Mapping[str, float], prefix: str) -> str:
    return ", ".join(
        f"{quality[key]:.1%} with {extractor.upper()}"
        for extractor in _QUALITY_EXTRACTORS
        if (key := f"{prefix}_{extractor}") in quality
    )


def _build_metrics_table(result: IdentificationResult) -> Table:
    metrics_by_stage = {"untuned": result.untuned, "tuned": result} if result.tuned else {"untuned": result}
    names = [name for name in HEADLINE_METRICS if name in result.intervals]
    names += [name for name in result.intervals if name.startswith("rank_")]
    rows = [
        [
            _METRIC_TITLES.get(name, name.replace("_", " ")),
            *(
                Estimate(getattr(metrics, name), *metrics.intervals[name])
                for metrics in metrics_by_stage.values()
            ),
        ]
        for name in names
    ]
    columns = [Column("metric"), *(Column(stage, PERCENT) for stage in metrics_by_stage)]
    return Table("metrics", "Test metrics, with 95% intervals", columns, rows)


def _build_identity_table(predictions: Predictions, names: Sequence[str]) -> Table:
    precision, recall, f1, support = compute_identity_metrics(predictions)
    rows = zip(names, precision.tolist(), recall.tolist(), f1.tolist(), map(int, support), strict=True)
    columns = [
        Column("identity", csv_title="person"),
        *(Column(title, PERCENT) for title in ("precision", "recall", "F1")),
        Column("test images", COUNT),
    ]
    return Table("people", "Metrics by identity", columns, list(rows))


def _build_search_table(search: Sequence[Candidate]) -> Table:
    keys = list(dict.fromkeys(key for candidate in search for key in candidate.params))
    rows = [
        [*(str(candidate.params.get(key, "")) for key in keys), candidate.mean, candidate.std]
        for candidate in sorted(search, key=lambda candidate: -candidate.mean)
    ]
    columns = [*map(Column, keys), Column("fold accuracy", PERCENT), Column("std", PERCENT)]
    return Table("search", "Hyperparameter search, best first", columns, rows)


def _build_open_set_table(metrics: OpenSetMetrics) -> Table:
    rows = [
        ["the recognizer's own", metrics.identification_rate, metrics.false_accept_rate],
        ["set on these impostors", metrics.identification_rate_at_1_percent, 0.01],
    ]
    columns = [Column("threshold"), Column("TPIR", PERCENT), Column("FPIR", PERCENT)]
    return Table(
        "strangers", f"Open-set identification, with {metrics.n_strangers:,} impostor images", columns, rows
    )

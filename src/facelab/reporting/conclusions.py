"""What a sweep shows, in sentences."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from facelab.console import format_count, format_list
from facelab.evaluation.intervals import Estimate
from facelab.reporting.comparison import Comparison, list_unequal_counts
from facelab.reporting.configuration import Configuration
from facelab.reporting.labels import CONDITION_KEYS, CORRUPTION_KEYS
from facelab.reporting.methods import (
    GAUSSIAN,
    GEOMETRIC,
    REAL_ONLY,
    format_method_label,
    get_base,
    get_method,
    list_controls,
)
from facelab.vision.corruption import NO_CORRUPTION

_MAX_LISTED = 4  # configurations named in one list


def build_conclusions(comparison: Comparison) -> list[str]:
    """Return paragraphs on the best configurations, on each method against its controls, and on caveats."""
    by_task, by_method = defaultdict(list), defaultdict(list)
    for configuration in comparison.configurations:
        conditions = tuple(configuration.overrides.get(key) for key in CONDITION_KEYS)
        by_task[configuration.result.fingerprints.people, conditions].append(configuration)
        by_method[configuration.method_label].append(configuration)
    paragraphs = []
    corrupted_tasks = [task for task in by_task.values() if _is_corrupted(task[0])]
    summarizes_corruptions = len({_get_corruption(task[0]) for task in corrupted_tasks}) > 1
    for configurations in by_task.values():
        if not (summarizes_corruptions and _is_corrupted(configurations[0])):
            paragraphs += _describe_task(comparison, configurations)
    if summarizes_corruptions:
        paragraphs.append(_describe_robustness(comparison))
    for configurations in by_method.values():
        for control in list_controls(configurations[0].result):
            paragraphs.append(_describe_gains(comparison, configurations, control))
    return paragraphs + _list_caveats(comparison)


def _get_corruption(configuration: Configuration) -> tuple[str | None, ...]:
    return tuple(map(configuration.overrides.get, CORRUPTION_KEYS))


def _is_corrupted(configuration: Configuration) -> bool:
    return configuration.jobs[0].choices.get("corruption", NO_CORRUPTION) != NO_CORRUPTION


def _describe_robustness(comparison: Comparison) -> str:
    """Give each fit's mean accuracy over the corruptions, the highest first."""
    accuracies = defaultdict(list)
    for configuration in filter(_is_corrupted, comparison.configurations):
        accuracies[comparison.format_label(configuration, *CORRUPTION_KEYS)].append(
            configuration.accuracy.value
        )
    ranked = sorted(((fmean(values), label) for label, values in accuracies.items()), reverse=True)
    listing = format_list(
        [f"{mean:.1%}" + f" for [{label}]" * bool(label) for mean, label in ranked], _MAX_LISTED
    )
    return f"Mean accuracy over the corrupted test sets: {listing}."


def _describe_task(comparison: Comparison, configurations: list[Configuration]) -> list[str]:
    """Name the best configuration by validation accuracy, so that its test score is not the best of many."""
    first = configurations[0]
    task = format_count(first.result.n_classes, "identity", "identities")
    conditions = [part for key, part in comparison.label_parts[first].items() if key in CONDITION_KEYS]
    if condition_label := comparison.labels.join(conditions):
        task += f" ({condition_label})"
    if len(configurations) == 1:
        return [f"Accuracy on the test images of {task}: {_format_accuracy(first)}."]
    validated = [each for each in configurations if each.validation_accuracy is not None]
    if not validated:
        return [
            f"The training images of {task} allow no validation folds, so no best configuration is chosen."
        ]
    # A network that has seen the validation images inflates their score, so such jobs are ranked apart.
    inflated = [each for each in validated if _has_network_seen_folds(each)]
    heading = f"Best on the validation folds of {task}"
    rankings = {
        heading: [each for each in validated if each not in inflated],
        f"{heading} among jobs whose generator or network was trained on those folds": inflated,
    }
    return [
        f"{title}: {_describe_best(comparison, candidates, configurations)}"
        for title, candidates in rankings.items()
        if candidates
    ]


def _has_network_seen_folds(configuration: Configuration) -> bool:
    result = configuration.result
    return bool(result.fine_tuning_seconds or result.generator or result.augmentation == "diffusion")


def _format_accuracy(configuration: Configuration) -> str:
    value, low, high = configuration.accuracy
    return f"{value:.1%} (95% interval {low:.1%} to {high:.1%})"


def _describe_best(
    comparison: Comparison, candidates: list[Configuration], configurations: list[Configuration]
) -> str:
    """Name the best of `candidates`, and those `configurations` that it does not beat on the test images."""
    best = max(candidates, key=lambda candidate: candidate.validation_accuracy or 0)
    labels_by_outcome = defaultdict(list)
    for other in configurations:
        if other is not best and (outcome := _classify_difference(comparison.compute_gain(best, other))):
            labels_by_outcome[outcome].append(f"[{comparison.format_label(other, *CONDITION_KEYS)}]")
    remarks = [
        f"{outcome}: {format_list(labels, _MAX_LISTED)}." for outcome, labels in labels_by_outcome.items()
    ]
    best_label = comparison.format_label(best, *CONDITION_KEYS)
    return " ".join(
        [
            f"[{best_label}], with a test accuracy of {_format_accuracy(best)}.",
            *(remarks or ["It is significantly more accurate than each of the others."]),
        ]
    )


def _classify_difference(gain_of_best: Estimate | None) -> str | None:
    """Return how another configuration compares with the best one, or None if it is significantly worse."""
    if gain_of_best is None:
        return "Tested on other images, so not compared"
    if not gain_of_best.excludes_zero:
        return "Not significantly different from it"
    return "More accurate on the test images" if gain_of_best.value < 0 else None


def _describe_gains(comparison: Comparison, configurations: list[Configuration], control_method: str) -> str:
    """Compare `configurations`, which have one method, with their controls that have `control_method`."""
    result = configurations[0].result
    label = comparison.labels.rename(configurations[0].method_label)
    control_label = comparison.labels.rename(
        format_method_label(
            control_method,
            base=get_base(result) if control_method == GAUSSIAN else GEOMETRIC,
            keep_real=result.keep_real or control_method == REAL_ONLY,
        )
    )
    gains, unequal_counts = [], []
    for configuration in configurations:
        control = comparison.find_control(configuration, control_method)
        if control and (gain := comparison.compute_gain(configuration, control)):
            gains.append(gain)
            if counts := list_unequal_counts(configuration, control):
                unequal_counts.append(counts)
    if not gains:
        override = _suggest_override(comparison, configurations[0], control_method)
        reason = f"No credit can be given to {label} without the control, {control_label}."
        return f"{reason} To add it: -m {override}"
    text = f"Against the control ({control_label}), {label} {_summarize_gains(gains)}."
    if unequal_counts:
        count, control_count = map(fmean, zip(*unequal_counts[0], strict=True))
        scope = "" if len(gains) == 1 else f" in {len(unequal_counts)} of the {len(gains)}"
        example = "" if len(unequal_counts) == 1 else "for example, "
        text += (
            f" The numbers of added images differ{scope} ({example}{count:,.0f} against the control's "
            f"{control_count:,.0f}), which can account for part of the difference."
        )
    return text


def _suggest_override(comparison: Comparison, configuration: Configuration, control_method: str) -> str:
    """Return the sweep's override of one group, with the choice for `control_method` added."""
    if control_method == GAUSSIAN:
        group, own_choice = "diffusion", configuration.result.method
    else:
        group, own_choice = "augmentation", configuration.result.augmentation
    swept_choices = [
        job.overrides[group]
        for each in comparison.configurations
        for job in each.jobs
        if job.overrides.get(group)
    ]
    return f"{group}={','.join(dict.fromkeys([*(swept_choices or [own_choice]), control_method]))}"


def _summarize_gains(gains: Sequence[Estimate]) -> str:
    values_by_outcome = {
        "helped": [gain.value for gain in gains if gain.low > 0],
        "hurt": [gain.value for gain in gains if gain.high < 0],
        "made no significant difference": [gain.value for gain in gains if not gain.excludes_zero],
    }
    clauses = []
    for outcome, values in values_by_outcome.items():
        if values:
            extremes = dict.fromkeys(f"{100 * value:+z.1f}" for value in (min(values), max(values)))
            total = format_count(len(gains), "comparison")
            clauses.append(f"{outcome} in {len(values)} of {total} ({' to '.join(extremes)} points)")
    return ", and ".join(clauses)


def _list_caveats(comparison: Comparison) -> list[str]:
    results = [configuration.result for configuration in comparison.configurations]
    methods = dict.fromkeys(get_method(result.method) for result in results)
    caveats = []
    if sface_labels := [comparison.labels.rename(method.label) for method in methods if method.uses_sface]:
        caveats.append(
            f"Outside knowledge from SFace, a pretrained face network, goes into: {', '.join(sface_labels)}. "
            "SFace by itself (extractor=sface) is far more accurate than any of these."
        )
    if not all(result.keep_real for result in results):
        caveats.append(
            "A synthetic-only job trains on its augmentation's output, after any identity filter and warps. "
            "The real images still fit that filter and score any tuning, so this is not the accuracy of a "
            "generator's unfiltered samples."
        )
    if any(not result.tuned and result.validation_accuracy is None for result in results):
        caveats.append("Jobs that allow no validation folds use the untuned classifier.")
    if comparison.gains and all(len(configuration.jobs) == 1 for configuration in comparison.gains):
        caveats.append(
            "With one seed, intervals cover only the test images: add seed=0,1,2,3,4 to cover the seeds."
        )
    return caveats

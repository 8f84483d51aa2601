"""Accuracy and error rates for each group of identities, from decisions at a threshold that all share."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from facelab.data.identity_groups import NO_GROUP
from facelab.evaluation.intervals import compute_wilson_interval

ACCURACY = "accuracy"  # the only rate that is not an error rate


class Rate(Struct):
    """A fraction of `count` trials, with its 95% interval."""

    value: float
    low: float
    high: float
    count: int


class GroupMetrics(Struct):
    """The key `groups` of result.json."""

    rates: dict[str, dict[str, Rate]]  # by group, then by name; a group lacks a rate that it has no trials of
    # By the name of an error rate: its highest value over its lowest. None if the lowest is 0.
    worst_to_best: dict[str, float | None]


class Trials(NamedTuple):
    """The N trials of one rate."""

    groups: np.ndarray  # str (N,); `NO_GROUP` leaves a trial out
    outcomes: np.ndarray  # bool (N,): whether it counts toward the rate


def compute_group_metrics(trials_by_name: Mapping[str, Trials]) -> GroupMetrics:
    """Return each named rate for each group."""
    rates: dict[str, dict[str, Rate]] = {}
    for name, (groups, outcomes) in trials_by_name.items():
        names, indices, counts = np.unique(groups, return_inverse=True, return_counts=True)
        values = np.bincount(indices, outcomes, len(names)) / counts
        for group, value, count in zip(names.tolist(), values.tolist(), counts.tolist(), strict=True):
            if group != NO_GROUP:
                rates.setdefault(group, {})[name] = Rate(value, *compute_wilson_interval(value, count), count)
    return _add_ratios(rates)


def average_group_metrics(metrics_by_seed: Sequence[GroupMetrics]) -> GroupMetrics:
    """Return the means over seeds of the rates, their bounds and their counts, and the ratios of those.

    Seeds share test images, so the interval is not narrowed for their number.
    """
    collected: dict[str, dict[str, list[Rate]]] = {}
    for metrics in metrics_by_seed:
        for group, rates in metrics.rates.items():
            for name, rate in rates.items():
                collected.setdefault(group, {}).setdefault(name, []).append(rate)
    return _add_ratios(
        {
            group: {name: _average_rates(rates) for name, rates in rates_by_name.items()}
            for group, rates_by_name in collected.items()
        }
    )


def _average_rates(rates: Sequence[Rate]) -> Rate:
    value, low, high, count = (
        fmean(getattr(rate, name) for rate in rates) for name in Rate.__struct_fields__
    )
    return Rate(value, low, high, round(count))


def _add_ratios(rates: dict[str, dict[str, Rate]]) -> GroupMetrics:
    """Return `rates` with the ratio of each error rate that two or more groups have."""
    values_by_name: dict[str, list[float]] = {}
    for group_rates in rates.values():
        for name, rate in group_rates.items():
            values_by_name.setdefault(name, []).append(rate.value)
    ratios = {
        name: max(values) / min(values) if min(values) else None
        for name, values in values_by_name.items()
        if name != ACCURACY and len(values) > 1
    }
    return GroupMetrics(dict(sorted(rates.items())), ratios)

"""Synthetic classification problems."""

import numpy as np


def make_clusters(seed, class_count):
    """Return overlapping Gaussian clusters X (N, 12) and labels y (N,), with unequal class sizes."""
    rng = np.random.default_rng(seed)
    y = np.r_[np.arange(5 * class_count) % class_count, rng.integers(class_count, size=60) // 2]
    return rng.normal(size=(len(y), 12)) + rng.normal(size=(class_count, 12))[y] * 0.7, y

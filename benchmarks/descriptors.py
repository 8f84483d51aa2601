"""The speed of HOG and LBP on LFW's 3,023 images of 62 identities."""

from functools import partial

import numpy as np

from benchmarks.baseline_descriptors import compute_baseline_hog, compute_baseline_lbp
from benchmarks.harness import Row, measure_time
from facelab.data.sources.lfw import LFW
from facelab.features import HOG, LBP
from facelab.vision.alignment import Crop


def _time_transform(transform):
    images = LFW(20).load(Crop()).images
    return measure_time(lambda: transform(images), repeats=5)


def _compare_features(features, peer_features):
    difference = np.abs(features - peer_features).max()
    return difference <= 1e-5, f"largest difference {difference:.1g}"


ROWS = {
    "hog": Row(
        partial(_time_transform, HOG().transform),
        {"scikit-image": partial(_time_transform, compute_baseline_hog)},
        _compare_features,
    ),
    "lbp": Row(
        partial(_time_transform, LBP().transform),
        {"scikit-image": partial(_time_transform, compute_baseline_lbp)},
        _compare_features,
    ),
}

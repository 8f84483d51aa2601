"""Baseline HOG and LBP with facelab's default parameters, from scikit-image and joblib on all cores."""

import numpy as np
from joblib import Parallel, cpu_count, delayed
from skimage.feature import hog, local_binary_pattern

_LBP_CELL_SIZE = 8
_LBP_BIN_COUNT = 59


def compute_baseline_hog(images):
    return _map_in_processes(lambda image: hog(image, 9, (6, 6), (2, 2)), images)


def compute_baseline_lbp(images):
    rows, columns = np.indices(images.shape[1:]) // _LBP_CELL_SIZE
    bin_offsets = (rows * (columns.max() + 1) + columns) * _LBP_BIN_COUNT

    def compute_histograms(image):
        codes = local_binary_pattern(image, 8, 2, "nri_uniform").astype(int)
        counts = np.bincount((bin_offsets + codes).ravel(), minlength=bin_offsets.max() + _LBP_BIN_COUNT)
        return np.sqrt(counts / _LBP_CELL_SIZE**2)

    return _map_in_processes(compute_histograms, images)


def _map_in_processes(compute_features, images):
    def transform_batch(batch):
        return np.array([compute_features(image) for image in batch], np.float32)

    return np.concatenate(Parallel(-1)(map(delayed(transform_batch), np.array_split(images, cpu_count()))))

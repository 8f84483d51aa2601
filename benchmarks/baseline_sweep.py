"""The six-job sweep in plain scikit-learn and scikit-image.

It takes its images and folds from facelab, so that the results can be compared. It writes no report.
"""

import json
import tempfile

import numpy as np
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

from benchmarks.baseline_descriptors import compute_baseline_hog, compute_baseline_lbp
from facelab.augmentation.base import Resources
from facelab.augmentation.geometric import Geometric, NoAugmentation
from facelab.data.dataset import Dataset
from facelab.data.sources.lfw import LFW
from facelab.data.splits.partition import assign_folds, build_folds

GRID = {
    "svm__C": [0.1, 1, 10, 100],
    "svm__kernel": ["linear", "rbf", "poly"],
    "svm__gamma": ["scale", "auto"],
}


def flatten_pixels(images):
    return images.reshape(len(images), -1) / np.float32(255)


def iterate_accuracies(memory):
    train, test = Dataset(LFW()).split()
    for extract_features in (compute_baseline_hog, compute_baseline_lbp, flatten_pixels):
        for method in (Geometric(), NoAugmentation()):
            synthetic = method.make(train, Resources())
            X, y = (
                extract_features(np.concatenate([train.images, synthetic.images])),
                np.r_[train.people, synthetic.people],
            )
            steps = (
                [("pca", PCA(150, whiten=True, svd_solver="arpack", random_state=0))]
                if extract_features is flatten_pixels
                else []
            )
            svm = SVC(class_weight="balanced", break_ties=True)
            pipeline = Pipeline([*steps, ("svm", svm)], memory=memory)  # one exact PCA for each fold
            folds = build_folds(assign_folds(train, 5, 0), synthetic.origins)
            yield (
                GridSearchCV(pipeline, GRID, cv=folds, n_jobs=-1)
                .fit(X, y)
                .score(extract_features(test.images), test.people)
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        print(json.dumps(list(iterate_accuracies(directory))))

"""Grid searches with 24 points and 5 folds, on the 966 training images of LFW's 7 identities."""

from functools import partial
from importlib.util import find_spec

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from benchmarks.harness import Row, measure_time
from facelab import SVMGridSearch
from facelab.classifiers.lssvm.estimator import LSSVM
from facelab.classifiers.svm.estimator import SVM
from facelab.data.dataset import Dataset
from facelab.data.sources.lfw import LFW
from facelab.features import HOG, Eigenfaces

GRID = {"C": [0.1, 1, 10, 100], "kernel": ["linear", "rbf", "poly"], "gamma": ["scale", "auto"]}
# KernelRidge takes only numbers for gamma. These are close to "scale" and "auto" for HOG.
LSSVM_GRID = GRID | {"gamma": [0.036, 0.00044]}
MAX_SCORE_DIFFERENCE = 0.005  # intelex has its own solver, which can change one or two predictions


class KernelRidgeClassifier(ClassifierMixin, BaseEstimator):
    """`KernelRidge` on one-hot targets, less their mean in the training fold."""

    def __init__(self, C=1.0, kernel="rbf", gamma=None):
        self.C = C
        self.kernel = kernel
        self.gamma = gamma

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        targets = y[:, None] == self.classes_
        self.intercept_ = targets.mean(axis=0)
        self.ridge_ = KernelRidge(1 / self.C, kernel=self.kernel, gamma=self.gamma, coef0=0)
        self.ridge_.fit(X, targets - self.intercept_)
        return self

    def predict(self, X):
        return self.classes_[(self.ridge_.predict(X) + self.intercept_).argmax(axis=1)]


def create_intelex_search():
    import sklearnex.svm

    return GridSearchCV(sklearnex.svm.SVC(), GRID, n_jobs=-1)


def create_one_vs_rest_search():
    nested_grid = {f"estimator__{name}": values for name, values in GRID.items()}
    return GridSearchCV(OneVsRestClassifier(SVC()), nested_grid, n_jobs=-1)


def time_search(create_search, extractor):
    train = Dataset(LFW()).split().train
    features, labels = extractor.fit_transform(train.images).astype(float), train.labels
    create_search().fit(features[:100], np.arange(100) % 3)  # starts the workers
    return measure_time(lambda: get_outcome(create_search().fit(features, labels)), repeats=2)


def time_large_search(create_search):
    """Time 423 identities, with 2 points and 2 folds so that the peer finishes."""
    train = Dataset(LFW(5)).split().train
    search = create_search().set_params(param_grid={"C": [1, 10]}, cv=2)
    features = HOG().transform(train.images).astype(float)
    return measure_time(lambda: get_outcome(search.fit(features, train.labels)))


def get_outcome(search):
    return search.cv_results_["mean_test_score"], search.best_index_


def compare_outcomes(actual, expected):
    (actual_scores, actual_index), (expected_scores, expected_index) = actual, expected
    difference = np.abs(actual_scores - expected_scores).max()
    agrees = actual_index == expected_index and difference < MAX_SCORE_DIFFERENCE
    return agrees, f"scores differ by at most {difference:.1g}"


def create_row(measure, create_search, peers):
    """Return a row in which `measure` times the search of `create_search`, and those of the named `peers`."""
    peer_sides = {name: partial(measure, create_peer) for name, create_peer in peers.items()}
    return Row(partial(measure, create_search), peer_sides, compare_outcomes)


ON_HOG, ON_PCA = partial(time_search, extractor=HOG()), partial(time_search, extractor=Eigenfaces())
ONE_VS_ONE_SEARCH = partial(SVMGridSearch, GRID)
SVC_PEER = {"GridSearchCV": partial(GridSearchCV, SVC(), GRID, n_jobs=-1)}
INTELEX_PEER = {"intelex": create_intelex_search} if find_spec("sklearnex") else {}

ROWS = {
    "search-2268": create_row(ON_HOG, ONE_VS_ONE_SEARCH, SVC_PEER | INTELEX_PEER),
    "search-150": create_row(ON_PCA, ONE_VS_ONE_SEARCH, SVC_PEER | INTELEX_PEER),
    "search-large": create_row(time_large_search, ONE_VS_ONE_SEARCH, SVC_PEER),
    "search-ovr": create_row(
        ON_HOG,
        partial(SVMGridSearch, GRID, estimator=SVM(multiclass="ovr")),
        {"GridSearchCV": create_one_vs_rest_search},
    ),
    "search-lssvm": create_row(
        ON_HOG,
        partial(SVMGridSearch, LSSVM_GRID, estimator=LSSVM()),
        {"GridSearchCV": partial(GridSearchCV, KernelRidgeClassifier(), LSSVM_GRID, n_jobs=-1)},
    ),
}

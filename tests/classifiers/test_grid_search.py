import numpy as np
import pytest
from clusters import make_clusters
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from facelab import FacelabError, SVMGridSearch
from facelab.classifiers.lssvm.estimator import LSSVM
from facelab.classifiers.search.grid import GridSearch
from facelab.classifiers.svm.estimator import SVM
from facelab.features import Eigenfaces

GRID = {"C": [0.1, 1, 10, 100], "kernel": ["linear", "rbf", "poly"], "gamma": ["scale", "auto"]}
# Each of these limits is lowered to 10, so that a small problem takes the code path of a large one.
LIMITS = {
    "small": None,
    "several bands": "svm.one_vs_one._ROWS_PER_BAND",
    "several batches": "search.svm_grid._VALIDATION_ROWS_PER_BATCH",
    "float32": "kernels._MAX_FLOAT64_ROWS",
    "no shared Gram matrix": "kernels._MAX_GRAM_ROWS",
    "libsvm": "svm.one_vs_one._MAX_VALUES_PER_BAND",
}


def assert_same_scores(actual, expected):
    for name in ("mean_test_score", "split1_test_score", "rank_test_score"):
        np.testing.assert_allclose(actual.cv_results_[name], expected.cv_results_[name])


@pytest.fixture(scope="module", params=[2, 5], ids="{} classes".format)
def svc_search(request):
    X, y = make_clusters(1, request.param)
    return X, y, GridSearchCV(SVC(), GRID).fit(X, y)


@pytest.mark.parametrize("limit", LIMITS.values(), ids=LIMITS)
def test_default_search_equals_gridsearchcv_of_svc(svc_search, limit, monkeypatch):
    if limit:
        monkeypatch.setattr(f"facelab.classifiers.{limit}", 10)
    X, y, expected = svc_search
    actual = SVMGridSearch(GRID).fit(X, y)
    assert_same_scores(actual, expected)
    assert actual.best_params_ == expected.best_params_
    np.testing.assert_array_equal(actual.predict(X), expected.predict(X))


@pytest.mark.parametrize("max_rows_without_decomposition", [0, 1000])
def test_one_vs_rest_search_equals_gridsearchcv(max_rows_without_decomposition, monkeypatch):
    limit = "facelab.classifiers.svm.one_vs_rest._MAX_ROWS_WITHOUT_DECOMPOSITION"
    monkeypatch.setattr(limit, max_rows_without_decomposition)
    X, y = make_clusters(1, 4)
    grid, params = {"C": [10, 0.1, 1], "kernel": ["linear", "rbf"]}, {"class_weight": "balanced", "tol": 1e-6}
    actual = SVMGridSearch(grid, 3, estimator=SVM(multiclass="ovr", **params)).fit(X, y)
    nested_grid = {f"estimator__{name}": values for name, values in grid.items()}
    expected = GridSearchCV(OneVsRestClassifier(SVC(**params)), nested_grid, cv=3).fit(X, y)
    assert_same_scores(actual, expected)
    np.testing.assert_array_equal(actual.predict(X), expected.predict(X))


def score_one_hot_regression(regressor, X, targets):
    return np.mean(regressor.predict(X).argmax(axis=1) == targets.argmax(axis=1))


@pytest.mark.parametrize(
    ("C_count", "device"), [(3, "cpu"), (9, "cpu"), (3, "cpu:0")], ids=["cholesky", "tridiagonal", "torch"]
)
def test_lssvm_search_equals_gridsearchcv_of_kernel_ridge(C_count, device):
    X, y = make_clusters(1, 8)
    selection = np.concatenate([np.flatnonzero(y == label)[:4] for label in range(8)])
    X, y = X[selection], y[selection]  # equal class sizes, so the targets' mean is 1/8 in every fold
    folds, C_values = list(StratifiedKFold(4).split(X, y)), np.geomspace(0.01, 100, C_count)
    grid = {"gamma": [0.1], "kernel": ["linear", "rbf"]}
    actual = SVMGridSearch(grid | {"C": C_values}, folds, estimator=LSSVM(device=device)).fit(X, y)
    expected = GridSearchCV(
        KernelRidge(), grid | {"alpha": 1 / C_values}, cv=folds, scoring=score_one_hot_regression
    )
    assert_same_scores(actual, expected.fit(X, np.eye(8)[y] - 1 / 8))


@pytest.mark.parametrize("classifier", [SVM(multiclass="ovr"), LSSVM()], ids=["ovr", "lssvm"])
def test_search_computes_gamma_and_class_weights_inside_each_fold(classifier):
    X, y = make_clusters(2, 6)
    X[:10] *= 8  # outliers, which change gamma in the folds that train on them
    classifier.set_params(gamma="distance", class_weight="balanced")
    searches = SVMGridSearch({"C": [0.3, 3]}, estimator=classifier), GridSearchCV(classifier, {"C": [0.3, 3]})
    assert_same_scores(*(search.fit(X, y) for search in searches))


@pytest.mark.parametrize("name", ["svc", "kneighborsclassifier"])
def test_search_fits_transformer_inside_each_fold(orl, name):
    faces, extractor = orl[:150], Eigenfaces(4)
    if name == "svc":
        estimator, actual = SVC(), SVMGridSearch({"C": [1, 10]}, transformer=extractor)
    else:
        estimator = KNeighborsClassifier()
        actual = GridSearch(estimator, {"n_neighbors": [1, 7]}, transformer=extractor)
    grid = {f"{name}__{key}": values for key, values in actual.param_grid.items()}
    expected = GridSearchCV(make_pipeline(extractor, estimator), grid)
    assert_same_scores(*(search.fit(faces.images, faces.people) for search in (actual, expected)))


def test_search_rejects_other_estimators():
    with pytest.raises(FacelabError, match="SVM or LSSVM, not SVC"):
        SVMGridSearch(GRID, estimator=SVC()).fit(*make_clusters(0, 2))

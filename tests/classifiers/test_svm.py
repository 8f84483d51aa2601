import numpy as np
import pytest
import sklearn
from clusters import make_clusters
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from facelab import FacelabError
from facelab.classifiers.svm.estimator import SVM

KERNELS = st.sampled_from(["linear", "rbf", "poly"])
CLASS_WEIGHTS = st.sampled_from([None, "balanced"])
DECOMPOSITION = {
    "one_vs_rest._MAX_ROWS_WITHOUT_DECOMPOSITION": 0,
    "decomposition._INITIAL_ROWS_PER_SIGN": 4,
    "decomposition._MIN_ADDED_ROWS": 4,
    "kernel_store._ROWS_PER_BLOCK": 50,
    "kernel_store._STORED_COLUMNS_PER_STRIP": 30,
}
ONE_VS_REST_LIMITS = {
    "all rows": {},
    "decomposition": DECOMPOSITION,
    "working set smaller than the support": DECOMPOSITION | {"decomposition.MAX_WORKING_SET_SIZE": 16},
    "several class groups": DECOMPOSITION | {"one_vs_rest._MAX_COEFFICIENTS_PER_GROUP": 100},
    "no stored kernel": DECOMPOSITION | {"kernel_store._MAX_STORED_VALUES": 10},
}


def set_limits(monkeypatch, limits):
    for name, value in limits.items():
        monkeypatch.setattr(f"facelab.classifiers.svm.{name}", value)


def assert_same_decisions(actual, expected, queries):
    np.testing.assert_allclose(
        actual.decision_function(queries), expected.decision_function(queries), atol=1e-3
    )
    np.testing.assert_array_equal(actual.predict(queries), expected.predict(queries))


@given(st.integers(0, 99), st.integers(2, 12), KERNELS, CLASS_WEIGHTS, st.booleans())
def test_one_vs_one_equals_svc(seed, class_count, kernel, class_weight, break_ties):
    (X, y), queries = make_clusters(seed, class_count), make_clusters(seed + 1, class_count)[0]
    params = {"C": 2, "kernel": kernel, "class_weight": class_weight, "break_ties": break_ties, "tol": 1e-7}
    assert_same_decisions(SVM(**params).fit(X, y), SVC(**params).fit(X, y), queries)


def test_one_vs_one_sample_weights_equal_svc():
    X, y = make_clusters(0, 3)
    weights = np.linspace(0.01, 1, len(y))
    assert_same_decisions(*(cls(tol=1e-7).fit(X, y, sample_weight=weights) for cls in (SVM, SVC)), X)


@pytest.mark.parametrize("break_ties", [False, True])
def test_one_vs_one_resolves_tied_votes_like_svc(break_ties):
    X, y = make_clusters(0, 40)
    queries = 2 * np.random.default_rng(1).normal(size=(300, 12))
    actual, expected = (cls(kernel="linear", break_ties=break_ties, tol=1e-7).fit(X, y) for cls in (SVM, SVC))
    votes = np.sort(expected.decision_function(queries).round())
    assert np.sum(votes[:, -1] == votes[:, -2]) > 20
    np.testing.assert_array_equal(actual.predict(queries), expected.predict(queries))


@given(st.integers(0, 99), st.integers(2, 8), KERNELS, CLASS_WEIGHTS, st.booleans())
def test_one_vs_rest_equals_scikit_learn(seed, class_count, kernel, class_weight, uses_decomposition):
    (X, y), queries = make_clusters(seed, class_count), make_clusters(seed + 1, class_count)[0]
    params = {"C": 2, "kernel": kernel, "class_weight": class_weight, "tol": 1e-7}
    with pytest.MonkeyPatch.context() as monkeypatch:
        set_limits(monkeypatch, DECOMPOSITION if uses_decomposition else {})
        actual = SVM(multiclass="ovr", **params).fit(X, y)
    assert_same_decisions(actual, OneVsRestClassifier(SVC(**params)).fit(X, y), queries)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("limits", ONE_VS_REST_LIMITS.values(), ids=ONE_VS_REST_LIMITS)
def test_one_vs_rest_sample_weights_equal_scikit_learn(limits, monkeypatch):
    set_limits(monkeypatch, limits)
    X, y = make_clusters(0, 5)
    weights = np.linspace(0.01, 1, len(y))
    with sklearn.config_context(enable_metadata_routing=True):
        svc = SVC(C=5, tol=1e-5).set_fit_request(sample_weight=True)
        expected = OneVsRestClassifier(svc).fit(X, y, sample_weight=weights)
    assert_same_decisions(SVM(C=5, tol=1e-5, multiclass="ovr").fit(X, y, weights), expected, X)


def test_one_vs_rest_warns_if_not_converged(monkeypatch):
    set_limits(monkeypatch, DECOMPOSITION | {"decomposition._MAX_PASSES": 1})
    with pytest.warns(ConvergenceWarning):
        SVM(multiclass="ovr").fit(*make_clusters(0, 3))


def test_svm_float32_is_accurate_for_features_with_large_mean(monkeypatch):
    monkeypatch.setattr("facelab.classifiers.kernels._MAX_FLOAT64_ROWS", 10)
    X, y = make_clusters(0, 3)
    expected, actual = (SVM(tol=1e-7).fit(X + mean, y).decision_function(X + mean) for mean in (0, 1e4))
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_svm_rejects_inconsistent_fitted_arrays():
    X, y = make_clusters(0, 3)
    svm = SVM().fit(X, y)
    svm.n_support_[0] += 1
    with pytest.raises(FacelabError, match="n_support_ must be counts that sum to"):
        svm.predict(X)
    svm = SVM().fit(X, y)
    svm.dual_coef_ = svm.dual_coef_[:, 1:]
    with pytest.raises(FacelabError, match=r"dual_coef_ has shape .*, expected"):
        svm.predict(X)
    svm = SVM(multiclass="ovr").fit(X, y)
    svm.dual_coef_["indices"][0] = len(X)
    with pytest.raises(FacelabError, match="not a CSR matrix"):
        svm.predict(X)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "limits", [{"decomposition._PLAIN_SMO_ROW_UPDATES": 0}, DECOMPOSITION], ids=["all rows", "decomposition"]
)
def test_one_vs_rest_reaches_optimum_of_ill_conditioned_problem(limits, monkeypatch):
    set_limits(monkeypatch, limits | {"newton._MIN_ITERATIONS_PER_ROUND": 0, "newton.MAX_ITERATIONS": 3000})
    X, y = make_clusters(0, 3)
    X, C = X[:, :4], 100
    svm = SVM(C=C, kernel="linear", multiclass="ovr", tol=1e-4).fit(X, y)
    dual_coef = csr_array(tuple(svm.dual_coef_.values()))
    penalty = np.square(dual_coef @ svm.support_vectors_).sum(axis=1) / 2
    hinge_loss = np.maximum(0, 1 - np.where(np.eye(3)[y], 1, -1) * svm.decision_function(X)).sum(axis=0)
    # The primal and dual objectives are equal only at the optimum.
    np.testing.assert_allclose(penalty + C * hinge_loss, abs(dual_coef).sum(axis=1) - penalty, rtol=1e-3)
    np.testing.assert_allclose(dual_coef.sum(axis=1), 0, atol=1e-6)
    assert abs(dual_coef).max() == C

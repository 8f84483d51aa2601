import subprocess
import sys

import numpy as np
import pytest
from clusters import make_clusters
from hypothesis import given
from hypothesis import strategies as st
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.utils.class_weight import compute_sample_weight

from facelab import FacelabError
from facelab.classifiers.lssvm.estimator import LSSVM

TORCH_CPU = "cpu:0"  # any device but "cpu" selects torch


def use_blocked_cholesky(monkeypatch, rows_per_panel):
    for name, value in {
        "_MAX_UNBLOCKED_ROWS": 0,
        "_ROWS_PER_PANEL": rows_per_panel,
        "_TARGETS_PER_TASK": 16,
    }.items():
        monkeypatch.setattr(f"facelab.classifiers.lssvm.linear_systems.{name}", value)


def fit_reference(regressor, X, y, weights, queries):
    """Return the decision values of `regressor`, fitted on centered one-hot targets."""
    targets = y[:, None] == np.unique(y)
    mean = np.average(targets, axis=0, weights=weights)
    scores = regressor.fit(X, targets - mean, sample_weight=weights).predict(queries) + mean
    return scores[:, 1] - scores[:, 0] if len(mean) == 2 else scores


@given(
    st.integers(0, 99),
    st.integers(2, 12),
    st.sampled_from(["linear", "rbf", "poly"]),
    st.sampled_from([0.1, 100]),
    st.sampled_from([None, "balanced", {0: 3}]),
)
def test_lssvm_equals_kernel_ridge(seed, class_count, kernel, C, class_weight):
    (X, y), queries = make_clusters(seed, class_count), make_clusters(seed + 1, class_count)[0]
    params = {"kernel": kernel, "gamma": 0.05, "degree": 2, "coef0": 0.5}
    actual = LSSVM(C=C, class_weight=class_weight, **params).fit(X, y).decision_function(queries)
    weights = compute_sample_weight(class_weight, y)
    expected = fit_reference(KernelRidge(1 / C, **params), X, y, weights, queries)
    np.testing.assert_allclose(actual, expected, atol=1e-8)


@pytest.mark.filterwarnings("ignore:Singular matrix")  # KernelRidge's note on the indefinite sigmoid kernel
@pytest.mark.parametrize(("device", "is_blocked"), [("cpu", False), ("cpu", True), (TORCH_CPU, False)])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "sigmoid"])
def test_lssvm_sample_weights_equal_kernel_ridge(kernel, device, is_blocked, monkeypatch):
    if is_blocked:
        use_blocked_cholesky(monkeypatch, rows_per_panel=10)
    X, y = make_clusters(0, 20)
    weights, params = np.linspace(0, 2, len(y)), {"kernel": kernel, "gamma": 0.1, "coef0": 0}
    actual = LSSVM(C=10, device=device, **params).fit(X, y, weights).decision_function(X)
    expected = fit_reference(KernelRidge(0.1, **params), X[1:], y[1:], weights[1:], X)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize(("row_count", "support_count"), [(15, 15), (60, 0)])
def test_linear_lssvm_uses_primal_only_with_many_rows(row_count, support_count):
    X, y = (array[:row_count] for array in make_clusters(0, 3))
    lssvm = LSSVM(kernel="linear").fit(X, y)
    assert len(lssvm.support_vectors_) == support_count
    expected = fit_reference(KernelRidge(), X, y, np.ones(len(y)), X)
    np.testing.assert_allclose(lssvm.decision_function(X), expected, atol=1e-8)


@pytest.mark.parametrize("is_blocked", [False, True])
@pytest.mark.parametrize(
    ("C", "gamma", "tolerance"), [(100, 0.03, 2e-4), (1000, 3e-4, 1e-3), (1e5, 0.03, 1e-7)]
)
def test_large_lssvm_uses_float32_only_where_accurate(C, gamma, tolerance, is_blocked, monkeypatch):
    monkeypatch.setattr("facelab.classifiers.lssvm.problems._MAX_FLOAT64_ROWS_SINGLE_C", 0)
    monkeypatch.setattr("facelab.classifiers.expansion._BASIS_VALUES_PER_BLOCK", 300)
    if is_blocked:
        use_blocked_cholesky(monkeypatch, rows_per_panel=384)
    (X, y), queries = make_clusters(0, 160), make_clusters(1, 3)[0]
    expected = fit_reference(KernelRidge(1 / C, kernel="rbf", gamma=gamma), X, y, np.ones(len(y)), queries)
    actual = LSSVM(C=C, gamma=gamma).fit(X, y).decision_function(queries)
    np.testing.assert_allclose(actual, expected, atol=tolerance)


def test_low_rank_lssvm_equals_ridge_on_nystroem_features(monkeypatch):
    monkeypatch.setattr("facelab.classifiers.lssvm.estimator._MAX_DUAL_ROWS", 50)
    monkeypatch.setattr("facelab.classifiers.lssvm.problems._LANDMARK_COUNT", 30)
    monkeypatch.setattr("facelab.classifiers.lssvm.problems._ROWS_PER_BLOCK", 40)
    X, y = make_clusters(0, 5)
    weights = np.linspace(0.1, 2, len(y))
    with pytest.warns(UserWarning, match="low-rank"):
        lssvm = LSSVM(C=10, gamma=0.05).fit(X, y, weights)
    assert len(lssvm.support_vectors_) == 30
    features = Nystroem(gamma=0.05, n_components=30).fit(lssvm.support_vectors_).transform(X)
    expected = fit_reference(Ridge(0.1, fit_intercept=False), features, y, weights, features)
    np.testing.assert_allclose(lssvm.decision_function(X), expected, atol=1e-8)


@pytest.mark.parametrize("device", ["gpu", "cuda:99", 0])
def test_lssvm_rejects_unusable_device(device):
    with pytest.raises(FacelabError, match="device"):
        LSSVM(device=device).check_params()


@pytest.mark.processes
def test_lssvm_on_cpu_does_not_import_torch():
    program = (
        "import sys, numpy, facelab; from facelab.classifiers.lssvm.estimator import LSSVM;"
        "facelab.SVMGridSearch({'C': [1, 10]}, estimator=LSSVM()).fit(numpy.eye(20), numpy.arange(20) % 2);"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)

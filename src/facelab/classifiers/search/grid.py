"""A grid search that fits the feature transformer once for each fold, not once for each candidate."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from facelab.classifiers.base import validate_sample_weight
from facelab.console import track_progress
from facelab.data.splits.partition import Fold
from facelab.errors import FacelabError, require
from facelab.parallel import limit_blas_threads, map_in_threads


class GridSearch(ClassifierMixin, BaseEstimator):
    """`GridSearchCV(estimator, param_grid, cv=cv)` for any classifier, scored by accuracy, in threads.

    Args:
        transformer: A scikit-learn transformer that is fitted inside each fold, ahead of `estimator`.
        baseline: Whether to also fit `estimator` with its own parameters, as `baseline_`.
        refit: Whether to fit the best candidate on all rows, as `best_estimator_`.
    """

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        cv: Any = 5,
        *,
        transformer: Any = None,
        baseline: bool = False,
        refit: bool = True,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.cv = cv
        self.transformer = transformer
        self.baseline = baseline
        self.refit = refit

    def fit(self, X: Any, y: Any, *, groups: Any = None, sample_weight: Any = None) -> Self:
        """Score every candidate on every fold.

        Args:
            X: Features of shape (N, D), or N inputs of `transformer`.
            y: Labels, shape (N,).
            groups: Shape (N,). Passed to `cv`, and to a `transformer` whose `fit` accepts them.
            sample_weight: Shape (N,). A row with a weight of 0 is validated on, but never trained on.
        """
        X, y = np.asarray(X), np.asarray(y)
        require(len(X) == len(y), f"X has {len(X)} rows and y has {len(y)}")
        weights = validate_sample_weight(sample_weight, len(y))
        splits = check_cv(self.cv, y, classifier=True).split(X, y, groups)
        folds = [(train[weights[train] > 0], validation) for train, validation in splits]
        candidates = list(ParameterGrid(self.param_grid))
        self.transformer_, refit_features = fit_transformer(
            self.transformer if self.refit else None, X, y, groups, weights > 0
        )
        fold_features = (
            fit_transformer(self.transformer, X, y, groups, np.isin(np.arange(len(X)), train))[1]
            for train, _ in folds
        )
        self._run_search(candidates, folds, fold_features, refit_features, y, weights)
        self.classes_ = np.unique(y[weights > 0])
        return self

    def predict(self, X: Any) -> np.ndarray:
        features = self._transform_inputs(X)
        return self.best_estimator_.predict(features)

    def decision_function(self, X: Any) -> np.ndarray:
        features = self._transform_inputs(X)
        return self.best_estimator_.decision_function(features)

    def _transform_inputs(self, X: Any) -> Any:
        check_is_fitted(self)
        return X if self.transformer_ is None else self.transformer_.transform(X)

    def _run_search(
        self,
        candidates: list[dict],
        folds: list[Fold],
        fold_features: Iterator[np.ndarray],
        refit_features: Any,
        y: np.ndarray,
        weights: np.ndarray,
    ) -> None:
        """Set the results and the fitted classifiers.

        Args:
            fold_features: For each fold, the features (N, D) of all rows, from that fold's transformer.
            refit_features: The features (N, D) from `transformer_`.
        """

        def score_candidate(task: tuple[np.ndarray, Fold, dict]) -> float:
            features, (train, validation), params = task
            classifier = self._create_classifier(params)
            classifier = fit_classifier(classifier, features[train], y[train], weights[train])
            return float(np.mean(classifier.predict(features[validation]) == y[validation]))

        tasks = [
            (features, fold, params)
            for features, fold in zip(fold_features, folds, strict=True)
            for params in candidates
        ]
        with limit_blas_threads():
            scores = list(
                track_progress(map_in_threads(score_candidate, tasks), "Searching the grid", total=len(tasks))
            )
        self._store_results(candidates, np.reshape(scores, (len(folds), -1)))
        if self.refit:
            best_classifier = self._create_classifier(self.best_params_)
            self.best_estimator_ = fit_classifier(best_classifier, refit_features, y, weights)
        if self.baseline:
            self.baseline_ = fit_classifier(self._create_classifier({}), refit_features, y, weights)

    def _create_classifier(self, params: dict[str, Any]) -> Any:
        return clone(self.estimator).set_params(**params)

    def _store_results(self, candidates: list[dict], scores: np.ndarray) -> None:
        """Set `GridSearchCV`'s result attributes from `scores`, of shape (fold count, candidate count)."""
        # Summed in scikit-learn's order, so that ties are equal.
        mean = np.ascontiguousarray(scores.T).mean(axis=1)
        results: dict[str, Any] = {"params": candidates}
        for name in sorted({name for params in candidates for name in params}):
            values = np.fromiter((params.get(name) for params in candidates), object)
            results[f"param_{name}"] = np.ma.array(values, mask=[name not in params for params in candidates])
        results |= {f"split{index}_test_score": fold_scores for index, fold_scores in enumerate(scores)}
        results |= {"mean_test_score": mean, "std_test_score": scores.std(axis=0)}
        self.cv_results_ = results | {"rank_test_score": rankdata(-mean, method="min").astype(np.int32)}
        self.n_splits_, self.best_index_ = len(scores), int(mean.argmax())
        self.best_score_, self.best_params_ = float(mean.max()), candidates[self.best_index_]


def fit_transformer(
    transformer: Any, X: np.ndarray, y: np.ndarray, groups: Any = None, train_mask: np.ndarray | None = None
) -> tuple[Any, np.ndarray]:
    """Return a fitted clone of `transformer` and its features for all of `X`, or `(None, X)` for None.

    Args:
        groups: Shape (N,). Passed on if the transformer's `fit` accepts them.
        train_mask: bool, shape (N,). The rows to fit on; None selects all.
    """
    if transformer is None:
        return None, X
    selection = slice(None) if train_mask is None or train_mask.all() else train_mask
    uses_groups = groups is not None and has_fit_parameter(transformer, "groups")
    fit_params = {"groups": np.asarray(groups)[selection]} if uses_groups else {}
    fitted_transformer = clone(transformer).fit(X[selection], y[selection], **fit_params)
    return fitted_transformer, np.asarray(fitted_transformer.transform(X))


def fit_classifier(classifier: Any, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Any:
    """Fit `classifier` in place on those rows of `X` (N, D) whose `weights` (N,) are positive, and return it.

    A classifier without `sample_weight`, such as LDA or kNN, weights these rows equally. `n_neighbors` is
    capped at their count.
    """
    if not weights.all():
        X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
    if neighbor_count := classifier.get_params().get("n_neighbors"):
        classifier.set_params(n_neighbors=min(neighbor_count, len(X)))
    is_weighted = has_fit_parameter(classifier, "sample_weight") and (weights != 1).any()
    try:
        return classifier.fit(X, y, sample_weight=weights) if is_weighted else classifier.fit(X, y)
    except FacelabError:
        raise
    except ValueError as error:
        raise FacelabError(
            f"{type(classifier).__name__} cannot be fitted on {len(y)} images of {len(np.unique(y))} "
            f"identities (a fold holds only part of the training images; tune=false uses all): {error}"
        ) from error

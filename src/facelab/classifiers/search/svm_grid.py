"""The grid search for kernel classifiers, in which all kernels and folds share one Gram matrix."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_array

from facelab.classifiers.base import KernelClassifier
from facelab.classifiers.kernels import FeatureMatrix, split_range
from facelab.classifiers.problem import Problem
from facelab.classifiers.search.grid import GridSearch
from facelab.classifiers.svm.estimator import SVM
from facelab.console import track_progress
from facelab.data.splits.partition import Fold
from facelab.errors import require
from facelab.parallel import (
    ResourceBudget,
    get_available_memory,
    get_core_count,
    limit_blas_threads,
    map_in_threads,
)

_VALIDATION_ROWS_PER_BATCH = 128
_NONLINEAR_KERNEL_PARAMS = ("gamma", "degree", "coef0")


class SVMGridSearch(GridSearch):
    """A replacement for `GridSearchCV(SVC(), param_grid, cv=cv)`, with the same scores and best parameters.

    `estimator` is a facelab `SVM` or `LSSVM` that holds the parameters outside the grid; None is `SVM()`.
    `GridSearch` describes the other arguments.
    """

    def __init__(
        self,
        param_grid: Any,
        cv: Any = 5,
        *,
        estimator: KernelClassifier | None = None,
        transformer: Any = None,
        baseline: bool = False,
        refit: bool = True,
    ) -> None:
        super().__init__(estimator, param_grid, cv, transformer=transformer, baseline=baseline, refit=refit)

    def _create_classifier(self, params: dict[str, Any]) -> KernelClassifier:
        require(
            isinstance(self.estimator, KernelClassifier | None),
            f"estimator must be facelab's SVM or LSSVM, not {type(self.estimator).__name__}",
        )
        classifier = (SVM() if self.estimator is None else clone(self.estimator)).set_params(**params)
        classifier.check_params()
        return classifier

    def _run_search(
        self,
        candidates: list[dict],
        folds: list[Fold],
        fold_features: Iterator[np.ndarray],
        refit_features: Any,
        y: np.ndarray,
        weights: np.ndarray,
    ) -> None:
        classifiers = [self._create_classifier(params) for params in candidates]
        if self.refit or self.baseline or self.transformer is None:
            features = FeatureMatrix(check_array(refit_features, dtype=[np.float64, np.float32]))
        tasks = [(index, path) for path in _group_into_paths(classifiers) for index in range(len(folds))]
        if self.transformer is None:
            fold_matrices = [features] * len(folds)
            if len(tasks) > 1 and any(classifier.uses_gram_matrix for classifier in classifiers):
                features.cache_gram_matrix()
        else:
            fold_matrices = list(map(FeatureMatrix, fold_features))
        threads_per_task = max(1, get_core_count() // len(tasks))
        reserve_memory = ResourceBudget(get_available_memory() // 2)
        scores = np.empty((len(folds), len(classifiers)))

        def score_path(task: tuple[int, list[int]]) -> None:
            fold_index, path = task
            train_indices, validation_indices = folds[fold_index]
            problem = classifiers[path[0]].create_problem(
                fold_matrices[fold_index], train_indices, y, weights
            )
            C_values, C_indices = np.unique([classifiers[index].C for index in path], return_inverse=True)
            with reserve_memory(problem.estimate_memory(len(C_values))):
                accuracies = _compute_accuracies(
                    problem, C_values.tolist(), validation_indices, y, threads_per_task
                )
            scores[fold_index, path] = accuracies[C_indices]

        with limit_blas_threads():
            list(track_progress(map_in_threads(score_path, tasks), "Searching the grid", total=len(tasks)))
        self._store_results(candidates, scores)
        if self.refit:
            self.best_estimator_ = classifiers[self.best_index_].fit_features(features, y, weights)
        if self.baseline:
            baseline = self._create_classifier({})
            is_best = self.refit and baseline.get_params() == self.best_estimator_.get_params()
            self.baseline_ = self.best_estimator_ if is_best else baseline.fit_features(features, y, weights)


def _group_into_paths(classifiers: list[KernelClassifier]) -> list[list[int]]:
    """Return the indices of `classifiers`, grouped into regularization paths.

    The classifiers of a path differ only in C, or in parameters that their kernel ignores.
    """
    paths = defaultdict(list)
    for index, classifier in enumerate(classifiers):
        ignored = ("C", *_NONLINEAR_KERNEL_PARAMS) if classifier.kernel == "linear" else ("C",)
        params = {name: value for name, value in classifier.get_params().items() if name not in ignored}
        paths[repr(params)].append(index)
    return list(paths.values())


def _compute_accuracies(
    problem: Problem[Any],
    C_values: list[float],
    validation_indices: np.ndarray,
    y: np.ndarray,
    thread_count: int,
) -> np.ndarray:
    """Return the validation accuracy (S,) of the solution of `problem` for each of S ascending `C_values`."""
    solutions = problem.solve(C_values, thread_count)

    def count_correct(batch: slice) -> np.ndarray:
        indices = validation_indices[batch]
        predictions = problem.training_set.classes[problem.predict_class_indices(solutions, indices)]
        return (predictions == y[indices]).sum(axis=1)

    batches = split_range(len(validation_indices), _VALIDATION_ROWS_PER_BATCH)
    return np.sum(list(map_in_threads(count_correct, batches, thread_count)), axis=0) / len(
        validation_indices
    )

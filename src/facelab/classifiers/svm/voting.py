"""Prediction by the votes of one-vs-one SVMs."""

from typing import NamedTuple

import numpy as np

from facelab.errors import require
from facelab.jit import compile_kernel

QUERIES_PER_BATCH = 128  # the batch size at which `compute_scores` is fastest
_CLASSES_PER_TILE = 16  # their kernel values fit in the CPU cache


class PairwiseSolution(NamedTuple):
    """The SVMs of all pairs of K classes, over M support vectors sorted by class, in libsvm's layout."""

    n_support: np.ndarray  # int, shape (K,)
    dual_coef: np.ndarray  # float64, shape (K - 1, M): a row for each class but the support vector's
    intercept: np.ndarray  # float64, shape (K(K - 1)/2,), indexed by `get_pair_index`

    def compute_scores(self, kernel_values: np.ndarray, break_ties: bool) -> np.ndarray:
        """Return each class's votes (R, K) for float64 `kernel_values` (R, M); with two classes, its margin.

        `break_ties` adds a value between -1/3 and 1/3 that rises with the sum of the class's margins.
        """
        class_starts = self._get_validated_class_starts(kernel_values)
        votes, margin_sums = _count_votes(
            class_starts, self.dual_coef, self.intercept, np.ascontiguousarray(kernel_values.T)
        )
        if len(self.n_support) == 2:
            return margin_sums.T
        return (votes + margin_sums / (3 * (np.abs(margin_sums) + 1)) if break_ties else votes).T

    def predict_class_indices(self, kernel_values: np.ndarray, break_ties: bool) -> np.ndarray:
        """Return the index (R,) of the class with the most votes for float64 `kernel_values` (R, M).

        A tie goes to the first class or, with `break_ties`, to the one with the largest sum of margins.
        """
        class_starts = self._get_validated_class_starts(kernel_values)
        return _find_winners(
            class_starts, self.dual_coef, self.intercept, np.ascontiguousarray(kernel_values), break_ties
        )

    def _get_validated_class_starts(self, kernel_values: np.ndarray) -> np.ndarray:
        """Return each class's first column, and then M. Compiled code checks no bounds, so this does."""
        class_count, support_count = len(self.n_support), kernel_values.shape[1]
        require(
            self.n_support.min() >= 0 and self.n_support.sum() == support_count,
            f"the SVM's n_support_ must be counts that sum to {support_count}, its number of support vectors",
        )
        for name, shape, expected_shape in (
            ("dual_coef_", self.dual_coef.shape, (class_count - 1, support_count)),
            ("intercept_", self.intercept.shape, (class_count * (class_count - 1) // 2,)),
        ):
            require(shape == expected_shape, f"the SVM's {name} has shape {shape}, expected {expected_shape}")
        return np.r_[0, np.cumsum(self.n_support)]


@compile_kernel()
def get_pair_index(a: int, b: int, class_count: int) -> int:
    """Return the index of the classes a < b in the order (0, 1), (0, 2), …, (1, 2), …"""
    return a * (2 * class_count - a - 3) // 2 + b - 1


@compile_kernel(fastmath={"contract"})
def _count_votes(
    class_starts: np.ndarray, dual_coef: np.ndarray, intercept: np.ndarray, kernel_values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the votes (K, R) and the sums of margins (K, R) for `kernel_values` (M, R)."""
    class_count, query_count = len(class_starts) - 1, kernel_values.shape[1]
    votes, margin_sums = np.zeros((class_count, query_count)), np.zeros((class_count, query_count))
    margin = np.empty(query_count)
    for tile_start in range(0, class_count, _CLASSES_PER_TILE):
        for b in range(tile_start + 1, class_count):
            for a in range(tile_start, min(tile_start + _CLASSES_PER_TILE, b)):
                margin[:] = intercept[get_pair_index(a, b, class_count)]
                for class_index, coef_row in ((a, b - 1), (b, a)):
                    for vector in range(class_starts[class_index], class_starts[class_index + 1]):
                        coef = dual_coef[coef_row, vector]
                        if coef != 0:
                            for query in range(query_count):
                                margin[query] += coef * kernel_values[vector, query]
                for class_index, sign in ((a, 1.0), (b, -1.0)):
                    for query in range(query_count):
                        votes[class_index, query] += (margin[query] > 0) == (sign > 0)
                        margin_sums[class_index, query] += sign * margin[query]
    return votes, margin_sums


@compile_kernel(fastmath={"contract", "reassoc"})
def _find_winners(
    class_starts: np.ndarray,
    dual_coef: np.ndarray,
    intercept: np.ndarray,
    kernel_values: np.ndarray,
    break_ties: bool,
) -> np.ndarray:
    """Return the class with the most votes (R,) for `kernel_values` (R, M).

    Few pairs are evaluated: a class is skipped once it has lost more pairs than the best class so far.
    """
    class_count, winners = len(class_starts) - 1, np.empty(len(kernel_values), np.int64)

    def evaluate_pair(query: int, candidate: int, opponent: int) -> tuple[bool, float]:
        """Return whether `candidate` wins, and its margin."""
        a, b = min(candidate, opponent), max(candidate, opponent)
        margin = intercept[get_pair_index(a, b, class_count)]
        for class_index, coef_row in ((a, b - 1), (b, a)):
            for vector in range(
                np.uint64(class_starts[class_index]), np.uint64(class_starts[class_index + 1])
            ):
                margin += dual_coef[coef_row, vector] * kernel_values[query, vector]
        return (margin > 0) == (candidate == a), margin if candidate == a else -margin

    for query in range(len(winners)):
        # One elimination pass finds a probable winner, whose few losses prune the other classes early.
        first_candidate = 0
        for opponent in range(1, class_count):
            if not evaluate_pair(query, first_candidate, opponent)[0]:
                first_candidate = opponent
        min_losses, best_tie_breaker, winner = class_count, 0.0, 0
        for offset in range(class_count):
            candidate, losses, tie_breaker = (first_candidate + offset) % class_count, 0, 0.0
            for opponent in range(class_count):
                if opponent != candidate:
                    wins, margin = evaluate_pair(query, candidate, opponent)
                    losses, tie_breaker = losses + (not wins), tie_breaker - margin * break_ties
                    if losses > min_losses:
                        break
            if (losses, tie_breaker, candidate) < (min_losses, best_tie_breaker, winner):
                min_losses, best_tie_breaker, winner = losses, tie_breaker, candidate
        winners[query] = winner
    return winners

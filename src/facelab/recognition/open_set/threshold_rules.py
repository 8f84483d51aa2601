"""The interface of the thresholds of a face network whose score distribution is known."""

from typing import NamedTuple, Protocol

import numpy as np

from facelab.data.embeddings import Embeddings
from facelab.recognition.model import Model

SEARCH_RATE = 0.0005  # of an archive's impostors that `find` may return; an archive is full of them


class GroupingThresholds(NamedTuple):
    linkage: float  # the mean similarity above which two groups merge
    pair_margin: float  # how much more a group of two faces needs; larger groups need less


class ThresholdRules(Protocol):
    """Each method returns the score that a face must exceed."""

    def get_reference_threshold(self, false_accept_rate: float, image_counts: np.ndarray) -> float:
        """For impostors like LFW's, against templates of `image_counts` (K,) images."""

    def get_verification_threshold(self) -> float:
        """For two images, of which nothing else is known."""

    def get_identification_threshold(
        self, false_accept_rate: float, model: Model, embeddings: Embeddings, identities: np.ndarray
    ) -> float:
        """For `model`, given the `embeddings` and `identities` (N,) of its distinct enrolled images."""

    def get_search_threshold(self, scores: np.ndarray, query_count: int) -> float:
        """For an archive's `scores` (N,) against a template of `query_count` images."""

    def get_grouping_thresholds(
        self, vectors: np.ndarray, deficits: np.ndarray, linkage: float | None
    ) -> GroupingThresholds:
        """For an archive's good faces. A given `linkage` threshold is kept."""

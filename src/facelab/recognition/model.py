"""A fitted recognizer's components."""

from dataclasses import dataclass

import numpy as np

from facelab.features.base import Embedder
from facelab.recognition.matchers import Matcher
from facelab.recognition.quality import compute_deficits
from facelab.vision.alignment import Crop


@dataclass(frozen=True)
class Model:
    """Scores faces against K identities."""

    crop: Crop
    embedder: Embedder
    matcher: Matcher
    threshold: float = -np.inf  # a face that scores no higher is an impostor
    template_deficits: np.ndarray | None = None  # (K,): see `recognition.quality`; None is all zeros

    @property
    def people(self) -> np.ndarray:
        """The identities (K,), sorted."""
        return self.matcher.classes_

    def compute_scores(self, embeddings: np.ndarray, qualities: np.ndarray | None = None) -> np.ndarray:
        """Return the scores (N, K) of `embeddings` (N, D). Without `qualities` (N,), all count as good."""
        scores = self.matcher.compute_scores(embeddings)
        if qualities is None or self.template_deficits is None:
            return scores
        return scores - np.outer(compute_deficits(self.embedder, qualities), self.template_deficits)

    def find_best_matches(
        self, embeddings: np.ndarray, qualities: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each face's highest-scoring identity (N,) and its score (N,), whatever the threshold."""
        scores = self.compute_scores(embeddings, qualities)
        return self.people[scores.argmax(axis=1)], scores.max(axis=1)

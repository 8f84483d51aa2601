"""A job's prediction for each test image, from which every metric and curve is computed."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facelab.storage.csv_io import open_csv_writer, unescape_csv_formula

_NAME_COLUMNS = ("image", "actual", "predicted")
_LEADING_COLUMNS = (*_NAME_COLUMNS, "score")
_SCORE_COLUMN_PREFIX = "score:"


@dataclass(frozen=True)
class Predictions:
    """The predictions for N test images among C identities."""

    images: np.ndarray  # their names, shape (N,)
    identities: np.ndarray  # their names, sorted, shape (C,)
    actual: np.ndarray  # indices into `identities`, shape (N,)
    predicted: np.ndarray  # likewise
    scores: np.ndarray  # the classifier's decision scores, shape (N, C)

    @classmethod
    def from_names(
        cls,
        images: np.ndarray,
        identities: np.ndarray,
        actual: np.ndarray,
        predicted: np.ndarray,
        scores: np.ndarray,
    ) -> Predictions:
        """Create predictions from `actual` and `predicted` identity names instead of indices."""
        actual, predicted = np.searchsorted(identities, actual), np.searchsorted(identities, predicted)
        return cls(images, identities, actual, predicted, scores)

    @property
    def correct(self) -> np.ndarray:
        """Whether each prediction is right, shape (N,)."""
        return self.actual == self.predicted

    @property
    def confidence(self) -> np.ndarray:
        """The score of each predicted identity, shape (N,)."""
        return self.scores[np.arange(len(self.scores)), self.predicted]

    @property
    def confusion_matrix(self) -> np.ndarray:
        """Image counts by actual (row) and predicted (column) identity, shape (C, C)."""
        size = len(self.identities)
        return np.bincount(self.actual * size + self.predicted, minlength=size**2).reshape(size, size)

    def save(self, path: Path) -> None:
        """Write predictions.csv."""
        header = [*_LEADING_COLUMNS, *(_SCORE_COLUMN_PREFIX + name for name in self.identities)]
        columns = (
            self.images,
            self.identities[self.actual],
            self.identities[self.predicted],
            self.confidence,
        )
        with open_csv_writer(path, header) as write_row:
            for *cells, scores in zip(*(column.tolist() for column in columns), self.scores, strict=True):
                write_row(cells, scores.tolist())

    @classmethod
    def load(cls, path: Path) -> Predictions:
        """Read predictions.csv. A malformed file raises ValueError or IndexError."""
        with path.open(newline="", encoding="utf-8-sig") as file:
            rows = csv.reader(file)
            header, names, scores = next(rows, []), [], []
            for row in rows:
                names.append(list(map(unescape_csv_formula, row[: len(_NAME_COLUMNS)])))
                scores.append(np.fromiter(map(float, row[len(_LEADING_COLUMNS) :]), float))
        identities = [name.removeprefix(_SCORE_COLUMN_PREFIX) for name in header[len(_LEADING_COLUMNS) :]]
        images, actual, predicted = np.array(names).T
        return cls.from_names(images, np.array(identities), actual, predicted, np.array(scores))

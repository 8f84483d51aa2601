"""What `predict`, `verify`, `find`, `group` and `embed` return."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from facelab.vision.geometry import Box


class _HasQuality:
    """Adds an attribute to a named tuple without changing how it unpacks, as `os.stat_result` does."""

    quality: float | None = None  # of the face, from 0 to 1

    def attach_quality(self, quality: float) -> Self:
        self.quality = float(quality)
        return self


class _MatchFields(NamedTuple):
    image: Path | None  # None for pixels that were passed in
    name: str
    score: float | None = None
    box: Box | None = None  # in the upright image's pixels
    problem: str = ""


class Match(_MatchFields, _HasQuality):
    """One face's name. An image with no face, or one that cannot be used, gets a match with an empty name."""


class _FoundFields(NamedTuple):
    image: Path
    score: float
    box: Box


class Found(_FoundFields, _HasQuality):
    """A face that matches the query."""


class _GroupedFields(NamedTuple):
    image: Path
    group: int | str | None  # a number, an enrolled identity's name, or None for a face that is alone
    score: float | None  # its mean cosine to the others of its group, or its score for that name
    box: Box


class Grouped(_GroupedFields, _HasQuality):
    """A face and its group."""


class Verdict(NamedTuple):
    same: bool
    score: float
    threshold: float


@dataclass(frozen=True)
class Embedded:
    """A row for each of N faces, each image's primary face first."""

    images: list[Path]
    boxes: np.ndarray  # int (N, 4): x, y, width, height
    embeddings: np.ndarray  # float32 (N, 128), of unit length
    qualities: np.ndarray  # float32 (N,), from 0 to 1

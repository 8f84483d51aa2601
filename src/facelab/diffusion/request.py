"""A request for samples. This module does not import torch."""

from typing import NamedTuple

import numpy as np


class SampleRequest(NamedTuple):
    """One row for each of N samples. A model reads only the fields that its conditioning needs.

    Attributes:
        labels: int, (N,). The identities, for a model that is conditioned on labels.
        images: uint8, (N, H, W) or (N, H, W, 3). The images to redraw, or to condition an old prior on.
        redraw_sigma: The noise to add to `images` and remove again. None starts from noise alone.
        embeddings: float32, (N, 128). The identities, for a model that is conditioned on embeddings.
        mean_images: Like `images`. The identity's mean face, toward which the expected face is moved.
        mean_weights: float32, (N,), from 0 to 1. How far it is moved.
        first_index: The number of the first sample's random stream, if this continues an earlier request.
    """

    labels: np.ndarray
    seed: int = 0
    images: np.ndarray | None = None
    redraw_sigma: float | None = None
    embeddings: np.ndarray | None = None
    mean_images: np.ndarray | None = None
    mean_weights: np.ndarray | None = None
    first_index: int = 0

    def select_rows(self, rows: slice | np.ndarray) -> SampleRequest:
        """Return the request for some of the samples."""
        return SampleRequest._make(value[rows] if isinstance(value, np.ndarray) else value for value in self)

"""A dataset: cropped gray faces in a NumPy file."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from facelab.data.ingest.face_loader import load_faces_from_arrays


@dataclass(frozen=True)
class NpzFaces:
    path: str | Path

    def load(self, crop):
        with np.load(self.path) as arrays:
            images, labels = arrays["images"], arrays["labels"]
        names = [f"{label}/{index}" for index, label in enumerate(labels)]
        return load_faces_from_arrays(
            images, names, replace(crop, method="none") if crop.method == "auto" else crop
        )

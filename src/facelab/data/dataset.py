"""A source of faces with its train/test split, shared by training and evaluation."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facelab.data.faces import Faces
from facelab.data.identity_groups import IdentityGroups
from facelab.data.ingest.directory_layout import infer_directory_splits
from facelab.data.sources.bundled import Source
from facelab.data.splits.csv_split import read_split_assignments
from facelab.data.splits.partition import require_valid_split, sample_shot_mask, sample_test_mask
from facelab.errors import require, require_choice, require_count, require_number
from facelab.vision.alignment import Crop
from facelab.vision.geometry import Size

logger = logging.getLogger(__name__)

_MAX_SEED = 2**32 - 1  # the limit of `np.random.RandomState`


class Split(NamedTuple):
    train: Faces
    test: Faces


@dataclass
class Dataset:
    """A `source` and the `data.*` config that crops and splits it.

    The split comes from `split_file`, else from train and test directories, else from `seed`.

    Attributes:
        crop: The method of the default crop; `size` and `color` are its other fields (see `Crop`).
        test_size: The fraction of the images that a seeded split tests on.
        stratify: Whether that fraction holds for each identity.
        shots: If set, the number of training images to keep for each identity.
        groups_file: A CSV that assigns identities to groups, for per-group metrics.
    """

    source: Source
    seed: int = 0
    crop: str = "auto"
    size: Size = (64, 48)
    test_size: float = 0.25
    stratify: bool = True
    split_file: str | Path | None = None
    shots: int | None = None
    color: bool = False
    groups_file: str | Path | None = None
    _splits: dict[Crop, Split] = field(default_factory=dict, init=False, repr=False, compare=False)
    _unused: dict[Crop, Faces] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        self.base_crop = Crop(self.crop, self.size, self.color)
        require_count("seed", self.seed, minimum=0)
        require_number("seed", self.seed, 0, _MAX_SEED)
        require_number("data.test_size", self.test_size, 0.01, 0.99)
        require_choice("data.stratify", self.stratify, (True, False))
        if self.shots is not None:
            require_count("data.shots", self.shots)
        if self.split_file is not None:
            self.split_file = str(Path(str(self.split_file)).expanduser())
            require(Path(self.split_file).is_file(), f"there is no split file at {self.split_file}")
        self.identity_groups = None
        if self.groups_file is not None:
            self.identity_groups = IdentityGroups.from_csv(Path(str(self.groups_file)).expanduser())

    def split(self, crop: Crop | None = None) -> Split:
        """Return the training and test faces. Each split has the same images for any `crop`."""
        crop = crop or self.base_crop
        if crop not in self._splits:
            faces = self.source.load(crop)
            train, test = self._splits[crop] = self._split_faces(faces)
            self._unused[crop] = faces[~np.isin(faces.groups, np.r_[train.groups, test.groups])]
        return self._splits[crop]

    def get_unused(self, crop: Crop) -> Faces:
        """Return the images that `shots` or `split_file` excludes, and that duplicate none in a split."""
        self.split(crop)
        return self._unused[crop]

    def _split_faces(self, faces: Faces) -> Split:
        if self.split_file:
            splits = read_split_assignments(faces, Path(self.split_file))
            train, test = faces[splits == "train"], faces[splits == "test"]
        elif (directory_splits := infer_directory_splits(faces.names.tolist())) is not None:
            train, test = faces[directory_splits == "train"], faces[directory_splits == "test"]
            require_valid_split(train, test, "the split into directories")
            logger.info(
                f"The directories define the split: {len(train):,} training and {len(test):,} test images."
            )
        else:
            test_mask = sample_test_mask(faces, self.test_size, self.seed, stratify=self.stratify)
            train, test = faces[~test_mask], faces[test_mask]
            require(
                set(test.people) <= set(train.people),
                f"seed={self.seed} leaves an identity with no training image: use data.stratify=true",
            )
        require(len(train.classes) >= 2, "the training images must show two or more identities")
        if self.shots:
            train = train[sample_shot_mask(train, self.shots, self.seed)]
        return Split(train, test)

"""The data of an identification experiment: its split, and the images that nothing may learn from."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from facelab.augmentation.resources import get_generator_crop
from facelab.console import format_list
from facelab.data.dataset import Dataset, Split
from facelab.data.duplicates.search import HeldOut
from facelab.data.faces import Faces, FaceSelection
from facelab.data.sources.directory import DirectorySource
from facelab.data.sources.external import load_impostor_candidates, load_impostor_faces
from facelab.errors import require
from facelab.features.base import Embedder
from facelab.recognition.enrollment.comparison import embed_for_comparison
from facelab.recognition.enrollment.label_noise import filter_label_noise
from facelab.training.devices import DeviceConfig
from facelab.vision.alignment import Crop
from facelab.vision.corruption import Corruption, get_reference_crop


@dataclass(frozen=True)
class ExperimentData:
    """A dataset as `embedder` needs it. Each part is loaded on first use."""

    dataset: Dataset
    embedder: Embedder
    impostor_source: Path | str | None = None  # a directory, or "lfw"
    devices: DeviceConfig | None = None  # for a face network's check of the labels

    @cached_property
    def split(self) -> Split:
        """The faces that the embedder gets, without mislabeled training images."""
        return self._load_split(self._crop)

    @cached_property
    def generator_split(self) -> Split:
        """The same images, cropped for a generator."""
        return self._load_split(get_generator_crop(self.dataset.base_crop, self._crop))

    @cached_property
    def impostors(self) -> Faces | None:
        return load_impostor_faces(self.impostor_source, *self.split) if self.impostor_source else None

    @cached_property
    def held_out(self) -> HeldOut:
        """The impostors, and every image of the dataset outside the training set."""
        unfiltered = self.dataset.split(self._crop).train
        image_sets = {
            "test images": self.split.test,
            "impostor images": self.impostors,
            "images that data.shots or data.split_file excludes": self.dataset.get_unused(self._crop),
            "images that are excluded as mislabeled": unfiltered[
                ~np.isin(unfiltered.groups, self.split.train.groups)
            ],
        }
        return {description: faces for description, faces in image_sets.items() if faces}

    def load_probes(self, corruption: Corruption) -> tuple[Faces, Faces | None]:
        """Return the test set and any impostors, after `corruption`."""
        test, impostors = self.split.test, self.impostors
        if not corruption:
            return test, impostors
        crop = get_reference_crop(test.crop)
        if impostors and self.impostor_source:
            impostors = _corrupt_faces(
                impostors, load_impostor_candidates(self.impostor_source, crop), corruption
            )
        return _corrupt_faces(test, self.dataset.source.load(crop), corruption), impostors

    @property
    def _crop(self) -> Crop:
        return self.embedder.get_crop(self.dataset.base_crop)

    @cached_property
    def _face_selection(self) -> FaceSelection:
        """Only a user's own directories are checked for label noise, and never their test images."""
        if not isinstance(self.dataset.source, DirectorySource):
            return {}
        embedder = self.embedder.with_resources(
            dict.fromkeys(self.embedder.needs & {"devices"}, self.devices)
        )
        train = embed_for_comparison(self.dataset.split(self._crop).train, embedder)
        selection = filter_label_noise(train, self.embedder).selection
        dropped = np.setdiff1d(train.people, train.select_faces(selection).people).tolist()
        require(
            not dropped, f"split the directory of {format_list(dropped)}, which seems to hold two identities"
        )
        return selection

    def _load_split(self, crop: Crop) -> Split:
        train, test = self.dataset.split(crop)
        return Split(train.select_faces(self._face_selection), test)


def _corrupt_faces(faces: Faces, references: Faces, corruption: Corruption) -> Faces:
    """Return `faces` after `corruption`. `references` include their images, in the reference crop."""
    index_by_hash = {image_hash: index for index, image_hash in enumerate(references.hashes.tolist())}
    images = references.images[[index_by_hash[image_hash] for image_hash in faces.hashes.tolist()]]
    return replace(faces, images=corruption.corrupt_faces(images, faces.hashes.tolist(), faces.crop))

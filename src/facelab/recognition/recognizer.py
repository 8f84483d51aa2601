"""From a directory of labeled images to names for the faces in new ones."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from facelab import features
from facelab.console import format_list
from facelab.data.faces import EmbeddedFaces, Faces, FaceSet
from facelab.data.ingest.discovery import normalize_name
from facelab.data.ingest.identity_names import get_name_key
from facelab.data.sources.cohort import load_cohort
from facelab.data.sources.directory import DirectorySource
from facelab.errors import FacelabError, require, require_choice, require_number
from facelab.features.base import Embedder, convert_to_embedder
from facelab.recognition.enrollment.gallery import EnrolledImages, concatenate_faces
from facelab.recognition.enrollment.label_noise import filter_label_noise
from facelab.recognition.enrollment.updates import load_new_faces
from facelab.recognition.image_inputs import ImageInput, PathInput, iterate_paths
from facelab.recognition.inference import identify_faces, reject_reserved_name
from facelab.recognition.model import Model
from facelab.recognition.networks import DEFAULT_NETWORK, get_face_network
from facelab.recognition.open_set.rejection import CalibratedModel, RejectionConfig, calibrate_gallery
from facelab.recognition.results import Match
from facelab.recognition.serialization.recognizer_file import (
    RecognizerState,
    read_recognizer,
    write_recognizer,
)
from facelab.vision.alignment import Crop


class Recognizer:
    """Identifies the faces in images, and calls impostors `unknown`.

    Args:
        extractor: Any of `facelab.features`. By default SFace, or `Fusion()` if `crop` is not aligned.
        crop: `auto`, `aligned`, `box` or `none`.
        false_accept_rate: The largest fraction of impostors that may be given a name.
        augment: None, `flip`, `geometric` or `diffusion`.
        classifier: Replaces the matcher that suits the extractor.
        auxiliary: What `CNN()` is pretrained on: a directory of other identities, or `lfw`, which is
            downloaded if need be. It is not saved.
    """

    def __init__(
        self,
        extractor: Any = None,
        *,
        crop: str = "auto",
        false_accept_rate: float = 0.01,
        augment: str | None = None,
        classifier: Any = None,
        auxiliary: str | PathLike[str] | None = None,
    ) -> None:
        self.extractor = extractor
        self.crop = crop
        self.false_accept_rate = false_accept_rate
        self.augment = augment
        self.classifier = classifier
        self.auxiliary = auxiliary
        self.model_: Model | None = None
        self.image_hashes_: dict[str, list[str]] = {}  # the hashes of each identity's images
        self.enrolled_: EnrolledImages | None = None  # None if it cannot be updated
        self.identified_mask_ = np.zeros(0, bool)  # whether each held-out training image got its name
        self.look_alikes_: list[tuple[str, str]] = []  # the pairs that `fit` or `add` could not tell apart

    @property
    def model(self) -> Model:
        if self.model_ is None:
            raise FacelabError("this recognizer is not fitted: call fit or load")
        return self.model_

    @property
    def people(self) -> list[str]:
        """The enrolled identities, sorted."""
        return self.model.people.tolist()

    @property
    def threshold(self) -> float:
        """A face that scores no higher than this is `unknown`."""
        return self.model.threshold

    @threshold.setter
    def threshold(self, value: float) -> None:
        require_number("the threshold", value, -np.inf)
        require(value <= 1, f"the threshold must be at most 1, which is the highest score, not {value:g}")
        self.model_ = replace(self.model, threshold=float(value))

    def fit(self, photos: str | PathLike[str] | Faces | EmbeddedFaces, *, trust_labels: bool = False) -> Self:
        """Enroll the identities in a directory that has a subdirectory for each, replacing any earlier ones.

        Args:
            photos: The directory, or faces whose labels are taken as they are.
            trust_labels: Also enroll the images that do not match their identity's others.
        """
        require_choice("augment", self.augment, (None, "flip", "geometric", "diffusion"))
        base_crop, embedder = Crop(self.crop), self._get_embedder()
        RejectionConfig.check_rate(self.false_accept_rate)
        require(
            "auxiliary" in embedder.needs or self.auxiliary is None,
            "only the cnn extractor is pretrained on auxiliary data",
        )
        look_alikes: list[tuple[str, str]] = []
        if isinstance(photos, Faces | EmbeddedFaces):
            embedder.check_ready()
            faces = photos
        else:
            # A face network's gallery needs only the embeddings, and one image of one identity is enough.
            is_gallery = embedder.is_face_network and self.classifier is None and self.augment is None
            min_count = 1 if is_gallery else 2
            source = DirectorySource(Path(photos), min_faces=min_count, min_identities=min_count)
            embedder.check_ready()
            crop = embedder.get_crop(base_crop)
            faces = source.load_embeddings(crop, embedder) if is_gallery else source.load(crop)
            selection, look_alikes = filter_label_noise(
                faces, embedder, verify=True, trust_labels=trust_labels
            )
            faces = faces.select_faces(selection)
            require(len(faces.classes) >= min_count, f"too few identities remain in {photos}")
        if isinstance(faces, EmbeddedFaces):
            self._enroll_embeddings(faces, embedder, earlier=None)
        else:
            self._train_on_images(faces, embedder)
        self.look_alikes_ = look_alikes
        return self

    def add(self, name: str, photos: PathInput, *, trust_labels: bool = False) -> Self:
        """Enroll a new identity, or more images of an enrolled one, and calibrate the threshold again.

        Args:
            trust_labels: Also enroll the images that do not match the identity's others.
        """
        enrolled, embedder = self._get_enrolled_images(), self.model.embedder
        require(get_name_key(name), "name must not be empty")
        identity = self._find_identity(name) or " ".join(normalize_name(name).split())
        new_faces = load_new_faces(identity, list(iterate_paths(photos)), self.model, enrolled)
        faces = concatenate_faces(enrolled.restore_faces(self.model.crop), new_faces)
        selection, look_alikes = filter_label_noise(
            faces, embedder, verify=True, enrolled=enrolled.hashes.tolist(), trust_labels=trust_labels
        )
        faces = faces.select_faces(selection)
        require(
            not len(new_faces) or len(faces) > len(enrolled.hashes),
            f"these images do not all show {identity}, so nothing was added",
        )
        self._enroll_embeddings(faces, embedder, enrolled, new_faces.hashes.tolist())
        self.look_alikes_ = [pair for pair in look_alikes if identity in pair]
        return self

    def remove(self, name: str) -> Self:
        """Delete all data of an identity, and calibrate the threshold again."""
        enrolled, identity = self._get_enrolled_images(), self._find_identity(name)
        require(identity, f"there is no identity {name}: choose from {format_list(self.people)}")
        require(len(self.people) > 1, f"{identity} is the only enrolled identity: delete its file")
        faces = enrolled.restore_faces(self.model.crop)
        self._enroll_embeddings(faces[faces.people != identity], self.model.embedder, enrolled)
        return self

    def predict(self, photos: ImageInput | Iterable[ImageInput], *, channels: str = "rgb") -> list[Match]:
        """Return a match for each face in a file, a directory, an array of pixels, or a list of these.

        Args:
            channels: The order of an array's colors. OpenCV's is `bgr`.
        """
        return [match for matches in self.stream(photos, channels=channels) for match in matches]

    def stream(
        self, photos: ImageInput | Iterable[ImageInput], *, channels: str = "rgb"
    ) -> Iterator[list[Match]]:
        """Yield the matches of each image as they are found, in bounded memory."""
        require_choice("channels", channels, ("rgb", "bgr"))
        return identify_faces(self.model, photos, channels)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the recognizer to `path`, atomically."""
        params = {name: getattr(self, name) for name in ("classifier", "augment", "false_accept_rate")}
        params["extractor"] = self._get_embedder() if self.extractor is None else self.extractor
        write_recognizer(Path(path), RecognizerState(params, self.model, self.image_hashes_, self.enrolled_))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Return the recognizer that this or an earlier release saved at `path`."""
        state = read_recognizer(Path(path))
        recognizer = cls(crop=state.model.crop.method, **state.params)
        recognizer.model_, recognizer.image_hashes_ = state.model, state.hashes_by_identity
        recognizer.enrolled_ = state.enrolled
        return recognizer

    def _get_embedder(self) -> Embedder:
        if self.extractor is not None:
            return convert_to_embedder(self.extractor)
        return get_face_network(DEFAULT_NETWORK) if self.crop in ("auto", "aligned") else features.Fusion()

    def _get_rejection_config(self, faces: FaceSet) -> RejectionConfig:
        return RejectionConfig(self.false_accept_rate, lambda: load_cohort(faces))

    def _get_enrolled_images(self) -> EnrolledImages:
        if self.model and self.enrolled_:
            return self.enrolled_
        raise FacelabError(
            "this recognizer keeps no embedding of each image, and so cannot be updated: "
            "fit it again, with the sface, dlib or onnx extractor and no augmentation"
        )

    def _find_identity(self, name: str) -> str | None:
        """Return the enrolled spelling of `name`, if there is one."""
        return next((other for other in self.people if get_name_key(other) == get_name_key(name)), None)

    def _enroll_embeddings(
        self,
        faces: EmbeddedFaces,
        embedder: Embedder,
        earlier: EnrolledImages | None,
        added_hashes: Collection[str] = (),
    ) -> None:
        reject_reserved_name(faces.classes)
        self._store_model(calibrate_gallery(faces, embedder, self._get_rejection_config(faces)), faces)
        self.enrolled_ = EnrolledImages.from_faces(faces, earlier, added_hashes)

    def _train_on_images(self, faces: Faces, embedder: Embedder) -> None:
        from facelab.recognition.enrollment.training import create_pipeline, train_model  # slow to import

        reject_reserved_name(faces.classes)
        pipeline = create_pipeline(embedder, self.classifier, self.augment)
        rejection = self._get_rejection_config(faces)
        self._store_model(train_model(pipeline, faces, Crop(self.crop), self.auxiliary, rejection), faces)

    def _store_model(self, calibrated: CalibratedModel, faces: FaceSet) -> None:
        self.model_, self.identified_mask_ = calibrated
        self.image_hashes_, self.enrolled_, self.look_alikes_ = faces.get_hashes_by_identity(), None, []

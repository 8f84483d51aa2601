"""The interface of an augmenter, and the rule that decides how many images it adds."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from facelab.data.duplicates.search import HeldOut
from facelab.data.faces import Faces
from facelab.data.synthetic import SyntheticFaces
from facelab.diffusion.generator import Generator
from facelab.errors import require, require_choice, require_count, require_number
from facelab.training.devices import DeviceConfig

MAX_SYNTHETIC_IMAGES = 1_000_000
_MAX_IMAGES_FROM_MINIMUM = 7500  # with hundreds of identities, `min_per_person` would swamp the search
_ORIGIN_STREAM = 5  # separates this use of the seed from the others


@dataclass(frozen=True)
class Resources:
    """What a job provides to its components. The optional fields are set only if listed in their `needs`."""

    seed: int = 0
    devices: DeviceConfig = field(default_factory=DeviceConfig)
    auxiliary: Faces | None = None  # other identities, cropped like the training faces
    generator: Generator | None = None
    generator_faces: Faces | None = None  # the training images, cropped as the generator sees them


class MethodSummary(NamedTuple):
    """What results record of an augmenter, so that a report can find its control."""

    method: str
    base: str | None = None  # the method that made the images that the generator did not
    generator_fraction: float | None = None


class GeneratedSamples(NamedTuple):
    """A generator's output, neither filtered nor warped."""

    id: str
    sampling: dict[str, Any]
    faces: SyntheticFaces


@dataclass(frozen=True, kw_only=True)
class Augmenter(ABC):
    """Makes synthetic training images.

    Attributes:
        weight: The sample weight of each, where a real image has 1.
        keep_real: False trains on the synthetic images alone.
    """

    is_generative: ClassVar[bool] = False  # whether a model that has seen every training image makes them
    weight: float = 1.0
    keep_real: bool = True

    def __post_init__(self) -> None:
        require_number("augmentation.weight", self.weight, 1e-6, 1000)
        require_choice("augmentation.keep_real", self.keep_real, (True, False))

    @property
    def kind(self) -> str:
        """Its identifier in results. facelab's own augmenters define one that outlasts their class name."""
        return type(self).__name__.lower()

    @property
    def needs(self) -> frozenset[str]:
        """Which of the resources "auxiliary" and "generator" it uses."""
        return frozenset()

    @abstractmethod
    def make(self, train: Faces, resources: Resources) -> SyntheticFaces:
        """Return synthetic faces, cropped like `train`."""

    def synthetic(self, images: np.ndarray, train: Faces, origins: np.ndarray) -> SyntheticFaces:
        """Label uint8 `images` (N, *train.crop.shape) as made from the rows `origins` (N,) of `train`."""
        return SyntheticFaces(images, train.people[origins], origins, float(self.weight), self.keep_real)

    def describe_method(self, train: Faces, resources: Resources) -> MethodSummary:
        """Return the method that is credited with this augmenter's gain."""
        return MethodSummary(self.kind)

    def get_generated_samples(self, train: Faces, resources: Resources) -> GeneratedSamples:
        """Return the samples whose quality is assessed. Called only if it `is_generative`."""
        raise NotImplementedError

    def get_input_fingerprint(self, train: Faces) -> str | None:
        """Return the fingerprint of the files that it reads, if it reads any."""
        return None

    def require_no_leak(self, train: Faces, held_out: HeldOut) -> None:  # noqa: B027
        """Raise if its images come from outside, and include a held-out image."""


@dataclass(frozen=True, kw_only=True)
class CountedAugmenter(Augmenter):
    """An augmenter that makes any requested number of images. With equal config, all add equally many."""

    amount: float = 2.0  # images added for each training image
    min_per_person: int = 120  # raises the total to this many for each identity
    balance: float = 0.5  # 0 distributes them by the identities' image counts, and 1 equally
    strength: float = 0.7  # of the affine warps

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("augmentation.amount", self.amount, 0.001, 1000)
        require_count("augmentation.min_per_person", self.min_per_person, minimum=0)
        require_number("augmentation.balance", self.balance, 0, 1)
        require_number("augmentation.strength", self.strength, 0, 5)

    def assign_origins(self, train: Faces, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each new image's origin, as a row of `train`, and a flip mask, both sorted by identity.

        An identity's images are used in turn, flipped in every other round, starting with the first.
        """
        labels = train.labels
        image_counts = np.bincount(labels)
        total = max(
            self.amount * len(train), min(self.min_per_person * len(image_counts), _MAX_IMAGES_FROM_MINIMUM)
        )
        require(
            total <= MAX_SYNTHETIC_IMAGES,
            f"augmentation may add at most {MAX_SYNTHETIC_IMAGES:,} images, not {total:,.0f}",
        )
        fractions = (1 - self.balance) * image_counts / len(train) + self.balance / len(image_counts)
        order = np.random.default_rng([seed, _ORIGIN_STREAM]).permutation(len(train))
        origins, rounds = [], []
        for label, count in enumerate(np.maximum(1, np.round(total * fractions)).astype(int)):
            origins.append(np.resize(order[labels[order] == label], count))
            rounds.append(np.arange(count) // image_counts[label])
        return np.concatenate(origins), np.concatenate(rounds) % 2 == 0

"""Augmentation with a generator's samples."""

from dataclasses import asdict, dataclass, fields, replace

import numpy as np

from facelab.augmentation.base import CountedAugmenter, GeneratedSamples, MethodSummary, Resources
from facelab.augmentation.borrowing import borrow_variation
from facelab.augmentation.donors import Donors
from facelab.augmentation.geometric import Geometric
from facelab.augmentation.identity_filter import filter_by_identity
from facelab.augmentation.warping import apply_random_affine
from facelab.data.faces import Faces
from facelab.data.synthetic import SyntheticFaces
from facelab.diffusion.embeddings import create_request
from facelab.diffusion.generator import Generator
from facelab.errors import require, require_choice, require_number
from facelab.storage.archive import Archive
from facelab.storage.cache import CacheEntry

_BASES: dict[str, type[CountedAugmenter]] = {"geometric": Geometric, "donors": Donors}
# For a prior's samples. Both were chosen on auxiliary identities, by `python -m benchmarks.prior`.
_PRIOR_FRACTION = 1 / 3
_PRIOR_WARP_FRACTION = 3 / 7  # of `strength`


@dataclass(frozen=True, kw_only=True)
class Diffusion(CountedAugmenter):
    """Adds a generator's samples, beside images from a `base` method.

    Attributes:
        use: `samples` starts from noise, and `redraw` from noised training images. `borrow` adds real
            images that take on the variation among the samples.
        noise: The σ that `redraw` adds to pixels in [-1, 1].
        fraction: The part of the added images that the generator makes. None is all, except for a prior.
        filter: Whether to apply the identity filter. None is true, except with identity embeddings.
    """

    kind = "diffusion"
    is_generative = True
    use: str = "samples"
    noise: float = 0.7
    fraction: float | None = None
    base: str = "geometric"
    filter: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("augmentation.use", self.use, ("samples", "redraw", "borrow"))
        require_number("augmentation.noise", self.noise, 0.01, 100)
        require_choice("augmentation.base", self.base, _BASES)
        if self.fraction is not None:
            require_number("augmentation.fraction", self.fraction, 0, 1)
            require(
                self.fraction, f"augmentation.fraction=0 needs no generator: use augmentation={self.base}"
            )
        if self.filter is not None:
            require_choice("augmentation.filter", self.filter, (True, False))

    @property
    def needs(self) -> frozenset[str]:
        return self._create_base().needs | {"generator"}

    def make(self, train: Faces, resources: Resources) -> SyntheticFaces:
        origins, flip_mask = self.assign_origins(train, resources.seed)
        generated_mask = self._select_generated(train, origins, resources)
        generated = self._generate_faces(train, origins[generated_mask], flip_mask[generated_mask], resources)
        if generated_mask.all():
            return generated
        return generated.concatenate(self._create_base().make(train, resources)[~generated_mask])

    def describe_method(self, train: Faces, resources: Resources) -> MethodSummary:
        generator, method = _get_generator(resources), self.use
        if not generator.sampling.use_network:
            method = "gaussian"
        elif method == "samples" and generator.config.conditioning == "embedding":
            method = "finetune" if generator.config.finetune else "prior"
        return MethodSummary(method, self.base, self._get_fraction(generator))

    def get_generated_samples(self, train: Faces, resources: Resources) -> GeneratedSamples:
        generator, origins = _get_generator(resources), self.assign_origins(train, resources.seed)[0]
        origins = origins[self._select_generated(train, origins, resources)]
        faces = self.synthetic(train.crop.convert_images(get_samples(resources, origins)), train, origins)
        return GeneratedSamples(generator.id, asdict(generator.sampling), faces)

    def _generate_faces(
        self, train: Faces, origins: np.ndarray, flip_mask: np.ndarray, resources: Resources
    ) -> SyntheticFaces:
        config, seed = _get_generator(resources).config, resources.seed
        samples = get_samples(resources, origins, self.noise if self.use == "redraw" else None)
        if self.use == "borrow":
            images = borrow_variation(train, samples, origins, flip_mask, self.strength, seed)
        else:
            images = train.crop.convert_images(samples)
        faces = self.synthetic(images, train, origins)
        if self.filter or (self.filter is None and config.conditioning != "embedding"):
            faces = filter_by_identity(faces, train)
        if self.use == "borrow" or not self.strength:
            return faces
        # Warping comes last, so that a sample that the filter has repeated gets a warp of its own.
        strength = self.strength * (_PRIOR_WARP_FRACTION if config.is_prior else 1)
        return replace(faces, images=apply_random_affine(faces.images, flip_mask, strength, seed))

    def _get_fraction(self, generator: Generator) -> float:
        if self.fraction is not None:
            return self.fraction
        is_mixed = generator.config.is_prior and self.use == "samples" and self.keep_real
        return _PRIOR_FRACTION if is_mixed else 1.0

    def _select_generated(self, train: Faces, origins: np.ndarray, resources: Resources) -> np.ndarray:
        """Return a mask of the generator's part: the first of each identity's `origins`, at least one."""
        labels, fraction = train.labels[origins], self._get_fraction(_get_generator(resources))
        positions = np.arange(len(labels)) - np.searchsorted(labels, labels)
        return positions < np.maximum(1, np.round(fraction * np.bincount(labels)))[labels]

    def _create_base(self) -> CountedAugmenter:
        cls = _BASES[self.base]
        values = {field.name: getattr(self, field.name) for field in fields(cls)}
        return cls(**{name: value for name, value in values.items() if value is not None})


def get_samples(resources: Resources, origins: np.ndarray, redraw_sigma: float | None = None) -> np.ndarray:
    """Return the generator's cached uint8 samples, one for the identity of each training row in `origins`."""
    generator = _get_generator(resources)
    assert resources.generator_faces
    request = create_request(generator, resources.generator_faces, origins, resources.seed, redraw_sigma)
    entry = CacheEntry.from_inputs("samples", (), generator.fingerprint, request)
    archive = entry.get_or_build(
        lambda: Archive(arrays={"images": generator.sample(request, resources.devices)})
    )
    return archive.arrays["images"]


def _get_generator(resources: Resources) -> Generator:
    assert resources.generator
    return resources.generator

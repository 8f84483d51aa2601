"""A trained generator and its file format. torch is imported only to sample."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from msgspec import Meta, Struct, convert, field, structs, to_builtins

from facelab.components import DIFFUSION_COMPONENTS, find_identifier
from facelab.diffusion.config import COMPONENT_ROLES, GeneratorConfig, SamplingConfig, list_user_components
from facelab.diffusion.migration import migrate_archive
from facelab.diffusion.request import SampleRequest
from facelab.errors import FacelabError, require
from facelab.storage.archive import Archive, add_prefix
from facelab.storage.fingerprint import compute_code_fingerprint, compute_fingerprint
from facelab.storage.schema import reject_malformed
from facelab.training.checkpoint_files import is_lightning_checkpoint
from facelab.training.devices import DeviceConfig
from facelab.vision.alignment import Crop
from facelab.vision.geometry import resize_images

if TYPE_CHECKING:
    from facelab.diffusion.denoiser import Denoiser

KIND = "generator"
_OPTIONAL_ARRAYS = ("seen_thumbnails", "seen_faces", "templates")


class _Header(Struct):
    """The schema of a generator file's header, with the stored name of each of `Generator`'s fields."""

    id: str
    config: GeneratorConfig
    sampling: SamplingConfig
    crop: Crop
    people: list[str]
    seed: int
    losses: Annotated[list[float], Meta(min_length=1)]
    seconds: float
    train_fingerprint: str = field(name="faces")
    seen_hashes: list[str] = field(name="seen")
    validation_loss: float | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Generator:
    """A denoiser's weights, with a record of the N images and K identities that it was trained on."""

    id: str
    config: GeneratorConfig
    sampling: SamplingConfig
    crop: Crop  # of its samples
    people: list[str]  # the K identities, by label; empty in priors of formats 1 and 2
    seed: int
    losses: list[float]  # of each epoch
    seconds: float  # that training took
    train_fingerprint: str
    seen_hashes: list[str]
    weights: dict[str, np.ndarray]
    validation_loss: float | None = None
    seen_thumbnails: np.ndarray | None = None  # uint8, (N, 576); absent from the shipped prior
    seen_faces: np.ndarray | None = None  # uint8, (N, 64, 48); absent from that and from formats 1 and 2
    templates: np.ndarray | None = None  # (K, 128): each identity's mean embedding, if conditioned on those

    @classmethod
    def load(cls, path: Path, trusted: Collection[str] = ()) -> Self:
        """Read a generator for sampling. Components that are not facelab's must be listed in `trusted`."""
        generator = cls.read(path)
        for name in list_user_components(generator.config, generator.sampling):
            require(
                name in trusted,
                f"{path} needs {name}, which runs only if you name it too: in the diffusion config, or with "
                f"facelab sample --trust {name}",
            )
        return generator

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a generator for inspection, whichever components it names."""
        require(
            not is_lightning_checkpoint(path),
            f"{path} is a Lightning checkpoint, for ckpt_path: give that run's generator.ckpt",
        )
        archive = Archive.load(path, KIND)
        with reject_malformed(path):
            return cls.from_archive(migrate_archive(archive))

    def save(self, path: Path) -> None:
        self.to_archive().save(path, KIND)

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        """Invert `to_archive`."""
        header, weights = read_header(archive), archive.get_arrays("weights")
        arrays: dict[str, Any] = {
            name: archive.arrays[name] for name in _OPTIONAL_ARRAYS if name in archive.arrays
        }
        require(weights, "it has no weights")
        for name, array in arrays.items():
            expected_count = len(header.people if name == "templates" else header.seen_hashes)
            require(len(array) == expected_count, f"{name} has {len(array)} rows, expected {expected_count}")
        return cls(**structs.asdict(header), **arrays, weights=weights)

    def to_archive(self) -> Archive:
        """Return the stored form, which names facelab's components by their stable identifiers."""
        header = to_builtins(_Header(**{name: getattr(self, name) for name in _Header.__struct_fields__}))
        for role in COMPONENT_ROLES:
            target = header["config"][role].pop("_target_")
            header["config"][role]["component"] = find_identifier(DIFFUSION_COMPONENTS, target) or target
        arrays = {name: array for name in _OPTIONAL_ARRAYS if (array := getattr(self, name)) is not None}
        return Archive(header, arrays | add_prefix("weights", self.weights))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that its samples depend on."""
        code = compute_code_fingerprint(__name__, *self.config.modules, *self.sampling.modules)
        return compute_fingerprint(self.weights, self.config, self.sampling, code)

    @property
    def denoiser_weights(self) -> dict[str, np.ndarray]:
        """The weights of a whole denoiser. Where no guide is stored, the network is its own."""
        prefix = "network."
        guide = {
            f"guide.{k.removeprefix(prefix)}": v for k, v in self.weights.items() if k.startswith(prefix)
        }
        return guide | self.weights

    def build_denoiser(self) -> Denoiser:
        from facelab.diffusion.denoiser import Denoiser
        from facelab.training.weights import build_with_seed, load_weights

        shape = (3 if self.crop.color else 1, *self.crop.size)
        denoiser = build_with_seed(0, lambda: Denoiser.from_config(self.config, shape, len(self.people)))
        try:
            return load_weights(denoiser, self.denoiser_weights).eval()
        except RuntimeError as error:
            raise FacelabError(f"generator {self.id} has weights that do not fit its network") from error

    def sample(self, request: SampleRequest, devices: DeviceConfig | None = None) -> np.ndarray:
        """Return the requested images as uint8, shape (N, *crop.shape)."""
        from facelab.diffusion.inference import sample_images

        has_guide = any(name.startswith("guide.") for name in self.weights)
        require(
            has_guide or self.sampling.autoguidance == 1, "the shipped prior has no weights for autoguidance"
        )
        images, mean_images = (
            None if array is None else resize_images(array, self.crop.size)
            for array in (request.images, request.mean_images)
        )
        with (devices or DeviceConfig()).acquire() as allocation:
            request = request._replace(images=images, mean_images=mean_images)
            return sample_images(self.build_denoiser(), self.sampling, allocation, request)


def read_header(archive: Archive) -> _Header:
    """Validate the header of a current-format generator, and turn its identifiers into import paths."""
    config = dict(archive.header["config"])
    for role in COMPONENT_ROLES:
        arguments = dict(config[role])
        name = arguments.pop("component")
        config[role] = arguments | {
            "_target_": DIFFUSION_COMPONENTS[name].import_path if name in DIFFUSION_COMPONENTS else name
        }
    return convert(archive.header | {"config": config}, _Header)

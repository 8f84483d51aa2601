"""Training a generator once, however many jobs need it. torch is imported only on a cache miss."""

import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from math import ceil
from typing import TYPE_CHECKING

from facelab.data.faces import Faces
from facelab.data.splits.validation import sample_validation_mask
from facelab.diffusion.config import GeneratorConfig, SamplingConfig, list_user_components
from facelab.diffusion.embeddings import average_by_label, embed_faces
from facelab.diffusion.generator import KIND, Generator, read_header
from facelab.errors import require
from facelab.storage.archive import Archive
from facelab.storage.cache import CacheEntry, read_cached_headers
from facelab.training.config import TrainerConfig
from facelab.vision.alignment import Crop, convert_to_gray
from facelab.vision.geometry import resize_images

if TYPE_CHECKING:
    from facelab.data.datamodule import FacesDataModule
    from facelab.diffusion.lightning_module import DDPM

_MAX_PASSES_PER_EPOCH = 12  # a handful of images is memorized long before `min_steps_per_epoch`
_SEEN_FACE_SIZE = (64, 48)  # enough for the near-duplicate check


@dataclass(frozen=True)
class GeneratorTraining:
    """One training run, with all that its weights depend on. `prior` is the starting point of fine-tuning."""

    config: GeneratorConfig
    faces: Faces
    seed: int
    trainer: TrainerConfig = field(default_factory=TrainerConfig)
    prior: Generator | None = None

    @cached_property
    def entry(self) -> CacheEntry:
        """Where the trained generator is cached. Its key is the generator's id."""
        data = (self.faces.fingerprint, self.faces.crop, self.seed, self.prior and self.prior.weights)
        return CacheEntry.from_inputs(
            KIND, [__name__, *self.config.modules], self.config, data, self.trainer.cache_inputs
        )

    @property
    def is_cached(self) -> bool:
        return self.entry.path.exists()

    @property
    def crop(self) -> Crop:
        """The crop of the generator's samples."""
        return replace(self.faces.crop, size=self.config.size or self.faces.crop.size)

    def list_cached_alternatives(self) -> list[GeneratorTraining]:
        """Return the runs on the same faces, with another config, whose generators are cached."""
        alternatives = []
        for archive in read_cached_headers(KIND):
            with suppress(KeyError, ValueError):  # another release's entry
                header = read_header(archive)
                other = replace(self, config=header.config)
                if not list_user_components(other.config) and other.entry.key == header.id:
                    alternatives.append(other)
        return alternatives

    def get_generator(self, sampling: SamplingConfig) -> Generator:
        """Return the cached generator, or train it, resuming an interrupted run."""
        return replace(
            Generator.from_archive(self.entry.get_or_build(self._train_generator)), sampling=sampling
        )

    def run_trainer(self) -> tuple[DDPM, float | None]:
        """Train without consulting the cache, and return the module and its last validation loss."""
        from facelab.diffusion.lightning_module import DDPM
        from facelab.training.trainer import fit_module

        datamodule, ddpm = self.create_datamodule(), DDPM(seed=self.seed, **asdict(self.config))
        assert datamodule.train_set
        with self.trainer.devices.acquire():  # for its thread count, which changes the order of sums
            ddpm.initialize_model(datamodule.train_set, self.prior.denoiser_weights if self.prior else None)
        trainer = fit_module(ddpm, datamodule, self.trainer, self.config.epochs, self.entry.resume_path)
        require(ddpm.epoch_losses, "the trainer config allows no training step")
        loss = trainer.callback_metrics.get("val/loss")
        return ddpm, None if loss is None else float(loss)

    def create_datamodule(self) -> FacesDataModule:
        from facelab.data.datamodule import FacesDataModule, ImageSet

        config, faces = self.config, self.faces
        embeddings = embed_faces(faces) if config.conditioning == "embedding" else None
        image_set = ImageSet(resize_images(faces.images, self.crop.size), faces.labels, embeddings)
        validation_mask = sample_validation_mask(faces, config.validation_fraction, self.seed)
        steps_per_pass = ceil((~validation_mask).sum() / config.batch_size)
        return FacesDataModule(
            image_set.select_rows(~validation_mask),
            image_set.select_rows(validation_mask) if validation_mask.any() else None,
            batch_size=config.batch_size,
            seed=self.seed,
            min_steps_per_epoch=min(config.min_steps_per_epoch, _MAX_PASSES_PER_EPOCH * steps_per_pass),
            balance=config.balance,
        )

    def _train_generator(self) -> Archive:
        from facelab.training.weights import export_weights

        start_time, faces = time.perf_counter(), self.faces
        ddpm, validation_loss = self.run_trainer()
        has_embeddings = self.config.conditioning == "embedding"
        return Generator(
            id=self.entry.key,
            config=self.config,
            sampling=SamplingConfig(),
            crop=self.crop,
            people=faces.classes.tolist(),
            seed=self.seed,
            losses=ddpm.epoch_losses,
            validation_loss=validation_loss,
            seconds=time.perf_counter() - start_time,
            train_fingerprint=faces.fingerprint,
            seen_hashes=faces.hashes.tolist(),
            weights=export_weights(ddpm.denoiser),
            seen_thumbnails=faces.thumbnails,
            seen_faces=resize_images(convert_to_gray(faces.images), _SEEN_FACE_SIZE),
            templates=average_by_label(embed_faces(faces), faces.labels) if has_embeddings else None,
        ).to_archive()

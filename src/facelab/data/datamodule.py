"""LightningDataModules over face images that fit in memory."""

from collections.abc import Iterator
from math import ceil
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler

from facelab.data.dataset import Dataset
from facelab.data.faces import Faces
from facelab.data.sources.lfw import LFW
from facelab.data.splits.validation import sample_validation_mask
from facelab.data.tensors import convert_to_tensor
from facelab.errors import require
from facelab.storage.fingerprint import compute_fingerprint
from facelab.vision.geometry import Size


class Batch(NamedTuple):
    images: Tensor  # float32 in [-1, 1], (N, C, H, W)
    labels: Tensor  # int64, (N,)
    embeddings: Tensor  # float32, (N, D); D is 0 unless the model is conditioned on embeddings


class ImageSet(NamedTuple):
    """The arrays behind one data loader."""

    images: np.ndarray  # uint8, (N, H, W) or (N, H, W, 3)
    labels: np.ndarray  # int64, (N,)
    embeddings: np.ndarray | None = None  # float32, (N, D)

    @classmethod
    def from_faces(cls, faces: Faces, classes: np.ndarray) -> Self:
        """Label each face by the index of its identity in the sorted `classes`."""
        return cls(faces.images, np.searchsorted(classes, faces.people))

    def select_rows(self, mask: np.ndarray) -> ImageSet:
        """Return the rows for which the boolean `mask` is true."""
        return ImageSet(
            self.images[mask], self.labels[mask], None if self.embeddings is None else self.embeddings[mask]
        )


class FacesDataModule(LightningDataModule):
    """Serve image sets from the training device, in an order that depends only on `seed` and the epoch.

    Args:
        batch_size: The total over all ranks, which share each batch.
        min_steps_per_epoch: Lengthens an epoch beyond one pass where images are few.
        balance: 0 samples every image equally often, and 1 every label.
    """

    def __init__(
        self,
        train_set: ImageSet | None = None,
        validation_set: ImageSet | None = None,
        batch_size: int = 16,
        seed: int = 0,
        min_steps_per_epoch: int = 1,
        balance: float = 0.0,
    ) -> None:
        super().__init__()
        self.train_set, self.validation_set = train_set, validation_set
        self.batch_size, self.seed = batch_size, seed
        self.min_steps_per_epoch, self.balance = min_steps_per_epoch, balance

    def train_dataloader(self) -> DataLoader:
        assert self.train_set, "call setup() first"
        return self._create_loader(self.train_set, _EpochSampler(self, self.train_set.labels))

    def val_dataloader(self) -> DataLoader | list[DataLoader]:
        return self._create_sequential_loader(self.validation_set) if self.validation_set else []

    def state_dict(self) -> dict[str, Any]:
        """Record the training images in each checkpoint, so that a resumed run can be checked for leaks."""
        assert self.train_set
        if not hasattr(self, "_fingerprint"):
            self._fingerprint = compute_fingerprint(self.train_set.images, self.train_set.labels)
        return {"train_fingerprint": self._fingerprint}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        require(
            not self.train_set or state_dict == self.state_dict(),
            "ckpt_path was trained on other images: use the data config and the seed that it "
            "was trained with",
        )

    def _create_sequential_loader(self, image_set: ImageSet) -> DataLoader:
        return self._create_loader(image_set, torch.arange(len(image_set.images)).split(self.batch_size))

    def _create_loader(self, image_set: ImageSet, index_batches: Any) -> DataLoader:
        dataset = _DeviceDataset(image_set, self.trainer.strategy.root_device if self.trainer else "cpu")
        # With a generator of its own, starting an epoch does not advance the global random state.
        return DataLoader(
            dataset,
            batch_size=None,
            sampler=index_batches,
            generator=torch.Generator(),
            collate_fn=_pass_through,
        )


class LFWDataModule(FacesDataModule):
    """LFW's identities with at least `min_faces` images, aligned, and split as `evaluate.py` splits them.

    Args:
        validation_fraction: The part of the training images that the validation loader gets.
        size: Height and width of the faces.
    """

    def __init__(
        self,
        min_faces: int = 70,
        batch_size: int = 16,
        validation_fraction: float = 0.1,
        seed: int = 0,
        size: Size = (64, 48),
        color: bool = False,
        shots: int | None = None,
    ) -> None:
        super().__init__(batch_size=batch_size, seed=seed)
        self.save_hyperparameters(logger=False)
        self.dataset = Dataset(LFW(min_faces), seed, size=size, color=color, shots=shots)
        self.validation_fraction = validation_fraction

    def prepare_data(self) -> None:
        """Download LFW and the detector if necessary, and cache the aligned faces."""
        self.dataset.source.load(self.dataset.base_crop)

    def setup(self, stage: str | None = None) -> None:
        train, test = self.dataset.split()
        self.classes = train.classes
        validation_mask = sample_validation_mask(train, self.validation_fraction, self.seed)
        self.train_set = ImageSet.from_faces(train[~validation_mask], self.classes)
        if validation_mask.any():
            self.validation_set = ImageSet.from_faces(train[validation_mask], self.classes)
        self.test_set = ImageSet.from_faces(test, self.classes)

    def test_dataloader(self) -> DataLoader:
        return self._create_sequential_loader(self.test_set)


class _DeviceDataset(torch.utils.data.Dataset):
    """Maps a tensor of indices to a whole `Batch`."""

    def __init__(self, image_set: ImageSet, device: torch.device | str) -> None:
        images, labels, embeddings = image_set
        arrays = images, labels, np.zeros((len(images), 0), np.float32) if embeddings is None else embeddings
        self.images, self.labels, self.embeddings = (
            torch.as_tensor(np.require(array, requirements=["C", "W"]), device=device) for array in arrays
        )

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, indices: Tensor) -> Batch:
        return Batch(convert_to_tensor(self.images[indices]), self.labels[indices], self.embeddings[indices])


class _EpochSampler(DistributedSampler):
    """Yields this rank's part of each batch. Lightning calls `set_epoch`, and does not wrap this type."""

    def __init__(self, datamodule: FacesDataModule, labels: np.ndarray) -> None:
        trainer = datamodule.trainer
        world_size, rank = (trainer.world_size, trainer.global_rank) if trainer else (1, 0)
        super().__init__(labels, world_size, rank, seed=datamodule.seed)  # type: ignore[arg-type]
        self.labels, self.batch_size, self.balance = labels, datamodule.batch_size, datamodule.balance
        self.step_count = max(datamodule.min_steps_per_epoch, ceil(len(labels) / self.batch_size))
        self.device = trainer.strategy.root_device if trainer else "cpu"

    def __len__(self) -> int:
        return self.step_count

    def __iter__(self) -> Iterator[Tensor]:
        rng = np.random.default_rng([self.seed, self.epoch])
        index_count, image_count = self.step_count * self.batch_size, len(self.labels)
        if self.balance:
            weights = np.bincount(self.labels)[self.labels] ** -float(self.balance)
            indices = rng.choice(image_count, index_count, p=weights / weights.sum())
        else:
            indices = np.concatenate(
                [rng.permutation(image_count) for _ in range(ceil(index_count / image_count))]
            )
        batches = indices[:index_count].reshape(self.step_count, self.batch_size)
        yield from torch.tensor(batches[:, self.rank :: self.num_replicas], device=self.device)


def _pass_through(batch: Any) -> Any:
    return batch

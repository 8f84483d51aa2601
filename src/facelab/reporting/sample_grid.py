"""A Lightning callback that shows a DDPM's samples during training."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from lightning import Callback, Trainer
from lightning.pytorch.loggers import TensorBoardLogger

from facelab.diffusion.config import SamplingConfig
from facelab.diffusion.request import SampleRequest
from facelab.errors import require_count
from facelab.reporting.image_grid import create_image_grid, save_image
from facelab.vision.geometry import resize_images

_MAX_ROWS, _COLUMNS = 8, 6
_MAX_SAMPLING_STEPS = 20
_TILE_HEIGHT = 128  # pixels


class SampleGrid(Callback):
    """Save a row of samples for each of the first identities as samples/epoch_N.png, and log it.

    Args:
        grid_count: How many grids a run gives, at even intervals. The last is of the final weights.
        sampling: The keys of `diffusion.sampling`.
    """

    def __init__(self, grid_count: int = 5, sampling: dict[str, Any] | None = None) -> None:
        require_count("callbacks.sample_grid.grid_count", grid_count)
        config = SamplingConfig(**sampling or {})
        self.grid_count, self.sampling = (
            grid_count,
            replace(config, steps=min(config.steps, _MAX_SAMPLING_STEPS)),
        )
        self._last_epoch = 0

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        epoch, epoch_count = trainer.current_epoch + 1, module.total_steps // trainer.num_training_batches
        if epoch % max(1, epoch_count // self.grid_count) == 0:
            self._save_grid(trainer, module, epoch)

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        if self._last_epoch < len(module.epoch_losses):
            self._save_grid(trainer, module, len(module.epoch_losses))

    def _save_grid(self, trainer: Trainer, module: Any, epoch: int) -> None:
        self._last_epoch = epoch
        if not trainer.is_global_zero:
            return
        _, labels, embeddings = trainer.datamodule.train_set  # type: ignore[attr-defined]
        indices = np.unique(labels, return_index=True)[1][:_MAX_ROWS].repeat(_COLUMNS)
        request = SampleRequest(
            labels[indices], embeddings=None if embeddings is None else embeddings[indices]
        )
        samples = module.sample_request(request, self.sampling)
        tiles = resize_images(samples, (_TILE_HEIGHT, _TILE_HEIGHT * samples.shape[2] // samples.shape[1]))
        grid = create_image_grid(tiles.reshape(-1, _COLUMNS, *tiles.shape[1:]))
        save_image(Path(trainer.default_root_dir, "samples", f"epoch_{epoch:04}.png"), grid)
        for logger in trainer.loggers:
            if isinstance(logger, TensorBoardLogger):
                logger.experiment.add_image(
                    "samples", np.atleast_3d(grid), trainer.global_step, dataformats="HWC"
                )
            elif hasattr(logger, "log_image"):
                logger.log_image("samples", [grid], step=trainer.global_step)

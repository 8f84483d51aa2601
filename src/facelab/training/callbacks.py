"""Lightning callbacks for weight averaging, progress and exact resumption."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar

from facelab.console import track_progress
from facelab.errors import require_number

logger = logging.getLogger(__name__)


class EMA(Callback):
    """Keep `module.ema_network` at a moving average of `module.network`.

    The decay at step t is (1 - 1/t)^exponent (Karras et al., 2024, §3.1), so the average spans the last few
    percent of a run of any length. With `enabled=False`, the weights are copied instead.
    """

    def __init__(self, enabled: bool = True, exponent: float = 18) -> None:
        require_number("callbacks.ema.exponent", exponent, 0)
        self.enabled, self.exponent = enabled, exponent

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._last_step = trainer.global_step
        self._averages, self._weights = (
            list(module.ema_network.parameters()),
            list(module.network.parameters()),
        )
        self._buffer_pairs = list(zip(module.ema_network.buffers(), module.network.buffers(), strict=True))

    @torch.no_grad()
    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if trainer.global_step == self._last_step:  # gradients are still being accumulated
            return
        self._last_step = step = trainer.global_step
        decay = (1 - 1 / step) ** self.exponent if self.enabled else 0.0
        torch._foreach_lerp_(self._averages, self._weights, 1 - decay)
        for target, source in self._buffer_pairs:  # such as BatchNorm's running statistics
            target.copy_(source)


class StderrProgressBar(ProgressBar):
    """One bar over all steps, on stderr, which updates rarely when stderr is a log file."""

    def __init__(self, label: str = "Training") -> None:
        super().__init__()
        self.label, self._is_enabled = label, True

    def disable(self) -> None:
        self._is_enabled = False

    def enable(self) -> None:
        self._is_enabled = True

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        total, disable = trainer.estimated_stepping_batches, not self._is_enabled
        self._bar = track_progress(
            None, self.label, total=total, initial=trainer.global_step, unit=" steps", disable=disable
        )

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        self._bar.update(trainer.global_step - self._bar.n)

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._bar.set_postfix(trainer.progress_bar_metrics, refresh=False)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._bar.close()


class EpochSeed(Callback):
    """Seed torch from `seed`, the epoch and the rank. Lightning restores no random state on resuming."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        sequence = np.random.SeedSequence([self.seed, trainer.current_epoch, trainer.global_rank])
        torch.manual_seed(int(sequence.generate_state(1)[0]))


class ResumeCheckpoint(Checkpoint):
    """Overwrite `path` after each epoch, so that an interrupted command continues when it is run again."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.current_epoch and trainer.is_global_zero:
            logger.info(f"Training is resuming after epoch {trainer.current_epoch}.")

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        trainer.save_checkpoint(self.path, weights_only=False)

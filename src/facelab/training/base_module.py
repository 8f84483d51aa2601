"""The base class of the LightningModules that facelab trains."""

import logging
from math import inf
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from facelab.data.datamodule import Batch
from facelab.errors import require
from facelab.training.cuda_graph import CudaGraphRunner
from facelab.training.precision import disable_autocast

logger = logging.getLogger(__name__)

# By device type. Compiling takes half a minute, and saves 40% of a large step.
_MIN_IMAGES_TO_COMPILE = {"cuda": 1_000_000}


class TrainingModule(LightningModule):
    """Minimize `compute_loss` under a trapezoidal learning rate, and log `train/loss`.

    On one GPU, the forward and backward passes are replayed as one CUDA graph.

    Args:
        warmup_fraction: The part of the run in which the learning rate rises from 0.
        decay_fraction: The part at the end in which it falls to 0.
    """

    network: nn.Module
    supports_cuda_graph = True  # whether `compute_loss` meets the requirements of `CudaGraphRunner`

    def __init__(self, warmup_fraction: float, decay_fraction: float) -> None:
        super().__init__()
        self.warmup_fraction, self.decay_fraction = warmup_fraction, decay_fraction
        self.epoch_losses: list[float] = []
        self.total_steps = inf
        self._graph_runner: CudaGraphRunner[Tensor] | None = None

    def compute_loss(self, batch: Batch) -> Tensor:
        """Return the scalar training loss of `batch`."""
        raise NotImplementedError

    def create_optimizer(self) -> Optimizer:
        """Return the optimizer, with its peak learning rates."""
        raise NotImplementedError

    def configure_optimizers(self) -> Any:
        self.total_steps, optimizer = self.trainer.estimated_stepping_batches, self.create_optimizer()
        scheduler = LambdaLR(optimizer, lambda step: self._get_learning_rate_factor(step))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        for name, tensor in self.state_dict().items():
            if isinstance(saved := checkpoint["state_dict"].get(name), Tensor):
                require(
                    saved.shape == tensor.shape,
                    f"the checkpoint is of other data or another network: its {name} has the shape "
                    f"{tuple(saved.shape)}, not {tuple(tensor.shape)}",
                )

    def on_fit_start(self) -> None:
        self.to(memory_format=torch.channels_last)

    def on_train_start(self) -> None:
        trainer = self.trainer
        # A replay overwrites the gradients, so they cannot be accumulated, scaled or reduced across ranks.
        is_plain_step = trainer.world_size == trainer.accumulate_grad_batches == 1 and trainer.scaler is None
        if self.supports_cuda_graph and is_plain_step and self.device.type == "cuda":
            self._graph_runner = CudaGraphRunner(self._compute_gradients)
        image_count = self.total_steps * getattr(trainer.datamodule, "batch_size", 1)  # type: ignore[attr-defined]
        if image_count > _MIN_IMAGES_TO_COMPILE.get(self.device.type, inf) and _can_compile(self.device):
            self.network.compile()

    def on_train_epoch_start(self) -> None:
        self._step_losses: list[Tensor] = []

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        loss = self._graph_runner(*batch).clone() if self._graph_runner else self.compute_loss(batch)
        self._step_losses.append(loss.detach())
        self.log("train/loss", loss, batch_size=len(batch.images))
        return loss

    def optimizer_zero_grad(self, epoch: int, batch_idx: int, optimizer: Optimizer) -> None:
        if not self._graph_runner:
            optimizer.zero_grad()

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        if not self._graph_runner:
            loss.backward(*args, **kwargs)

    def on_train_epoch_end(self) -> None:
        if not getattr(self, "_step_losses", None):  # a resumed run first ends the checkpoint's epoch
            return
        loss = float(self.trainer.strategy.reduce(torch.stack(self._step_losses).mean()))
        require(
            loss < inf,
            f"the training loss became NaN in epoch {self.current_epoch + 1}: lower the learning rate",
        )
        self.epoch_losses.append(loss)
        self.log("train/epoch_loss", loss, prog_bar=True)

    def on_train_end(self) -> None:
        self._graph_runner = None

    def get_extra_state(self) -> list[float]:
        """Put the loss history in the state dict, which survives both resuming and spawned ranks."""
        return list(self.epoch_losses)

    def set_extra_state(self, state: list[float]) -> None:
        self.epoch_losses = list(state)

    def _compute_gradients(self, *batch: Tensor) -> Tensor:
        """Run the forward and backward passes, and return the detached loss."""
        self.zero_grad()
        loss = self.compute_loss(Batch(*batch))
        with disable_autocast(self.device):
            loss.backward()
        return loss.detach()

    def _get_learning_rate_factor(self, step: int) -> float:
        if not 0 < self.total_steps < inf:
            return 1.0
        rising = (step + 1) / max(1.0, self.warmup_fraction * self.total_steps)
        return min(rising, 1.0, (self.total_steps - step) / (self.decay_fraction * self.total_steps))


def _can_compile(device: torch.device) -> bool:
    """Return whether `torch.compile` works. It needs a C compiler and, on a GPU, Triton."""
    try:
        torch.compile(lambda x: x.sin() + 1)(torch.ones(8, device=device))
    except Exception as error:  # its errors share no base class
        logger.warning(f"Training without torch.compile, which fails here ({type(error).__name__}).")
        return False
    return True

"""What a Lightning Trainer is built from. This module does not import torch."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from facelab.storage.fingerprint import compute_file_checksum
from facelab.training.devices import DeviceConfig

if TYPE_CHECKING:
    from lightning import Callback
    from lightning.pytorch.loggers import Logger

# Trainer arguments that change what a run displays or where it runs, but not what it learns.
_NEUTRAL_OPTIONS = {
    "default_root_dir",
    "enable_checkpointing",
    "enable_model_summary",
    "enable_progress_bar",
    "log_every_n_steps",
    "num_nodes",
    "num_sanity_val_steps",
    "profiler",
    "strategy",
}


@dataclass(frozen=True)
class TrainerConfig:
    """Devices, arguments, callbacks and loggers of one training run.

    Attributes:
        options: Further keyword arguments of `lightning.Trainer`.
        create_callbacks: Called only to train, as is `create_loggers`. None gives a progress bar.
        callback_key: Identifies the callbacks that may change the weights, for cache keys.
        ckpt_path: A Lightning checkpoint to resume from.
    """

    devices: DeviceConfig = field(default_factory=DeviceConfig)
    options: dict[str, Any] = field(default_factory=dict)
    create_callbacks: Callable[[], list[Callback]] | None = None
    create_loggers: Callable[[], list[Logger]] = list
    callback_key: str | None = None
    ckpt_path: Path | None = None

    @property
    def cache_inputs(self) -> list[Any]:
        """What the weights depend on, except devices: a CPU job must find a GPU job's model."""
        options = {name: value for name, value in self.options.items() if name not in _NEUTRAL_OPTIONS}
        return [options, self.callback_key, self.ckpt_path and compute_file_checksum(self.ckpt_path)]

    @property
    def affects_weights(self) -> bool:
        """Whether a run with this config may learn other weights than a run with the default one."""
        return any(self.cache_inputs)


def get_node_rank(node_count: Any) -> int:
    """Return this machine's index in a run with `node_count` above 1, and otherwise 0."""
    if node_count in (None, 1):
        return 0
    return int(os.environ.get("NODE_RANK") or os.environ.get("SLURM_NODEID") or 0)

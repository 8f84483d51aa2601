"""Device selection for training and inference. torch is imported only when a device is acquired."""

import logging
import multiprocessing
import os
import socket
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import joblib
from filelock import FileLock, Timeout

from facelab.errors import require, require_choice, require_count
from facelab.storage.locations import get_cache_directory
from facelab.storage.permissions import create_private_directory

if TYPE_CHECKING:
    import torch

logger = logging.getLogger(__name__)

_ACCELERATORS = ("auto", "cpu", "gpu", "cuda", "mps")
_PRECISIONS = ("auto", "32-true", "bf16-mixed", "16-mixed")
_PRECISION_SHORTHANDS = {"32": "32-true", "bf16": "bf16-mixed", "16": "16-mixed"}
_ALL_DEVICES = ("auto", -1)
_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class DeviceAllocation:
    """The devices that one job holds, and the Lightning precision to run them in."""

    accelerator: str  # cpu, cuda or mps
    indices: tuple[int, ...]  # of the GPUs; on a CPU, one entry for each process
    precision: str

    @property
    def device(self) -> torch.device:
        """The first device, which runs inference."""
        import torch

        return torch.device(f"cuda:{self.indices[0]}" if self.accelerator == "cuda" else self.accelerator)

    @contextmanager
    def inference_mode(self) -> Iterator[None]:
        """Disable gradients, and enable autocast if the precision is mixed."""
        import torch

        dtypes = {"bf16-mixed": torch.bfloat16} | (
            {} if self.accelerator == "cpu" else {"16-mixed": torch.half}
        )
        dtype = dtypes.get(self.precision)
        with torch.no_grad(), torch.autocast(self.accelerator, dtype, enabled=dtype is not None):
            yield


@dataclass(frozen=True)
class DeviceConfig:
    """The `trainer` keys that apply to every network, with the meanings that Lightning gives them."""

    accelerator: str = "auto"
    devices: int | str | list[int] = 1
    precision: int | str = "auto"

    def __post_init__(self) -> None:
        require_choice("trainer.accelerator", self.accelerator, _ACCELERATORS)
        if isinstance(self.devices, list) and self.devices:
            for index in self.devices:
                require_count("each index in trainer.devices", index, minimum=0)
        elif self.devices not in _ALL_DEVICES:
            require_count("trainer.devices", self.devices)
        object.__setattr__(self, "precision", _PRECISION_SHORTHANDS.get(str(self.precision), self.precision))
        require_choice("trainer.precision", self.precision, _PRECISIONS)

    @contextmanager
    def acquire(self) -> Iterator[DeviceAllocation]:
        """Hold the CPU or the requested GPUs, after waiting for other workers of the same sweep.

        Networks use every core under any launcher, because the thread count changes the order of sums.
        """
        import torch

        accelerator, thread_count = self._select_accelerator(), torch.get_num_threads()
        groups = self._list_device_groups(accelerator)
        with _acquire_slot(accelerator, len(groups)) as slot:
            if _is_worker_process():
                torch.set_num_threads(joblib.cpu_count(only_physical_cores=True))
            try:
                yield DeviceAllocation(accelerator, groups[slot], self._select_precision(accelerator))
            finally:
                torch.set_num_threads(thread_count)

    def _select_accelerator(self) -> str:
        import torch

        requested = self.accelerator
        available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
        if requested not in ("cpu", "mps") and available["cuda"] and (error := _get_cuda_error()):
            require(requested == "auto", f"trainer.accelerator={requested}, but {error}")
            _warn_once(f"Using the CPU, because {error}")
            available["cuda"] = False
        candidates = {"auto": ("cuda", "mps", "cpu"), "gpu": ("cuda", "mps")}.get(requested, (requested,))
        usable = [name for name in candidates if available[name]]
        require(usable, f"trainer.accelerator={requested}, but torch finds no such device")
        return usable[0]

    def _list_device_groups(self, accelerator: str) -> list[tuple[int, ...]]:
        """Return the disjoint sets of device indices on which jobs can run at the same time."""
        import torch

        gpu_count = torch.cuda.device_count() if accelerator == "cuda" else 0
        if isinstance(self.devices, list):
            groups = [tuple(self.devices)] if max(self.devices) < gpu_count else []
        else:
            size = max(1, gpu_count) if self.devices in _ALL_DEVICES else int(self.devices)
            starts = range(0, gpu_count - size + 1, size) if gpu_count else [0]
            groups = [tuple(range(start, start + size)) for start in starts]
        require(groups, f"trainer.devices={self.devices}, but there are {gpu_count} GPUs")
        return groups

    def _select_precision(self, accelerator: str) -> str:
        import torch

        if self.precision != "auto":
            return str(self.precision)
        if accelerator == "cuda":
            has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        else:  # emulated bfloat16 is several times slower than float32
            has_bfloat16 = accelerator == "cpu" and torch.cpu._is_avx512_bf16_supported()
        return "bf16-mixed" if has_bfloat16 else "32-true"


_warn_once = cache(logger.warning)


@cache
def _get_cuda_error() -> str:
    """Return why a kernel fails on the GPU, or "". torch also lists GPUs that it has no kernels for."""
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):
            (torch.ones(1, device="cuda") + 1).item()
    except RuntimeError as error:
        return f"this torch build cannot run on the GPU ({str(error).strip().splitlines()[0]})"
    return ""


def _is_worker_process() -> bool:
    return multiprocessing.parent_process() is not None


@contextmanager
def _acquire_slot(accelerator: str, slot_count: int) -> Iterator[int]:
    """Yield the index of a slot that no sibling worker process holds."""
    if not _is_worker_process():
        yield 0
        return
    create_private_directory(get_cache_directory())
    directory = get_cache_directory() / "devices" / f"{socket.gethostname()}-{os.getppid()}"
    directory.mkdir(parents=True, exist_ok=True)
    while True:
        for slot in range(slot_count):
            try:
                lock = FileLock(directory / f"{accelerator}{slot}").acquire(blocking=False)
            except Timeout:
                continue
            with lock:
                yield slot
            return
        time.sleep(_POLL_SECONDS)

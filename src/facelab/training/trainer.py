"""Building a Lightning Trainer from a `TrainerConfig`, and running it reproducibly."""

import io
import logging
import multiprocessing
import os
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException

from facelab.data.datamodule import FacesDataModule
from facelab.errors import FacelabError, require
from facelab.storage.atomic_write import write_atomically
from facelab.training.base_module import TrainingModule
from facelab.training.callbacks import EpochSeed, ResumeCheckpoint, StderrProgressBar
from facelab.training.config import TrainerConfig, get_node_rank
from facelab.training.devices import DeviceAllocation

logger = logging.getLogger(__name__)

_SIGTERM_EXIT_CODE = 143


def fit_module(
    module: TrainingModule,
    datamodule: FacesDataModule,
    config: TrainerConfig,
    max_epochs: int,
    resume_path: Path,
) -> Trainer:
    """Train `module`, and return the Trainer.

    A checkpoint is written to `resume_path` after each epoch. If one is there already, training continues
    from it, in preference to `config.ckpt_path`.
    """
    with config.devices.acquire() as allocation, _isolate_global_state():
        callbacks = [EpochSeed(datamodule.seed), *_select_callbacks(config), ResumeCheckpoint(resume_path)]
        trainer = _create_trainer(config, allocation, callbacks, max_epochs)
        require(
            trainer.world_size <= datamodule.batch_size,
            f"{trainer.world_size} devices cannot share a batch_size of {datamodule.batch_size}",
        )
        if trainer.world_size > 1:  # a joblib worker's start method is "loky", which spawned ranks lack
            multiprocessing.set_start_method("spawn", force=True)
        ckpt_path = resume_path if _is_intact(resume_path) else config.ckpt_path
        try:
            trainer.fit(module, datamodule=datamodule, ckpt_path=ckpt_path, weights_only=True)
        except torch.multiprocessing.ProcessRaisedException as error:  # its text is a rank's whole traceback
            raise FacelabError(str(error).strip().splitlines()[-1].split("FacelabError: ")[-1]) from error
        except MisconfigurationException as error:
            raise FacelabError(f"invalid trainer config: {error}") from error
        except SIGTERMException:
            raise SystemExit(_SIGTERM_EXIT_CODE) from None  # Lightning would exit with 0
        except SystemExit as stop:  # how Lightning propagates Ctrl-C
            raise stop.__context__ if isinstance(stop.__context__, KeyboardInterrupt) else stop from None
    return trainer


def _select_callbacks(config: TrainerConfig) -> list[Callback]:
    """Return the configured callbacks, except those that a Trainer argument disables."""
    switches = {"enable_checkpointing": Checkpoint, "enable_progress_bar": ProgressBar}
    disabled = tuple(cls for name, cls in switches.items() if not config.options.get(name, True))
    callbacks = config.create_callbacks() if config.create_callbacks else [StderrProgressBar()]
    return [callback for callback in callbacks if not isinstance(callback, disabled)]


def _create_trainer(
    config: TrainerConfig, allocation: DeviceAllocation, callbacks: list[Callback], max_epochs: int
) -> Trainer:
    node_count, device_count = config.options.get("num_nodes", 1), len(allocation.indices)
    if node_count > 1:
        _configure_rendezvous(node_count)
    defaults: dict[str, Any] = {
        "max_epochs": max_epochs,
        # Plain `ddp` would run the whole command line again, sweep included.
        "strategy": "ddp_spawn" if node_count * device_count > 1 else "auto",
        "enable_model_summary": False,
    }
    fixed: dict[str, Any] = {
        "accelerator": allocation.accelerator,
        "devices": list(allocation.indices) if allocation.accelerator == "cuda" else device_count,
        "precision": allocation.precision,
        # Under Slurm too, each node runs one task, which starts its own ranks.
        "plugins": [LightningEnvironment(), _AtomicCheckpointIO()],
        "callbacks": callbacks,
        "logger": config.create_loggers() or False,
        "enable_checkpointing": True,
        "enable_progress_bar": any(isinstance(callback, ProgressBar) for callback in callbacks),
    }
    try:
        return Trainer(**defaults | config.options | fixed)
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise FacelabError(f"invalid trainer config: {error}") from error


def _configure_rendezvous(node_count: int) -> None:
    """Set the environment variables through which the nodes of one run find each other."""
    if SLURMEnvironment.detect():
        slurm = SLURMEnvironment(auto_requeue=False)
        address = {"MASTER_ADDR": slurm.main_address, "MASTER_PORT": str(slurm.main_port)}
        os.environ.update(address, NODE_RANK=str(get_node_rank(node_count)))
    require(
        os.environ.keys() >= {"MASTER_ADDR", "MASTER_PORT", "NODE_RANK"},
        "trainer.num_nodes above 1 needs Slurm, or MASTER_ADDR, MASTER_PORT and NODE_RANK on every node",
    )


class _AtomicCheckpointIO(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        buffer = io.BytesIO()  # torch's file writer reports a full disk as a RuntimeError
        torch.save(checkpoint, buffer)
        with write_atomically(Path(path)) as temporary_path:
            temporary_path.write_bytes(buffer.getbuffer())


def _is_intact(path: Path) -> bool:
    """Return whether a checkpoint exists and passes its CRCs, which torch does not check."""
    if not path.exists():
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() is None:
                return True
    except zipfile.BadZipFile, OSError, RuntimeError, ValueError:
        pass
    logger.warning("The checkpoint of the interrupted run is corrupt, so training starts again.")
    return False


@contextmanager
def _isolate_global_state() -> Iterator[None]:
    """Silence Lightning's tips and make cuDNN deterministic, then restore both and the random state."""
    levels = {name: logging.getLogger(name).level for name in ("lightning.pytorch", "lightning.fabric")}
    was_deterministic, torch.backends.cudnn.deterministic = torch.backends.cudnn.deterministic, True
    for name in levels:
        logging.getLogger(name).setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(), torch.random.fork_rng(devices=[]):
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        torch.backends.cudnn.deterministic = was_deterministic
        for name, level in levels.items():
            logging.getLogger(name).setLevel(level)

"""The DDPM in a plain Lightning Trainer, and through the Hydra config groups."""

import os
import socket
import subprocess
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import (
    TINY_OVERRIDES,
    build_script_command,
    create_tiny_config,
    get_data_overrides,
    read_csv,
    read_result,
)
from lightning import Trainer
from lightning.pytorch.callbacks import EarlyStopping
from lightning.pytorch.loggers import CSVLogger
from tensorboardX.proto.event_pb2 import Event

import facelab
from facelab.data.datamodule import FacesDataModule, ImageSet
from facelab.diffusion.generator import Generator
from facelab.storage.fingerprint import compute_fingerprint

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")
TRAINER_OPTIONS = {"accelerator": "cpu", "enable_progress_bar": False, "enable_model_summary": False}


@pytest.fixture
def datamodule(orl_subset):
    image_set = ImageSet(orl_subset.images[:, 24:40, 16:32], orl_subset.labels)
    is_validation = np.arange(60) % 10 == 0
    return FacesDataModule(image_set.select_rows(~is_validation), image_set.select_rows(is_validation))


@pytest.fixture
def train(facelab, image_directory, empty_cache):
    def run_train(*overrides, output="out", **options):
        return facelab(
            "train",
            *get_data_overrides(image_directory),
            *TINY_OVERRIDES,
            "assess=false",
            *overrides,
            f"hydra.run.dir={output}",
            **options,
        )

    return run_train


def get_weight_fingerprint(directory):
    return compute_fingerprint(Generator.load(Path(directory, "generator.ckpt")).weights)


def test_plain_trainer_fits_logs_and_restores_ddpm(datamodule, tmp_path):
    ddpm, logger = facelab.DDPM(**asdict(create_tiny_config())), CSVLogger(tmp_path)
    trainer = Trainer(
        max_epochs=3, logger=logger, log_every_n_steps=1, gradient_clip_val=1, **TRAINER_OPTIONS
    )
    trainer.fit(ddpm, datamodule)
    rows = read_csv(Path(logger.log_dir, "metrics.csv"))
    assert [int(row["step"]) for row in rows if row["train/loss"]] == list(range(12))
    validation_losses = [float(row["val/loss"]) for row in rows if row["val/loss"]]
    assert len(validation_losses) == 3 and validation_losses[-1] < validation_losses[0]
    assert trainer.validate(ddpm, datamodule, verbose=False)[0]["val/loss"] == pytest.approx(
        validation_losses[-1]
    )
    restored = facelab.DDPM.load_from_checkpoint(trainer.checkpoint_callback.best_model_path)
    np.testing.assert_array_equal(restored.sample([0, 5]), ddpm.sample([0, 5]))


def test_early_stopping_monitors_validation_loss(datamodule, tmp_path):
    callbacks = [EarlyStopping("val/loss", min_delta=1, patience=1)]
    trainer = Trainer(max_epochs=9, callbacks=callbacks, default_root_dir=tmp_path, **TRAINER_OPTIONS)
    trainer.fit(facelab.DDPM(**asdict(create_tiny_config())), datamodule)
    assert trainer.current_epoch == 2


def test_lfw_datamodule_serves_disjoint_splits_to_ddpm(lfw, tmp_path):
    assert facelab.LFWDataModule(size=(16, 12)).dataset.base_crop.size == (16, 12)
    # The default size shares its cached faces with the example in docs/extending.md.
    datamodule, ddpm = facelab.LFWDataModule(), facelab.DDPM(**asdict(create_tiny_config(size=None)))
    trainer = Trainer(max_steps=2, limit_test_batches=2, default_root_dir=tmp_path, **TRAINER_OPTIONS)
    trainer.fit(ddpm, datamodule)
    loaders = datamodule.train_dataloader(), datamodule.val_dataloader(), datamodule.test_dataloader()
    splits = [{image.numpy().tobytes() for batch in loader for image in batch.images} for loader in loaders]
    assert list(map(len, splits)) == [869, 97, 322] and len(set.union(*splits)) == 1288
    assert 0 < trainer.test(ddpm, datamodule, verbose=False)[0]["test/loss"] < 2


def test_trainer_keys_set_run_length_and_select_other_weights(train):
    train("trainer.max_epochs=3", "diffusion.epochs=3", output="epochs")
    train("trainer.max_steps=5", output="steps")
    train(
        "trainer.max_steps=5",
        "trainer.gradient_clip_val=1e-9",
        "trainer.precision=16-mixed",
        output="clipped",
    )
    train("trainer.fast_dev_run=true", output="dev")
    assert [len(read_result(name)["losses"]) for name in ("epochs", "steps", "dev")] == [3, 2, 1]
    assert torch.load("steps/checkpoints/last.ckpt")["global_step"] == 5
    assert get_weight_fingerprint("steps") != get_weight_fingerprint("clipped")


def test_loggers_receive_losses_by_step_and_sample_grids(train):
    train("+logger=[csv,tensorboard]", "callbacks=early_stopping", "trainer.log_every_n_steps=1")
    rows = read_csv("out/csv/version_0/metrics.csv")
    assert [int(row["step"]) for row in rows if row["train/loss"]] == list(range(6))
    assert [float(row["val/loss"]) for row in rows if row["val/loss"]][-1] == read_result("out")[
        "validation_loss"
    ]
    content, tags = min(Path("out/tensorboard").rglob("events*")).read_bytes(), set()
    while content:  # each record is an 8-byte length, a checksum, an event and a checksum
        end = 12 + int.from_bytes(content[:8], "little")
        tags |= {value.tag for value in Event.FromString(content[12:end]).summary.value}
        content = content[end + 4 :]
    assert tags >= {"train/loss", "val/loss", "samples"}


def test_ckpt_path_resumes_exactly_and_rejects_another_split(train):
    keep_all = ["+callbacks.model_checkpoint.save_top_k=-1", "callbacks.model_checkpoint.filename='{epoch}'"]
    train(*keep_all)
    resume = "ckpt_path='out/checkpoints/epoch=0.ckpt'"
    assert "resuming after epoch 1" in train(resume, output="resumed").err
    assert get_weight_fingerprint("resumed") == get_weight_fingerprint("out")
    assert "other images" in train(resume, "seed=1", output="leak", succeeds=False).err
    assert (
        "another network" in train(resume, "diffusion.size=[8,8]", output="size", succeeds=False).error_line
    )


def test_confusing_the_two_ckpt_files_names_the_expected_one(train, facelab):
    train()
    assert "last.ckpt" in train("ckpt_path=out/generator.ckpt", output="other", succeeds=False).error_line
    error_line = facelab("sample", "out/checkpoints/last.ckpt", "-o", "faces", succeeds=False).error_line
    assert "generator.ckpt" in error_line


def test_cached_generator_is_trained_again_only_without_reuse(train):
    train()
    assert "in the cache already" in train(output="cached").err and not Path("cached/samples").exists()
    assert "cache" not in train("reuse=false", output="again").err and Path("again/samples").exists()


@pytest.mark.processes
def test_two_nodes_train_one_generator(image_directory, tmp_path, empty_cache):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = {
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": str(server.getsockname()[1]),
            "GLOO_SOCKET_IFNAME": "lo",
        }
    overrides = [
        *get_data_overrides(image_directory),
        *TINY_OVERRIDES,
        "assess=false",
        "logger=none",
        "trainer.num_nodes=2",
        "hydra.run.dir=out",
    ]
    nodes = [
        subprocess.Popen(
            build_script_command("train", *overrides),
            cwd=tmp_path,
            env=os.environ | address | {"NODE_RANK": rank},
        )
        for rank in "01"
    ]
    try:
        assert [node.wait(300) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.kill()
    first_loss, last_loss = read_result(tmp_path / "out")["losses"]
    assert 0 < last_loss < first_loss

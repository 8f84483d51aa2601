"""Sweeps whose jobs run in worker processes."""

import numpy as np
import pytest
from helpers import TINY_OVERRIDES, get_data_overrides, read_csv, read_result, run_script

pytestmark = pytest.mark.processes


def test_joblib_launcher_equals_basic_and_shares_one_generator(image_directory, tmp_path, monkeypatch):
    sweep = [
        "-m",
        *get_data_overrides(image_directory),
        *TINY_OVERRIDES,
        "extractor=hog,pca",
        "augment=true",
        "wandb.mode=disabled",
    ]
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)  # a joblib worker trains on all cores in any case
    for launcher in ("basic", "joblib"):
        monkeypatch.setenv("FACELAB_CACHE", str(tmp_path / f"cache-{launcher}"))
        run_script(
            "evaluate", *sweep, f"hydra/launcher={launcher}", f"hydra.sweep.dir={launcher}", cwd=tmp_path
        )
    for job in "01":
        expected_rows = read_csv(tmp_path / "basic" / job / "predictions.csv")
        actual_rows = read_csv(tmp_path / "joblib" / job / "predictions.csv")
        assert [row["predicted"] for row in actual_rows] == [row["predicted"] for row in expected_rows]
        np.testing.assert_allclose(
            [float(row["score"]) for row in actual_rows],
            [float(row["score"]) for row in expected_rows],
            atol=1e-3,
        )
    directories = [tmp_path / launcher / job for launcher in ("basic", "joblib") for job in "01"]
    assert len({read_result(directory)["generator"]["samples"] for directory in directories}) == 1


def test_ddp_inside_sweep_gives_one_run_and_generator_per_job(image_directory, tmp_path, empty_cache):
    overrides = [
        "trainer.accelerator=cpu",
        "trainer.devices=2",
        "hydra/launcher=joblib",
        "hydra.sweep.dir=out",
    ]
    run_script(
        "train",
        "-m",
        *get_data_overrides(image_directory),
        *TINY_OVERRIDES,
        "seed=0,1",
        *overrides,
        cwd=tmp_path,
    )
    assert len(list(tmp_path.glob("out/wandb/offline-run-*"))) == 2
    assert len(list(tmp_path.glob("out/*/generator.ckpt"))) == 2
    first_loss, last_loss = read_result(tmp_path / "out/0")["losses"]
    assert 0 < last_loss < first_loss

import shutil

import pytest
import yaml
from helpers import ROOT, get_data_overrides, read_csv
from stored_sweeps import write_sweep

from facelab.reporting.job_store import Sweep
from facelab.reporting.joining import join_sweeps

CHOICES = {"data": "orl", "extractor": "hog", "augmentation": "diffusion", "logger": "wandb"}


def join_stored_sweeps(*sweeps):
    return join_sweeps(sweeps, [sweep.load_jobs() for sweep in sweeps])


@pytest.fixture
def old_sweep(tmp_path):
    return Sweep.load(shutil.copytree(ROOT / "tests/fixtures/version_2_sweep", tmp_path / "old"))


def test_choices_of_format_2_are_inferred(old_sweep):
    assert old_sweep.load_jobs()[0].choices == {
        "data": "folder",
        "corruption": "none",
        "augmentation": "diffusion",
        "extractor": "pca",
        "classifier": "svm",
        "search": "grid",
        "grid": "small",
        "diffusion": "compact",
        "diffusion/network": "context_unet",
        "diffusion/preconditioning": "gaussian",
        "diffusion/schedule": "lognormal",
    }


def test_format_2_joins_with_moved_classes_and_new_keys(old_sweep, tmp_path):
    text = (old_sweep.directory / "config.yaml").read_text()
    config = yaml.safe_load(text.replace("facelab.", "facelab.moved.").replace("Eigenfaces", "Renamed"))
    config |= {"logger": {"name": "csv"}, "callbacks": {"ema": {"decay": 0.9}}, "ckpt_path": None}
    config["trainer"]["max_steps"] = -1
    config["classifier"]["multiclass"] = "ovr"
    config["augmentation"] |= {"amount": 1.0, "filter": True, "fraction": 1.0}
    del config["augmentation"]["root"]
    choices = old_sweep.load_jobs()[0].choices | {"logger": "csv", "callbacks": "default"}
    options = {"accuracy": 0.5, "method": "samples", "config": config, "choices": choices}
    keys, jobs = join_stored_sweeps(old_sweep, write_sweep(tmp_path / "new", [({}, options)]))
    assert keys == ["classifier.multiclass"]
    assert [job.overrides[keys[0]] for job in jobs] == ["ovo", "ovr"]


@pytest.mark.parametrize(("tune", "expected_keys"), [(True, ["grid"]), (False, [])])
def test_grid_is_one_key_and_counts_only_when_tuning(tmp_path, tune, expected_keys):
    sweeps = []
    for name, grid in (
        ("small", {"C": [1], "kernel": ["rbf"]}),
        ("wide", {"C": [1, 10], "kernel": ["poly"]}),
    ):
        config = {"tune": tune, "grid": grid, "classifier": {"grid": grid}}
        sweeps.append(
            write_sweep(
                tmp_path / name, [({}, {"accuracy": 0.5, "config": config, "choices": {"grid": name}})]
            )
        )
    assert join_stored_sweeps(*sweeps)[0] == expected_keys


@pytest.mark.parametrize(
    ("method", "changes", "accuracy", "expected_keys"),
    [
        ("samples", {"logger": {"name": "csv"}}, 0.5, []),
        ("geometric", {"trainer": {"max_steps": 9}, "ckpt_path": "last.ckpt"}, 0.5, []),
        ("samples", {"trainer": {"max_steps": 9}}, 0.5, ["trainer.max_steps"]),
        ("geometric", {"extractor": {"_target_": "plugin.Second"}}, 0.5, ["extractor._target_"]),
        ("geometric", {}, 0.6, ["sweep"]),
    ],
)
def test_joined_keys_are_those_that_change_a_result(tmp_path, method, changes, accuracy, expected_keys):
    config = {
        "augment": True,
        "extractor": {"_target_": "plugin.First"},
        "logger": {"name": "wandb"},
        "trainer": {"max_steps": 5},
        "ckpt_path": None,
    }
    options = {"method": method, "accuracy": 0.5, "config": config, "choices": CHOICES}
    first = write_sweep(tmp_path / "first", [({}, options)])
    second = write_sweep(
        tmp_path / "second", [({}, options | {"config": config | changes, "accuracy": accuracy})]
    )
    keys, jobs = join_stored_sweeps(first, second)
    assert keys == expected_keys and len(jobs) == 1 + bool(expected_keys)


@pytest.mark.figures("plot_sweep")
def test_joined_sweeps_are_paired_only_on_equal_test_images(facelab, image_directory):
    common = [
        "evaluate",
        "-m",
        *get_data_overrides(image_directory),
        "seed=0,1",
        "extractor=pca",
        "augmentation.min_per_person=0",
    ]
    geometric = ["augment=true", "augmentation=geometric"]
    common += ["tune=false", "recognizer=false"]
    facelab(*common, "hydra.sweep.dir=real")
    facelab(*common, *geometric, "hydra.sweep.dir=geometric")
    assert "Against the control" in facelab("report", "real", "geometric", "real", "-o", "joined").out
    assert len(read_csv("joined/summary.csv")) == 4 and len(read_csv("joined/figures/accuracy.csv")) == 2

    (image_directory / "Ada/0.png").unlink()
    facelab(*common, *geometric, "hydra.sweep.dir=other_split")
    output = facelab("report", "real", "other_split", "-o", "joined").out
    assert "Against the control" not in output and "not compared" in output
    for arguments, cause in (
        (["real", "other_split"], "-o DIR"),
        (["real", "-o", image_directory], "other files"),
    ):
        assert cause in facelab("report", *arguments, succeeds=False).error_line

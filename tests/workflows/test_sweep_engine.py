"""The sweep engine behind both the command line and the Python API."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import (
    ROOT,
    TINY_NETWORK_CONFIG,
    TINY_OVERRIDES,
    TINY_TRAINING_CONFIG,
    get_data_overrides,
    read_csv,
    read_result,
    read_wandb_records,
)

import facelab as api
from facelab.features.base import Descriptor
from facelab.workflows.commands import evaluate
from facelab.workflows.sweep.launch import run_sweep


class RowMeans(Descriptor):
    def __init__(self, fails=False):
        self.fails = fails

    def transform(self, X):
        return np.mean(X, axis=2) / {False: 255}[self.fails]


@pytest.mark.parametrize("search", ["grid", "optuna"])
def test_one_shot_job_records_that_it_is_untuned(facelab, image_directory, search):
    facelab(
        "evaluate",
        *get_data_overrides(image_directory),
        "data.shots=1",
        f"search={search}",
        "hydra.run.dir=out",
    )
    result = read_result("out")
    assert (result["tuned"], result["search"], result["validation_accuracy"], result["n_train"]) == (
        False,
        None,
        None,
        4,
    )
    assert result["accuracy"] > 0.5


def test_one_sweep_sets_keys_that_only_some_augmentations_have(facelab, image_directory):
    overrides = ["augment=true", "augmentation=none,flip,geometric,diffusion", "tune=false", "assess=false"]
    facelab(
        "evaluate",
        "-m",
        *get_data_overrides(image_directory),
        *TINY_OVERRIDES,
        *overrides,
        "hydra.sweep.dir=out",
    )
    assert [row["n_synthetic"] for row in read_csv("out/summary.csv")] == ["0", "24", "24", "24"]


def test_task_returns_validation_accuracy_to_the_sweeper(facelab, image_directory, monkeypatch):
    returns = []
    monkeypatch.setattr(
        "facelab.workflows.sweep.planning.SweepPlanner.on_job_end",
        lambda *_, job_return, **__: returns.append(job_return.return_value),
    )
    outcome = run_sweep(
        evaluate.COMMAND,
        ["-m", *get_data_overrides(image_directory), "extractor=pca", "extractor.n_components=1,8"],
        {},
    )
    assert (
        returns == [job.result.validation_accuracy for job in outcome.summary.jobs]
        and returns[0] < returns[1]
    )


@pytest.mark.usefixtures("caltech")  # the detector is with that data
def test_sweep_with_a_prior_gives_its_controls_the_same_faces(facelab, image_directory):
    facelab(
        "evaluate",
        "-m",
        *get_data_overrides(image_directory),
        "tune=false",
        "diffusion=compact,prior",
        "hydra.sweep.dir=out",
    )
    control, treated = (read_result(Path("out", index))["fingerprints"] for index in "01")
    assert (control["train"], control["test"]) == (treated["train"], treated["test"])


def test_python_evaluate_equals_command_line(facelab, image_directory, tmp_path):
    root = shutil.move(image_directory, tmp_path / "é, (1)")
    values = {"data": "folder", "data.root": root, "data.size": (32, 24)}
    results = api.evaluate(values, extractor=["hog", "pca"], seed=range(2), tune=False)
    overrides = ["data.size=[32,24]", "extractor=pca", "seed=1", "tune=false", "reuse=false"]
    facelab("evaluate", *get_data_overrides(root), *overrides, "hydra.run.dir=out")
    expected = read_result("out")
    assert len(results) == 4 and results.settings[3] == {"extractor": "pca", "seed": "1"}
    assert (results[3].auc, results[3].validation_accuracy) == (
        expected["auc"],
        expected["validation_accuracy"],
    )
    assert "<td>pca</td>" in results._repr_html_() and "accuracy" in repr(results)
    assert (results.folder / "report.html").exists()
    with pytest.raises(api.FacelabError, match="choose from"):
        api.evaluate(extractor="hgo")


def test_python_sweep_accepts_instances_and_continues_after_exception(facelab, image_directory):
    with pytest.raises(api.FacelabError, match=r"RowMeans_1 failed: KeyError.*out/0/error\.log") as raised:
        api.evaluate(
            {"data.root": image_directory},
            data="folder",
            extractor=[RowMeans(fails=True), RowMeans(), "hog"],
            output="out",
        )
    frame = raised.value.results.to_dataframe()
    assert frame["extractor"].tolist() == ["RowMeans_2", "hog"] and frame["accuracy"].min() > 0.7
    assert "in transform" in Path("out/0/error.log").read_text()
    assert api.report("out").to_dataframe()["accuracy"].tolist() == frame["accuracy"].tolist()


def test_python_train_returns_the_generator_that_evaluate_finds(facelab, image_directory):
    values = {f"diffusion.{key}": value for key, value in TINY_TRAINING_CONFIG.items()}
    values |= {f"diffusion.network.{key}": value for key, value in TINY_NETWORK_CONFIG.items()}
    values = {key: tuple(value) if isinstance(value, list) else value for key, value in values.items()}
    values |= {
        "data": "folder",
        "data.root": image_directory,
        "assess": False,
        "augmentation.min_per_person": 0,
    }
    trained = api.train(values)
    assert (trained.jobs[0].directory / "generator.ckpt").exists() and "seconds" in repr(trained)
    assert api.evaluate(values, augment=True, tune=False)[0].generator.id == trained[0].generator


def test_wandb_run_has_name_tags_and_public_generator_artifact(facelab, image_directory):
    overrides = [
        *TINY_OVERRIDES,
        "assess=false",
        "wandb.mode=offline",
        "wandb.name=trial",
        "wandb.tags=[paper,7]",
    ]
    artifact_counts = []
    for name, data in (("public", ["data=orl"]), ("private", get_data_overrides(image_directory))):
        facelab("train", *data, *overrides, f"hydra.run.dir={name}")
        records = read_wandb_records(min(Path(name).glob("wandb/offline-run-*")))
        (run,) = [record.run for record in records if record.HasField("run")]
        assert (run.display_name, list(run.tags)) == ("trial", ["paper", "7"])
        artifact_counts.append(sum(record.artifact.type == "model" for record in records))
    assert artifact_counts == [1, 0]


def test_documented_wandb_sweep_runs_and_logs_its_metric(facelab):
    sweep = yaml.safe_load((ROOT / "docs/example/wandb_sweep.yaml").read_bytes())
    _, _, program, *fixed, arguments = sweep["command"]
    assert (program, sweep["program"], arguments) == ("${program}", "evaluate.py", "${args_no_hyphens}")
    sampled = [
        f"{key}={space['values'][-1] if 'values' in space else space['max']}"
        for key, space in sweep["parameters"].items()
    ]
    facelab("evaluate", *fixed, *sampled, "wandb.mode=offline", "hydra.run.dir=out")
    records = read_wandb_records(min(Path("out").glob("wandb/offline-run-*")))
    logged = {
        item.key or item.nested_key[0]: item.value_json for record in records for item in record.history.item
    }
    assert json.loads(logged[sweep["metric"]["name"]]) == read_result("out")["validation_accuracy"]


def test_python_evaluate_rejects_override_string():
    with pytest.raises(api.FacelabError, match="as keywords or as a dict"):
        api.evaluate("data=orl")

"""The classifiers as `evaluate` configures them."""

from pathlib import Path

import pytest
import yaml
from helpers import get_data_overrides, read_result


def compose_classifier(facelab, *overrides):
    return yaml.safe_load(facelab("evaluate", *overrides, "--cfg", "job", "--resolve").out)["classifier"]


def test_default_classifier_is_one_vs_rest_with_distance_gamma_in_grid(facelab):
    classifier = compose_classifier(facelab)
    assert classifier["multiclass"] == "ovr" and "distance" in classifier["grid"]["gamma"]


@pytest.mark.parametrize(
    ("experiment", "grid"),
    [("daly2025", "paper"), ("wang2020", "paper"), ("rosebrock2021", "paper"), ("nagendrudu2025", "small")],
)
def test_published_experiment_keeps_one_vs_one_and_its_grid(facelab, experiment, grid):
    overrides = [f"experiment={experiment}", "++data.root=."]
    classifier = compose_classifier(facelab, *overrides)
    assert classifier["multiclass"] == "ovo"
    assert classifier["grid"] == compose_classifier(facelab, f"grid={grid}")["grid"]
    assert "multiclass" not in compose_classifier(facelab, *overrides, "classifier=lssvm")


def test_lssvm_job_is_tuned_by_optuna_and_saves_recognizer(facelab, image_directory):
    facelab(
        "evaluate",
        *get_data_overrides(image_directory),
        "classifier=lssvm",
        "search=optuna",
        "search.trials=2",
        "hydra.run.dir=out",
    )
    assert {"classifier.C", "classifier.gamma"} <= read_result("out")["best_params"].keys()
    assert Path("out/recognizer.facelab").is_file()

"""The jobs and sweeps of `evaluate`."""

import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from helpers import (
    IDENTITIES,
    ROOT,
    TINY_OVERRIDES,
    get_data_overrides,
    read_csv,
    read_result,
    write_identities,
)
from PIL import Image

from facelab.recognition import optuna_search
from facelab.storage.archive import Archive
from facelab.storage.fingerprint import compute_fingerprint

ALL_CLASSIFIERS = "classifier=svm,lssvm,logistic,lda,knn,bayes,adaboost,gallery"


@pytest.mark.parametrize(
    "overrides",
    [["extractor=pca", "augment=true"], ["extractor=fusion"], ["extractor=cnn", "extractor.epochs=1"]],
    ids=["pca", "fusion", "cnn"],
)
@pytest.mark.usefixtures("short_cnn_epochs")
def test_fitted_model_is_independent_of_test_images(facelab, image_directory, overrides):
    def compute_model_fingerprint(output_directory):
        facelab(
            "evaluate",
            *get_data_overrides(image_directory),
            *TINY_OVERRIDES,
            *overrides,
            f"hydra.run.dir={output_directory}",
        )
        archive = Archive.load(Path(output_directory, "recognizer.facelab"), "recognizer")
        return compute_fingerprint(archive, read_result(output_directory)["search"])

    expected_fingerprint = compute_model_fingerprint("first")
    for row in read_csv("first/predictions.csv"):
        Image.open(image_directory / row["image"]).rotate(180).save(image_directory / row["image"])
    assert compute_model_fingerprint("second") == expected_fingerprint
    assert read_csv("second/predictions.csv") != read_csv("first/predictions.csv")


def test_predictions_hold_each_images_identity_and_top_score(facelab, image_directory):
    facelab("evaluate", *get_data_overrides(image_directory), "hydra.run.dir=out")
    rows = read_csv("out/predictions.csv")
    assert len(rows) == 8
    for row in rows:
        assert row["image"].startswith(row["actual"]) and row["predicted"] == row["actual"]
        assert float(row["score"]) == max(float(row[f"score:{identity}"]) for identity in IDENTITIES)


@pytest.mark.parametrize("problem", ["binary", "weighted multiclass"])
def test_every_classifier_is_accurate(facelab, image_directory, problem):
    overrides = ["data=face_nonface"]
    if problem != "binary":
        overrides = [*get_data_overrides(image_directory), "extractor=pca", "extractor.n_components=0.8"]
        overrides += ["augment=true", "augmentation=flip", "augmentation.weight=0.5"]
    facelab("evaluate", "-m", *overrides, ALL_CLASSIFIERS, "cv.folds=2", "hydra.sweep.dir=out")
    rows = read_csv("out/summary.csv")
    # The gallery's cosine to the mean non-face has a low AUC, although its predictions are correct.
    assert len(rows) == 8 and min(max(float(row["auc"]), float(row["accuracy"])) for row in rows) > 0.7


def test_overridden_parameter_is_excluded_from_search(facelab, image_directory):
    facelab("evaluate", *get_data_overrides(image_directory), "classifier.C=7", "hydra.run.dir=out")
    assert {candidate["params"]["C"] for candidate in read_result("out")["search"]} == {7}


def test_optuna_tunes_extractor_and_classifier_and_resumes_its_study(
    facelab, image_directory, monkeypatch, tmp_path
):
    common = [
        "evaluate",
        *get_data_overrides(image_directory),
        "search=optuna",
        "extractor=pca",
        "classifier.kernel=linear",
    ]
    facelab(*common, "search.trials=12", "hydra.run.dir=uninterrupted")
    monkeypatch.setenv("FACELAB_CACHE", str(tmp_path / "another cache"))
    facelab(*common, "search.trials=9")
    score_trial = Mock(wraps=optuna_search.compute_fold_accuracies)
    monkeypatch.setattr(optuna_search, "compute_fold_accuracies", score_trial)
    facelab(*common, "search.trials=12", "hydra.run.dir=resumed")

    resumed = read_result("resumed")
    assert resumed["search"] == read_result("uninterrupted")["search"] and score_trial.call_count == 3
    assert {"extractor.n_components", "classifier.C"} <= resumed["best_params"].keys()
    assert "classifier.kernel" not in resumed["best_params"]
    assert resumed["validation_accuracy"] == max(trial["mean"] for trial in resumed["search"])


def test_open_set_metrics_exclude_enrolled_identity_among_impostors(facelab, image_directory, tmp_path):
    write_identities(tmp_path / "impostors", ["Alias of Dee", "Eve", "Flo"], first_index=3)
    facelab(
        "evaluate",
        *get_data_overrides(image_directory),
        "strangers=impostors",
        "extractor=fusion",
        "hydra.run.dir=out",
    )
    metrics = read_result("out")["strangers"]
    assert metrics["n_strangers"] == 16 and metrics["identification_rate_at_1_percent"] >= 0.75


def test_sweep_reruns_only_corrupt_or_changed_jobs(facelab, image_directory, empty_cache):
    def run_and_get_reuse_flags(*overrides):
        messages = facelab(
            "evaluate",
            "-m",
            *get_data_overrides(image_directory),
            "seed=0,1",
            "tune=false",
            "recognizer=false",
            *overrides,
            "hydra.sweep.dir=out",
        ).err
        return ["earlier run" in line for line in messages.splitlines()]

    assert run_and_get_reuse_flags() == [False, False]
    assert run_and_get_reuse_flags() == [True, True]
    Path("out/1/predictions.csv").write_text("corrupt")
    assert run_and_get_reuse_flags() == [True, False]
    assert run_and_get_reuse_flags("extractor.orientations=8") == [False, False]
    Image.open(image_directory / "Ada/0.png").rotate(9).save(image_directory / "Ada/0.png")
    assert run_and_get_reuse_flags("extractor.orientations=8") == [False, False]


def test_sweep_continues_and_reports_after_failed_job(facelab, image_directory):
    outcome = facelab(
        "evaluate",
        "-m",
        *get_data_overrides(image_directory),
        "data.min_faces=99,2",
        "hydra.sweep.dir=out",
        succeeds=False,
    )
    assert [row["status"] for row in read_csv("out/summary.csv")] == ["failed", "ok"]
    assert "data.min_faces=99 failed" in outcome.err
    assert "99 or more images" in Path("out/report.html").read_text()


def test_sweep_expands_glob_to_group_choices(facelab, image_directory):
    facelab(
        "evaluate",
        "-m",
        *get_data_overrides(image_directory),
        "tune=false",
        "extractor=glob([h*,pc*])",
        "hydra.sweep.dir=out",
    )
    jobs = [(row["extractor"], row["status"]) for row in read_csv("out/summary.csv")]
    assert jobs == [("hog", "ok"), ("pca", "ok")]


def test_eigenfaces_experiment_reproduces_published_accuracy(facelab, lfw):
    facelab("evaluate", "experiment=daly2025", "extractor=pca", "recognizer=false", "hydra.run.dir=out")
    assert read_result("out")["accuracy"] == pytest.approx(0.845, abs=0.02)


def test_evaluate_combines_example_extractor_and_classifier(facelab, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs/example")
    overrides = ["data=orl", "extractor=dct", "classifier=ridge", "hydra.run.dir=out"]
    facelab("evaluate", "--config-dir", ROOT / "docs/example/conf", *overrides)
    assert read_result("out")["accuracy"] > 0.85


@pytest.mark.processes
def test_job_without_network_does_not_import_torch(image_directory, tmp_path):
    program = "import sys; from facelab.cli import run; run('evaluate'); sys.exit('torch' in sys.modules)"
    overrides = [
        *get_data_overrides(image_directory),
        "augment=true",
        "augmentation=geometric",
        "wandb.mode=disabled",
    ]
    subprocess.run([sys.executable, "-c", program, *overrides], cwd=tmp_path, check=True)

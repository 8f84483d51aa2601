from dataclasses import replace

import numpy as np
import pytest
from helpers import get_data_overrides, read_csv, read_result, run_script, write_identities

from facelab.data.dataset import Dataset
from facelab.data.sources.bundled import ORL
from facelab.data.sources.directory import DirectorySource
from facelab.experiments import identification
from facelab.experiments.preparation import ExperimentData
from facelab.features import HOG
from facelab.vision.alignment import Crop
from facelab.vision.corruption import STRENGTHS, Corruption, get_reference_crop
from facelab.vision.geometry import Box, resize_images

CROP = Crop("none")


@pytest.fixture(scope="module")
def references():
    return ORL().load(get_reference_crop(CROP))[:80:10]


@pytest.fixture
def fit_calls(monkeypatch):
    calls, fit = [], identification.fit_with_search
    monkeypatch.setattr(
        identification, "fit_with_search", lambda *arguments: calls.append(1) or fit(*arguments)
    )
    return calls


def corrupt(references, kind, severity, crop=CROP):
    return Corruption(kind, severity).corrupt_faces(references.images, references.hashes, crop).astype(float)


def read_outcome(directory):
    result = read_result(directory)
    timings = dict.fromkeys(("seconds", "fine_tuning_seconds"))
    return result | timings, read_csv(f"{directory}/predictions.csv")


@pytest.mark.parametrize("kind", STRENGTHS)
def test_corruption_grows_with_severity_and_depends_on_the_image_alone(references, kind):
    clean = CROP.convert_images(references.images)
    errors = [np.abs(corrupt(references, kind, severity) - clean).mean() for severity in range(1, 6)]
    assert errors[0] > 0.5 and (np.diff(errors) > 0).all()
    assert np.array_equal(corrupt(references[::-2], kind, 3), corrupt(references, kind, 3)[::-2])


@pytest.mark.parametrize("kind", STRENGTHS)
def test_corruption_is_equal_for_crops_of_any_size_and_window(references, kind):
    small, large = Crop("aligned"), Crop("aligned", (224, 224), True, Box(0, 0, 112, 112))
    assert get_reference_crop(small) == get_reference_crop(large)
    references = replace(references, images=resize_images(references.images, get_reference_crop(small).size))
    reduced = small.convert_images(corrupt(references, kind, 4, large)[:, :, 28:196].astype(np.uint8))
    difference = np.abs(corrupt(references, kind, 4, small) - reduced).mean()
    assert difference < 0.5 * np.abs(corrupt(references, kind, 2, small) - reduced).mean()


@pytest.mark.parametrize(
    "overrides",
    [
        ["extractor=pca", "classifier=lssvm"],
        ["classifier=knn"],
        ["reuse=false", "search=optuna", "search.trials=2"],
        ["extractor=cnn", "extractor.pretrain=false", "extractor.epochs=1", "tune=false", "recognizer=false"],
    ],
    ids=["cache", "memory", "optuna", "network"],
)
def test_corruption_sweep_fits_once_and_equals_an_unshared_fit(
    facelab, image_directory, fit_calls, short_cnn_epochs, overrides
):
    common = [*get_data_overrides(image_directory), "grid=small", *overrides]
    facelab("evaluate", "-m", *common, "corruption=noise,none", "hydra.sweep.dir=out")
    assert len(fit_calls) == 1
    facelab("evaluate", *common, "reuse=false", "hydra.run.dir=alone")
    assert len(fit_calls) == 2 and read_outcome("out/1") == read_outcome("alone")
    noisy, clean = read_outcome("out/0")[0], read_outcome("out/1")[0]
    assert (
        noisy["search"] == clean["search"]
        and noisy["fingerprints"]["train"] == clean["fingerprints"]["train"]
    )


@pytest.mark.figures("plot_sweep")
def test_corruption_sweep_plots_severity_with_one_clean_baseline(facelab, image_directory):
    sweep = ("corruption=none,noise", "corruption.severity=1,5")
    facelab(
        "evaluate", "-m", *get_data_overrides(image_directory), "tune=false", *sweep, "hydra.sweep.dir=out"
    )
    points = read_csv("out/figures/accuracy_by_severity.csv")
    labels = [(point["series"], point["corruption.severity"]) for point in points]
    assert labels == [("clean", ""), ("noise", "1"), ("noise", "5")]
    assert [row["corruption"] for row in read_csv("out/tables/paper.csv")] == ["clean", "noise"]


def test_corruption_reaches_test_and_impostor_images(image_directory, tmp_path):
    impostors = write_identities(tmp_path / "impostors", ["Eve", "Flo"], first_index=10)
    data = ExperimentData(Dataset(DirectorySource(image_directory)), HOG(), impostors)
    for clean, occluded in zip(
        (data.split.test, data.impostors), data.load_probes(Corruption("occlusion", 5)), strict=True
    ):
        differences = np.abs(clean.images.astype(int) - occluded.images)
        assert (differences[:, :14].mean(axis=(1, 2)) < 2).all()  # above the occluded region
        assert (occluded.images[:, 40, 24] == 128).all()


@pytest.mark.processes
def test_corruption_sweep_fits_once_across_processes(image_directory, tmp_path, empty_cache):
    sweep = ("corruption=blur,noise", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "logger=none")
    run_script(
        "evaluate", "-m", *get_data_overrides(image_directory), *sweep, "hydra.sweep.dir=out", cwd=tmp_path
    )
    first, second = (read_result(tmp_path / f"out/{index}")["seconds"] for index in range(2))
    assert first["classifier"] == second["classifier"] and len(list(empty_cache.glob("fit/*"))) == 1


@pytest.mark.parametrize(
    "override", ["corruption.severity=6", "corruption.severity=1.5", "corruption.kind=blur"]
)
def test_invalid_corruption_is_rejected(facelab, override):
    assert "corruption" in facelab("evaluate", "data=orl", override, succeeds=False).error_line

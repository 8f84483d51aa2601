"""`train`, followed by `evaluate` and `sample` with its generator."""

import re
import shlex
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    IDENTITIES,
    ROOT,
    SMALL_JOB_OVERRIDES,
    TINY_OVERRIDES,
    get_data_overrides,
    read_csv,
    read_result,
    write_identities,
)
from PIL import Image


@pytest.mark.figures("plot_losses", "plot_sweep")
def test_train_generator_serves_sweep_pinned_job_and_sample(facelab, image_directory, empty_cache):
    common = [*get_data_overrides(image_directory), *TINY_OVERRIDES, "recognizer=false"]
    suggested_command = shlex.split(facelab("train", *common, "hydra.run.dir=trained").out.splitlines()[-1])
    assert Path("trained/samples/epoch_0002.png").exists() and Path("trained/figures/loss.png").exists()
    assert suggested_command[:3] == ["facelab", "evaluate", "augment=true"]

    sweep = ["extractor=hog,lbp,pca", "augment=true,false", "hydra.sweep.dir=out", "-m"]
    outcome = facelab("evaluate", *suggested_command[3:], *sweep)
    rows = read_csv("out/summary.csv")
    expected_jobs = list(product(("hog", "lbp", "pca"), ("true", "false")))
    assert [(row["extractor"], row["augment"]) for row in rows] == expected_jobs
    assert {(row["status"], row["n_test"]) for row in rows} == {("ok", "8")}
    assert min(float(row["accuracy"]) for row in rows) >= 0.75
    assert {row["generator_id"] for row in rows[::2]} == {read_result("trained")["generator"]}
    assert [int(row["n_synthetic"]) > 0 for row in rows] == [True, False] * 3
    assert [len(list(empty_cache.glob(f"{kind}/*"))) for kind in ("generator", "samples")] == [1, 1]
    assert "-m augmentation=diffusion,geometric" in outcome.out and "No generator" not in outcome.err
    assert "helped" not in outcome.out

    outcome = facelab("evaluate", *common, "augment=true", "diffusion.epochs=1", "assess=false")
    assert "select it with diffusion.epochs=2" in outcome.err

    pinned = [
        *get_data_overrides(image_directory),
        *SMALL_JOB_OVERRIDES,
        "augment=true",
        "generator=trained/generator.ckpt",
    ]
    facelab("evaluate", *pinned, "hydra.run.dir=pinned")
    assert read_csv("pinned/predictions.csv") == read_csv("out/0/predictions.csv")
    assert "of the test images" in facelab("evaluate", *pinned, "seed=1", succeeds=False).error_line
    for path in list(image_directory.glob("*/*.png")):
        Image.open(path).save(path, "JPEG", quality=90)
    assert "of the test images" in facelab("evaluate", *pinned, "seed=1", succeeds=False).error_line

    for image_count in (5, 3):  # the second run replaces all of the first one's samples
        facelab("sample", "trained/generator.ckpt", "-o", "faces", "--person", "Ben", "-n", image_count)
    assert len(list(Path("faces").glob("Ben/*.png"))) == 3 and Path("faces/contact_sheet.png").exists()


@pytest.mark.figures("plot_assessment")
def test_train_headline_equals_synthetic_only_evaluation(facelab, image_directory):
    common = [
        *get_data_overrides(image_directory),
        *TINY_OVERRIDES,
        "data.color=true",
        "data.size=[48,40]",
        "recognizer=false",
        "diffusion.size=null",
    ]
    train_output = facelab("train", *common, "hydra.run.dir=trained").out
    synthetic_only = [
        "augment=true",
        "augmentation.filter=false",
        "augmentation.strength=0",
        "augmentation.keep_real=false",
        "classifier.multiclass=ovo",
        "classifier.C=10",
        "tune=false",
    ]
    facelab("evaluate", "-m", *common, *synthetic_only, "extractor=hog,lbp,pca", "hydra.sweep.dir=out")
    rows = read_csv("out/summary.csv")
    accuracies = [f"{float(row['accuracy']):.1%} with {row['extractor'].upper()}" for row in rows]
    assert ", ".join(accuracies) in train_output
    assert {row["n_train"] for row in rows} == {"0"} and "Novelty" in Path("out/report.html").read_text()
    facelab("sample", "trained/generator.ckpt", "-o", "faces", "-n", 1)
    assert np.asarray(Image.open("faces/Ada/generated_0001.png")).shape == (48, 40, 3)


def test_borrowing_is_labeled_ddpm_donors_with_real_donors_as_control(facelab, image_directory):
    common = [
        *get_data_overrides(image_directory),
        *TINY_OVERRIDES,
        "augment=true",
        "augmentation.use=borrow",
        "recognizer=false",
        "tune=false",
    ]
    output = facelab("evaluate", "-m", *common, "augmentation=diffusion,geometric").out
    assert "No credit can be given to DDPM donors" in output
    suggested_override = re.search(r"-m (augmentation=\S+)", output)[1]
    output = facelab("evaluate", "-m", *common, suggested_override, "hydra.sweep.dir=out").out
    assert "Against the control (real donors), DDPM donors" in output
    assert "diffusion" not in output.replace("-m augmentation=diffusion", "")
    ddpm_donors, _, real_donors = read_csv("out/tables/results.csv")
    expected_gain = float(ddpm_donors["accuracy"]) - float(real_donors["accuracy"])
    assert float(ddpm_donors["gain over control"]) == expected_gain


def test_train_accepts_other_schedule_preconditioning_and_sampler(
    facelab, image_directory, tmp_path, monkeypatch, empty_cache
):
    (tmp_path / "plugin.py").write_text("def binarize(denoise, x, sigmas, noise):\n    return x.sign()\n")
    monkeypatch.syspath_prepend(tmp_path)
    common = [*get_data_overrides(image_directory), *TINY_OVERRIDES, "assess=false"]
    components = [
        "diffusion/schedule=cosine",
        "diffusion/preconditioning=velocity",
        "diffusion.sampling.sampler=plugin.binarize",
    ]
    facelab("train", *common, *components, "hydra.run.dir=out")
    assert np.isin(Image.open("out/samples/epoch_0002.png"), (0, 255)).mean() > 0.3

    sample_command = ["sample", "out/generator.ckpt", "-o", "samples"]
    assert "needs plugin.binarize" in facelab(*sample_command, succeeds=False).error_line
    facelab(*sample_command, "--trust", "plugin.binarize")
    messages = facelab("evaluate", *common, "augment=true").err
    assert "select it with diffusion/schedule=cosine diffusion/preconditioning=velocity" in messages


def test_evaluate_augments_with_format_1_generator(facelab, tmp_path):
    directory = write_identities(tmp_path / "photos", IDENTITIES[:3], first_index=20)
    overrides = [
        "augment=true",
        f'generator="{ROOT}/tests/fixtures/version_1.ckpt"',
        "augmentation.use=samples,borrow",
    ]
    facelab(
        "evaluate",
        "-m",
        *get_data_overrides(directory),
        *SMALL_JOB_OVERRIDES,
        *overrides,
        "hydra.sweep.dir=out",
    )
    assert [int(row["n_synthetic"]) > 0 for row in read_csv("out/summary.csv")] == [True, True]

"""The examples of docs/extending.md, run as the page gives them."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, TINY_TRAINING_CONFIG, load_orl_images, read_csv, read_result

PAGE = (ROOT / "docs/extending.md").read_text("utf-8")
SHORT_TRAINING = [
    *(f"diffusion.{key}={value}".replace(" ", "") for key, value in TINY_TRAINING_CONFIG.items()),
    "assess=false",
]


@pytest.fixture
def run_section(facelab, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs/example")
    Path("docs").symlink_to(ROOT / "docs")

    def run_commands(title):
        section = PAGE.split(f"## {title}\n")[1].split("\n## ")[0]
        for line in re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1].splitlines():
            _, command, *arguments = shlex.split(line)
            if command.endswith(".py") and "hydra.run.dir" not in line:
                arguments.append("hydra.run.dir=out")
            facelab(
                command.removesuffix(".py"), *arguments, *(SHORT_TRAINING if command == "train.py" else [])
            )

    return run_commands


def test_page_shows_the_example_files_as_they_are():
    listings = re.findall(r"```(?:python|yaml)\n# (\S+)\n(.*?)```", PAGE, re.DOTALL)
    assert len(listings) == len([*ROOT.glob("docs/example/*.py"), *ROOT.glob("docs/example/conf/**/*.yaml")])
    for name, text in listings:
        assert (ROOT / "docs/example" / name).read_text("utf-8").endswith(text)


@pytest.mark.parametrize("title", ["An extractor", "A classifier", "An augmentation", "A dataset"])
def test_evaluation_example_identifies_most_faces(run_section, title):
    np.savez("faces.npz", images=np.concatenate(load_orl_images()[:8]), labels=np.arange(8).repeat(10))
    run_section(title)
    result = read_result("out")
    assert result["accuracy"] > 0.85 and result["n_synthetic"] == (300 if title == "An augmentation" else 0)


def test_denoiser_example_trains_and_samples(run_section, facelab):
    run_section("A denoiser")
    assert len(list(Path("samples").glob("*/*.png"))) == 40 * 8
    facelab(
        "train",
        "data=orl",
        *SHORT_TRAINING,
        "diffusion.network._target_=small_net.SmallNet",
        "hydra.run.dir=out",
    )
    assert read_result("out")["losses"] == read_result("small")["losses"]


def test_callback_example_logs_each_epoch(run_section):
    run_section("A callback")
    assert sum(bool(row["train/weight_norm"]) for row in read_csv("out/csv/version_0/metrics.csv")) == 2


@pytest.mark.filterwarnings("ignore:::lightning")
def test_python_examples_run(lfw, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for code in re.findall(r"```python\n(from .*?)```", PAGE, re.DOTALL):
        exec(code, namespace)
    assert namespace["images"].shape == (3, 64, 48) and namespace["search"].best_score_ > 0.9

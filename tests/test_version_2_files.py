"""Files written by 0.2.0 must load in every later release. Never regenerate these fixtures."""

import json
import shutil

import numpy as np
import pytest
from helpers import ROOT, load_orl_images

from facelab import Recognizer
from facelab.diffusion.generator import Generator
from facelab.diffusion.request import SampleRequest
from facelab.training.devices import DeviceConfig

FIXTURES = ROOT / "tests/fixtures"


@pytest.mark.parametrize("name", ["svm", "dlib"])
def test_format_2_recognizer_keeps_names_and_scores(name, request):
    expected = json.loads((FIXTURES / "version_2_matches.json").read_bytes())[name]
    recognizer = Recognizer.load(FIXTURES / f"version_2_{name}.facelab")
    if name == "dlib":
        request.getfixturevalue("caltech")
    matches = recognizer.predict(load_orl_images()[:8, 6])
    assert [match.name for match in matches] == expected["names"]
    assert [match.score for match in matches] == pytest.approx(expected["scores"], abs=1e-3)


def test_format_2_gallery_accepts_removal():
    assert Recognizer.load(FIXTURES / "version_2_dlib.facelab").remove("Ben").people == ["Ada", "Cyd"]


def test_format_2_generator_reproduces_its_samples():
    samples = Generator.load(FIXTURES / "version_2.ckpt").sample(
        SampleRequest(np.arange(3), 5), DeviceConfig("cpu", precision="32-true")
    )
    assert np.abs(samples - np.load(FIXTURES / "version_2_drawn.npy").astype(int)).max() <= 1


@pytest.mark.figures
def test_format_2_sweep_is_reported_and_unchanged(facelab, tmp_path):
    shutil.copytree(FIXTURES / "version_2_sweep", tmp_path / "sweep")
    assert "DDPM samples" in facelab("report", "sweep").out
    page = (tmp_path / "sweep/report.html").read_text("utf-8")
    # 0.2.0 measured a generator's accuracy after the identity filter.
    assert "Novelty" in page and "filter and warps" in page and "unfiltered" not in page
    for name in ("result.json", "job.json", "config.yaml", "pictures.npz"):
        assert (tmp_path / "sweep" / name).read_bytes() == (FIXTURES / "version_2_sweep" / name).read_bytes()

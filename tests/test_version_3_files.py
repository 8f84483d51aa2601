"""Files written by 0.3.0 must load in every later release. Never regenerate these fixtures."""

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


@pytest.mark.parametrize("name", ["sface", "ovr", "lssvm"])
def test_format_3_recognizer_keeps_names_and_scores(name, request):
    if name == "sface":
        request.getfixturevalue("sface_model")
    expected = json.loads((FIXTURES / "version_3_matches.json").read_bytes())[name]
    matches = Recognizer.load(FIXTURES / f"version_3_{name}.facelab").predict(load_orl_images()[:8, 6])
    assert [match.name for match in matches] == expected["names"]
    tolerance = 0.02 if name == "sface" else 1e-3  # int8 arithmetic differs between processors
    assert [match.score for match in matches] == pytest.approx(expected["scores"], abs=tolerance)


def test_format_3_gallery_accepts_removal():
    assert Recognizer.load(FIXTURES / "version_3_sface.facelab").remove("Ben").people == ["Ada", "Cyd"]


def test_format_3_generator_reproduces_its_samples():
    request, devices = SampleRequest(np.arange(3), 5), DeviceConfig("cpu", precision="32-true")
    samples = Generator.load(FIXTURES / "version_3.ckpt").sample(request, devices)
    assert np.abs(samples - np.load(FIXTURES / "version_3_samples.npy").astype(int)).max() <= 1


def test_format_3_sweep_is_reported(facelab, tmp_path):
    shutil.copytree(FIXTURES / "version_3_sweep", tmp_path / "sweep")
    assert "DDPM samples  100.0 [56.6, 100.0]" in facelab("report", "sweep").out
    assert "unfiltered" in (tmp_path / "sweep/report.html").read_text("utf-8")

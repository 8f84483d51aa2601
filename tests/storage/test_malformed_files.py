"""A stored file with a missing key or a value of the wrong type works or gets one line, never a traceback."""

import json
import shutil
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from helpers import ROOT

from facelab import FacelabError, Recognizer
from facelab.diffusion.generator import Generator
from facelab.reporting.job_store import FailedJob, Sweep

FIXTURES = ROOT / "tests/fixtures"


def iterate_mutations(content):
    """Yield copies of `content` with one key deleted, or one value replaced, at any depth."""
    for key, value in content.items():
        yield {name: other for name, other in content.items() if name != key}
        for replacement in ("text", None, *(iterate_mutations(value) if isinstance(value, dict) else ())):
            yield content | {key: replacement}


def write_with_content(source, target, mutate):
    """Write each of the headers that `mutate` yields to `target`, and yield after each."""
    with zipfile.ZipFile(source) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    header = json.loads(members["header.json"])
    for content in mutate(header["content"]):
        with zipfile.ZipFile(target, "w") as archive:
            for name, data in (members | {"header.json": json.dumps(header | {"content": content})}).items():
                archive.writestr(name, data)
        yield content


@pytest.mark.parametrize("name", ["version_1_pca", "version_1_hog", "version_2_svm", "version_2_dlib"])
def test_mutated_recognizer_raises_no_internal_error(name, tmp_path, request):
    if "dlib" in name:
        request.getfixturevalue("caltech")
    for _ in write_with_content(FIXTURES / f"{name}.facelab", tmp_path / "file", iterate_mutations):
        with suppress(FacelabError):
            model = Recognizer.load(tmp_path / "file").model
            faces = np.zeros((1, *model.crop.shape), np.uint8)
            assert np.isfinite(model.find_best_matches(model.embedder.transform(faces))[1] - model.threshold)


@pytest.mark.parametrize(
    ("mutate", "cause"),
    [
        (lambda content: [content | {"threshold": "high"}], "threshold"),
        (lambda content: [content | {"threshold": float("nan")}], "threshold"),
        (lambda content: [{key: content[key] for key in content.keys() - {"photos"}}], "photos"),
        (lambda content: [content | {"photos": {"Ada": []}}], "embeddings"),
    ],
)
def test_malformed_recognizer_error_names_the_key(facelab, tmp_path, mutate, cause):
    list(write_with_content(FIXTURES / "version_2_dlib.facelab", tmp_path / "file", mutate))
    message = facelab("info", "file", succeeds=False).error_line
    assert "file is corrupt" in message and cause in message


@pytest.mark.parametrize("name", ["version_1", "version_2"])
def test_mutated_generator_raises_no_internal_error(name, tmp_path):
    for _ in write_with_content(FIXTURES / f"{name}.ckpt", tmp_path / "file", iterate_mutations):
        with suppress(FacelabError):
            generator = Generator.load(tmp_path / "file")
            assert isinstance(generator.losses[-1], float) and isinstance(generator.seed, int)
            generator.build_denoiser()


@pytest.mark.parametrize("name", ["sweep.json", "job.json", "result.json"])
@pytest.mark.parametrize("version", [1, 2])
def test_mutated_record_raises_no_internal_error(name, version, tmp_path):
    directory = shutil.copytree(FIXTURES / f"version_{version}_sweep", tmp_path / "sweep")
    for content in iterate_mutations(json.loads((directory / name).read_bytes())):
        (directory / name).write_text(json.dumps(content))
        with suppress(FacelabError):
            (job,) = Sweep.load(directory).load_jobs()
            assert isinstance(job, FailedJob) or 0 <= job.result.accuracy <= 1

"""Composition and validation of the Hydra config."""

from pathlib import Path

import pytest
from helpers import ROOT
from hydra import compose, initialize_config_module

from facelab.diffusion.config import GeneratorConfig, SamplingConfig
from facelab.workflows.config.composed import ComposedConfig
from facelab.workflows.config.schema import parse_job_config

CONFIG_PATHS = sorted([*ROOT.glob("conf/[de]*/*.yaml"), *ROOT.glob("conf/grid/*.yaml")])
REQUIRED_OVERRIDES = {
    "folder": ["data.root=."],
    "rosebrock2021": ["data.root=."],
    "pairs": ["data.pairs_file=."],
}


def parse_overrides(*overrides):
    with initialize_config_module("facelab.conf", version_base="1.3"):
        config = compose("config", list(overrides), return_hydra_config=True)
    return parse_job_config(ComposedConfig.from_hydra(config, config.hydra, {}))


def test_schema_defaults_equal_the_yaml_presets():
    compact, prior = parse_overrides(), parse_overrides("diffusion=prior")
    assert (compact.diffusion, compact.sampling) == (GeneratorConfig(), SamplingConfig())
    for name in ("prior", "gaussian", "finetune"):
        assert parse_overrides(f"diffusion={name}").diffusion.get_pretraining_config() == prior.diffusion


@pytest.mark.parametrize(
    "key",
    [
        "typo",
        *(
            f"{group}.typo"
            for group in ("data", "cv", "wandb", "trainer", "augmentation", "diffusion", "classifier")
        ),
    ],
)
def test_appended_unknown_key_is_rejected(facelab, key):
    assert f"no config key {key}" in facelab("evaluate", "data=orl", f"+{key}=1", succeeds=False).error_line


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["classifier.C=10,-1"], "classifier.C=-1 is invalid"),
        (["data.shots=2,1", "classifier=lda"], "data.shots=1 is invalid"),
        (["data.size=[64,48],[8,8]"], "smaller than"),
        (["classifier=svm,head"], "network's own decision"),
    ],
)
def test_impossible_job_is_rejected_before_any_job_runs(facelab, overrides, cause):
    assert (
        cause
        in facelab("evaluate", "-m", "data=orl", *overrides, "hydra.sweep.dir=out", succeeds=False).error_line
    )
    assert not Path("out/0").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train diffusion.epoch=5", "no config key diffusion.epoch"),
        ("train diffusion.epochs=-1", "diffusion.epochs must be"),
        ("train trainer.devices=0", "trainer.devices"),
        ("evaluate -m extractor=hog,lbp data.min_faces=9999", "9999"),
        ("evaluate -m extractor=hog,sift", "choose from"),
        ("evaluate extractor=hog,lbp", "add -m"),
        ("evaluate generator=nowhere.ckpt", "no generator file"),
        ("evaluate augment=maybe", "true, false"),
        ("evaluate data=folder", "data.root"),
        ("evaluate data=folder data.root=/a(1)", "quote"),
        ("evaluate grid.kernel=[rbg]", "kernel must be"),
        ("evaluate +extractor.colour=1", "no config key extractor.colour"),
        ("train diffusion.network.features=7", "multiple of 8"),
        ("train diffusion.schedule._target_=no.Such", "cannot import"),
        ("evaluate classifier=head", "network's own decision"),
        ("evaluate hydra/launcher=joblib", "add -m"),
    ],
)
def test_invalid_override_prints_single_line_error(facelab, arguments, cause):
    default_data = [] if "data=folder" in arguments else ["data=orl"]
    assert cause in facelab(*arguments.split(), *default_data, succeeds=False).error_line


@pytest.mark.parametrize("path", CONFIG_PATHS, ids=lambda path: f"{path.parent.name}={path.stem}")
def test_config_file_composes_and_resolves(facelab, path):
    group = path.parent.name
    required_overrides = REQUIRED_OVERRIDES.get(path.stem, [])
    output = facelab("evaluate", f"{group}={path.stem}", *required_overrides, "--cfg", "job", "--resolve").out
    expected_key = "seed" if group == "experiment" else group
    assert f"\n{expected_key}:" in f"\n{output}"

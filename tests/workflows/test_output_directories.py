"""Commands replace only what facelab wrote, and never write into their inputs."""

import shutil
from pathlib import Path

import pytest
from helpers import IDENTITIES, ROOT, TINY_OVERRIDES, get_data_overrides, write_identities
from PIL import Image

from facelab import FacelabError, Recognizer, evaluate
from facelab.features import Eigenfaces
from facelab.reporting.output_directory import claim_sample_directory, claim_sweep_directory

FIXTURES = ROOT / "tests/fixtures"
UNTUNED = ["tune=false", "extractor=pca"]


def read_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in Path(directory).rglob("*")}


def write_user_file(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("seed: 1\n")


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        *(
            ("evaluate hydra.run.dir=out", name)
            for name in ("config.yaml", "summary.csv", "report.html", "recognizer.facelab", "sweep.json")
        ),
        ("evaluate hydra.run.dir=out", "figures/confusion.pdf"),
        ("evaluate hydra.run.dir=out", "tables/results.tex"),
        ("evaluate hydra.run.dir=out", ".hydra/hydra.yaml"),
        ("evaluate -m seed=0,1 hydra.sweep.dir=out", "1/result.json"),
        ("evaluate -m seed=0,1 hydra.sweep.dir=out", "multirun.yaml"),
        ("evaluate -m seed=0,1 hydra.sweep.dir=out hydra.sweep.subdir=seed${seed}", "seed1/config.yaml"),
        ("train hydra.run.dir=out", "generator.ckpt"),
        ("train hydra.run.dir=out", "samples/epoch_0002.png"),
    ],
)
def test_experiment_rejects_user_file_before_writing(facelab, arguments, name):
    write_user_file(f"out/{name}")
    before = read_tree("out")
    assert str(Path("out", name)) in facelab(*arguments.split(), "data=orl", succeeds=False).error_line
    assert read_tree("out") == before


@pytest.mark.parametrize(
    "arguments",
    [
        "train hydra.run.dir={}/out",
        "evaluate hydra.run.dir={}",
        "evaluate -m seed=0,1 hydra.sweep.dir={}/Ada/out",
    ],
)
def test_experiment_rejects_output_directory_inside_data_root(facelab, image_directory, arguments):
    Path("link").symlink_to(image_directory)
    before = read_tree(image_directory)
    stderr = facelab(
        *arguments.format("link").split(), *get_data_overrides(image_directory), succeeds=False
    ).error_line
    assert "is inside data.root" in stderr and read_tree(image_directory) == before


def test_python_evaluate_rejects_user_file_before_writing(tmp_path):
    write_user_file(tmp_path / "0/config.yaml")
    before = read_tree(tmp_path)
    with pytest.raises(FacelabError, match=r"config\.yaml"):
        evaluate(data="orl", output=tmp_path)
    assert read_tree(tmp_path) == before


@pytest.mark.parametrize("name", ["report.html", "summary.csv", "figures/accuracy.pdf"])
@pytest.mark.parametrize("output", [["-o", "out"], []], ids=["joined", "in place"])
def test_report_rejects_user_file(facelab, name, output):
    shutil.copytree(FIXTURES / "version_2_sweep", "sweep")
    write_user_file(f"{'out' if output else 'sweep'}/{name}")
    before = read_tree(".")
    assert Path(name).name in facelab("report", "sweep", *output, succeeds=False).error_line
    assert read_tree(".") == before


def test_rerun_replaces_own_files_but_not_a_recognizer_saved_over_the_jobs(facelab, image_directory):
    write_user_file("out/notes.txt")
    for command in ("train", "evaluate", "train", "evaluate"):
        facelab(command, *get_data_overrides(image_directory), *TINY_OVERRIDES, *UNTUNED, "hydra.run.dir=out")
    assert Path("out/notes.txt").read_text() == "seed: 1\n"

    recognizer = Recognizer.load("out/recognizer.facelab")
    recognizer.threshold = 0.5
    recognizer.save("out/recognizer.facelab")
    outcome = facelab("evaluate", *get_data_overrides(image_directory), "hydra.run.dir=out", succeeds=False)
    assert "recognizer.facelab" in outcome.error_line
    assert Recognizer.load("out/recognizer.facelab").threshold == 0.5


@pytest.mark.figures
def test_every_output_file_is_protected(facelab, image_directory, tmp_path):
    facelab("train", *get_data_overrides(image_directory), *TINY_OVERRIDES, "hydra.run.dir=out")
    facelab(
        "evaluate",
        *get_data_overrides(image_directory),
        *TINY_OVERRIDES,
        *UNTUNED,
        "augment=true",
        "hydra.run.dir=out",
    )
    names = [path.relative_to("out") for path in Path("out").rglob("[!.]*.*") if ".hydra" not in path.parts]
    assert len(names) > 30
    for index, name in enumerate(names):
        directory = tmp_path / str(index)
        write_user_file(directory / name)
        with pytest.raises(FacelabError, match=name.name):
            claim_sweep_directory(directory, [directory])


def test_interrupted_job_can_be_rerun(tmp_path):
    directory = shutil.copytree(FIXTURES / "version_2_sweep", tmp_path / "out")
    (directory / "job.json").unlink()
    claim_sweep_directory(directory, [directory])
    (directory / "sweep.json").unlink()  # what is left could be the user's copies
    with pytest.raises(FacelabError, match=r"config\.yaml"):
        claim_sweep_directory(directory, [directory])


@pytest.mark.parametrize("version", [1, 2])
def test_directory_of_earlier_release_is_replaced(facelab, image_directory, version):
    shutil.copytree(FIXTURES / f"version_{version}_sweep", "out")
    facelab("evaluate", *get_data_overrides(image_directory), *UNTUNED, "hydra.run.dir=out")
    Path("out/.recognizer.facelab.sha256").unlink()  # which earlier releases did not write
    claim_sweep_directory(Path("out"), [Path("out")])
    Path("out/.recognizer.facelab.sha256").unlink()
    for directory in (image_directory, write_identities(Path("others"), IDENTITIES[:2], image_count=2)):
        Recognizer(Eigenfaces()).fit(directory).save("out/recognizer.facelab")
        with pytest.raises(FacelabError, match=r"recognizer\.facelab"):
            claim_sweep_directory(Path("out"), [Path("out")])


def test_sample_replaces_only_its_own_files(facelab):
    arguments = ["sample", FIXTURES / "version_2.ckpt", "-n", 1, "-o"]
    facelab(*arguments, "own")
    Path("own/.facelab-samples").unlink()  # which earlier releases did not write
    for _ in range(2):
        claim_sample_directory(Path("own"))
    for index, name in enumerate(["s1/generated_0001.png", "contact_sheet.png"]):
        path = Path(str(index), name)
        path.parent.mkdir(parents=True)
        Image.new("L", (8, 8)).save(path)
        before = read_tree(str(index))
        assert path.name in facelab(*arguments, index, succeeds=False).error_line
        assert read_tree(str(index)) == before


@pytest.mark.parametrize(
    ("overrides", "key"),
    [
        ("export=photos", "data.root"),
        ("export=photos/Ada/faces", "data.root"),
        ("export=link/faces", "data.root"),
        ("export=photos/Eve/faces", "data.root"),
        ("export=others/train/faces auxiliary=others/train", "auxiliary"),
        ("export=others strangers=others/train", "strangers"),
        (
            "export=others augment=true augmentation=folder augmentation.root=others/train",
            "augmentation.root",
        ),
    ],
)
def test_export_rejects_overlap_with_input(facelab, image_directory, overrides, key):
    write_identities(Path("others/train"), first_index=4, image_count=2)
    Path("link").symlink_to(image_directory)
    (image_directory / "Eve").symlink_to(Path("others/train/Ada").absolute())
    before = read_tree(image_directory), read_tree("others")
    outcome = facelab("evaluate", *get_data_overrides(image_directory), *overrides.split(), succeeds=False)
    assert f"overlaps {key}" in outcome.error_line
    assert (read_tree(image_directory), read_tree("others")) == before


def test_export_beside_input_is_accepted(facelab, image_directory):
    facelab("evaluate", *get_data_overrides(image_directory), *UNTUNED, "export=.")
    assert len(list(Path("train").glob("*/*.png"))) == 24

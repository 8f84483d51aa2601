import shutil
from html.parser import HTMLParser
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, get_data_overrides, read_csv, read_result, write_identities
from matplotlib.figure import Figure
from PIL import Image
from stored_sweeps import write_sweep

from facelab.evaluation.results import GeneratorSummary
from facelab.reporting.comparison import Comparison
from facelab.reporting.figures.canvas import get_series_style
from facelab.reporting.figures.trend import plot_trend
from facelab.reporting.summary import summarize_sweep
from facelab.storage.atomic_write import write_json

MARKUP_NAME = '<b>&"=1+1'


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.figures
def test_report_escapes_names_and_needs_no_network(facelab, tmp_path):
    directory = write_identities(tmp_path / "photos", [MARKUP_NAME, "=cmd()", r"$\frac$ 李"])
    assert not facelab("evaluate", *get_data_overrides(directory), "tune=false", "hydra.run.dir=out").err
    page = ParsedPage(tmp_path / "out/report.html")
    assert MARKUP_NAME in page.texts and not page.tags & {"b", "script", "link"}
    assert page.links and all(link.startswith("data:image/") for link in page.links)
    assert {MARKUP_NAME, "'=cmd()"} <= {row["person"] for row in read_csv("out/tables/people.csv")}
    assert not any(row[key].startswith("=") for row in read_csv("out/predictions.csv") for key in row)
    assert r"\textless{}b\textgreater{}\&\textquotedbl{}=1+1" in Path("out/tables/people.tex").read_text(
        "utf-8"
    )
    pdfs = [path.read_bytes() for path in Path("out/figures").glob("*.pdf")]
    assert len(pdfs) == 5 and all(b"/FontFile2" in pdf and b"/Type3" not in pdf for pdf in pdfs)


@pytest.mark.figures
def test_report_averages_seeds_and_can_be_rebuilt(facelab, image_directory, tmp_path):
    overrides = [
        *get_data_overrides(image_directory),
        "augmentation=flip",
        "tune=false",
        "extractor=pca",
        "recognizer=false",
    ]
    facelab("evaluate", "-m", *overrides, "seed=0,1", "augment=true,false", "hydra.sweep.dir=out")
    jobs, (flip, _) = read_csv("out/summary.csv"), read_csv("out/tables/results.csv")
    augmented, plain = (
        np.mean([float(job["accuracy"]) for job in jobs if job["augment"] == augment])
        for augment in ("true", "false")
    )
    assert float(flip["accuracy"]) == augmented
    assert float(flip["gain over control"]) == pytest.approx(augmented - plain)

    # A sweep's jobs have only PNG figures, unless one is reused as a single job or the report is rebuilt.
    assert Path("out/0/figures/curves.png").exists() and not any(Path("out/0/figures").glob("*.pdf"))
    facelab("evaluate", *overrides, "augment=true", "hydra.run.dir=single")
    assert Path("single/figures/curves.pdf").exists()
    expected_page = Path("out/report.html").read_bytes()
    moved = Path("out").rename("moved")
    shutil.rmtree(moved / "0/figures")
    facelab("report", moved)
    assert (moved / "report.html").read_bytes() == expected_page
    assert (moved / "1/figures/curves.pdf").exists()


def test_report_selects_best_configuration_by_validation_accuracy(facelab, image_directory):
    facelab(
        "evaluate",
        "-m",
        *get_data_overrides(image_directory),
        "tune=false",
        "classifier.C=1,10",
        "hydra.sweep.dir=out",
    )
    for best_index, label in enumerate(("[C 1]", "[C 10]")):
        for index in range(2):
            result = read_result(f"out/{index}") | {"validation_accuracy": float(index == best_index)}
            write_json(Path(f"out/{index}/result.json"), result)
        assert f"validation folds of 4 identities: {label}" in facelab("report", "out").out


@pytest.mark.parametrize("name", ["predictions.csv", "pictures.npz", "result.json"])
def test_job_with_a_missing_file_is_reported_as_failed(facelab, tmp_path, name):
    write_sweep(tmp_path / "out", [({"seed": "3"}, {"accuracy": 0.5})])
    Path("out/0", name).unlink()
    assert "Failed: seed=3" in facelab("report", "out").err
    assert read_csv("out/summary.csv")[0]["status"] == "failed"


@pytest.mark.figures
def test_label_option_renames_known_labels_and_rejects_others(facelab, tmp_path):
    write_sweep(tmp_path / "out", [({"extractor": "hog"}, {"separation": 1})])
    assert (
        'this report has "HOG"' in facelab("report", "out", "--label", "hog", "x", succeeds=False).error_line
    )
    assert not Path("out/report.html").exists()
    facelab("report", "out", "--label", "HOG", MARKUP_NAME)
    assert read_csv("out/tables/paper_pairs.csv")[0]["extractor"] == MARKUP_NAME
    assert read_csv("out/figures/roc.csv")[0]["configuration"] == MARKUP_NAME
    assert MARKUP_NAME in ParsedPage(tmp_path / "out/report.html").texts


@pytest.mark.parametrize("name", ["paper.tex", "paper.csv"])
def test_report_keeps_a_users_file_named_like_the_paper_table(facelab, tmp_path, name):
    summarize_sweep(write_sweep(tmp_path / "out", [({}, {"accuracy": 0.5})]))
    Path("out/tables", name).write_text("a user's")
    assert name in facelab("report", "out", succeeds=False).error_line
    assert Path("out/tables", name).read_text() == "a user's"


def test_page_size_is_bounded(tmp_path):
    generators = [GeneratorSummary("id", f"samples{seed}", {}, {"novelty": 1.0}) for seed in range(48)]
    specs = [
        ({"seed": str(seed)}, {"method": "samples", "accuracy": 0.5, "generator": generator})
        for seed, generator in enumerate(generators)
    ]
    sweep = write_sweep(tmp_path, specs)
    Image.fromarray(np.random.default_rng(0).integers(256, size=(700, 700), dtype=np.uint8)).save(
        tmp_path / "noise.png"
    )
    for job in sweep.load_jobs():  # together 20 MB as embedded images
        job.get_path("figures").mkdir()
        job.get_path("figures/gallery.png").hardlink_to(tmp_path / "noise.png")
    page = summarize_sweep(sweep).report_path.read_text("utf-8")
    assert 2e6 < len(page) < 5e6 and "of 48. summary.csv" in page and "These are 6 of 48" in page
    assert len(list(tmp_path.glob("generators/*/quality.csv"))) == 48


def test_generator_without_assessment_gets_no_section(tmp_path):
    options = {"method": "samples", "accuracy": 0.5, "generator": GeneratorSummary("id", "samples", {}, {})}
    summary = summarize_sweep(write_sweep(tmp_path, [({}, options)]))
    assert summary.finished_jobs and "Generators" not in summary.report_path.read_text("utf-8")


def test_series_styles_differ_without_color():
    styles = [get_series_style(index) for index in range(8)]
    assert len({style["marker"] for style in styles}) == len({style["linestyle"] for style in styles}) == 8


def test_trend_figure_has_one_baseline_and_units(tmp_path, monkeypatch):
    accuracies = {"none": 0.3, "geometric": 0.4, "donors": 0.5, "prior": 0.7}
    specs = [
        (
            {"data.shots": shots, "augmentation": method},
            {"method": method, "accuracy": accuracy, "base": "donors" if method == "prior" else None},
        )
        for shots, (method, accuracy) in product(["10", "null", "2"], accuracies.items())
    ]
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, _: figures.append(figure))
    path = plot_trend(tmp_path, Comparison.from_jobs(write_sweep(tmp_path, specs).load_jobs()), "data.shots")
    accuracy_axes, gain_axes = figures[0].axes
    assert accuracy_axes.get_ylabel().endswith("(%)")
    assert gain_axes.get_ylabel() == "gain (points) over\ngeometric augmentation"
    assert [label.get_text() for label in gain_axes.get_xticklabels()] == ["2", "10", "all"]
    np.testing.assert_allclose(
        [bars[0].get_ydata().tolist() for bars in gain_axes.containers], [[10] * 3, [30] * 3]
    )
    assert {row["baseline"] for row in read_csv(path.with_suffix(".csv"))} == {"", "geometric augmentation"}


def test_trend_figure_shows_a_baseline_at_every_value_of_a_generators_key(tmp_path, monkeypatch):
    specs = [
        ({"diffusion.epochs": epochs, "augmentation": method}, {"method": method, "accuracy": accuracy})
        for epochs, method, accuracy in [("5", "none", 0.5), ("5", "samples", 0.4), ("50", "samples", 0.6)]
    ]
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, _: figures.append(figure))
    plot_trend(tmp_path, Comparison.from_jobs(write_sweep(tmp_path, specs).load_jobs()), "diffusion.epochs")
    assert [bars[0].get_ydata().tolist() for bars in figures[0].axes[0].containers] == [[50, 50], [40, 60]]


@pytest.mark.figures
def test_version_1_sweep_and_generator_open(facelab, tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/version_1_sweep", tmp_path / "sweep")
    assert "Accuracy on the test images of 3 identities" in facelab("report", "sweep").out
    assert read_csv("sweep/tables/results.csv")[0]["method"] == "DDPM donors"
    facelab("sample", ROOT / "tests/fixtures/version_1.ckpt", "-o", "faces", "-n", "2")
    assert len(list(tmp_path.glob("faces/*/*.png"))) == 6

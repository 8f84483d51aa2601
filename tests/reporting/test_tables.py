import shutil
import subprocess
from itertools import product

import numpy as np
import pytest
from helpers import read_csv
from stored_sweeps import write_sweep

from facelab.evaluation.intervals import Estimate
from facelab.reporting.comparison import Comparison
from facelab.reporting.labels import Labels
from facelab.reporting.tables.job import build_job_tables
from facelab.reporting.tables.paper import build_paper_pairs_table, build_paper_table
from facelab.reporting.tables.sweep import build_results_table
from facelab.reporting.tables.table import POINTS, Column, Table

ACCURACIES = {  # of seeds 0 and 1, by extractor, method and shots
    ("hog", "none", "10"): (0.8, 0.9),
    ("hog", "none", "2"): (0.3, 0.4),
    ("hog", "geometric", "10"): (0.8, 0.8),
    ("hog", "geometric", "2"): (0.5, 0.6),
    ("pca", "none", "10"): (0.6, 0.6),
    ("pca", "geometric", "10"): (0.5, 0.7),
    ("pca", "geometric", "2"): (0.2, 0.2),
}


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    specs = [
        (
            {"seed": str(seed), "extractor": extractor, "augmentation": method, "data.shots": shots},
            {"method": method, "accuracy": accuracy},
        )
        for (extractor, method, shots), accuracies in ACCURACIES.items()
        for seed, accuracy in enumerate(accuracies)
    ]
    return write_sweep(tmp_path_factory.mktemp("sweep"), specs).load_jobs()


def test_table_renders_intervals_and_escapes_text():
    rows = [["[a]_%", Estimate(0.01, -0.002, 0.03)], ["b", None]]
    table = Table("name", "", [Column("who"), Column("gain", POINTS)], rows)
    assert table.to_text().splitlines()[1] == "[a]_%  +1.0 [-0.2, +3.0]"
    assert r"{[}a{]}\_\% & +1.0 {[}$-$0.2" in table.to_latex()
    assert table.to_records() == (
        ["who", "gain", "gain low", "gain high"],
        [["[a]_%", 0.01, -0.002, 0.03], ["b", None, None, None]],
    )


def test_paper_table_has_mean_std_and_each_extractors_best(jobs, tmp_path):
    build_paper_table(Comparison.from_jobs(jobs, Labels({"real only": "No augmentation"}))).save(tmp_path)
    assert (tmp_path / "paper.tex").read_text("utf-8").splitlines()[3:-2] == [
        r"extractor & method & 2-shot (\%) & 10-shot (\%) \\",
        r"\midrule",
        r"HOG & No augmentation & 35.0 $\pm$ 7.1 & \textbf{85.0 $\pm$ 7.1} \\",
        r"HOG & geometric augmentation & \textbf{55.0 $\pm$ 7.1} & 80.0 $\pm$ 0.0 \\",
        r"\midrule",
        r"PCA & No augmentation &  & \textbf{60.0 $\pm$ 0.0} \\",
        r"PCA & geometric augmentation & 20.0 $\pm$ 0.0 & \textbf{60.0 $\pm$ 14.1} \\",
    ]
    row = read_csv(tmp_path / "paper.csv")[0]
    values = [float(row[f"2-shot{suffix}"]) for suffix in ("", " std", " n")]
    assert values == pytest.approx([0.35, np.std([0.3, 0.4], ddof=1), 2])


@pytest.mark.parametrize(
    ("values_by_key", "expected_header"),
    [
        ({"extractor": ["hog", "pca"], "data": ["lfw", "orl"]}, ["extractor", "LFW (%)", "ORL (%)"]),
        ({"extractor": ["hog", "pca"], "classifier": ["svm", "lda"]}, ["method", "HOG (%)", "PCA (%)"]),
        ({"classifier": ["svm", "lda"]}, ["method", "accuracy (%)"]),
    ],
)
def test_paper_table_columns_follow_the_swept_keys(tmp_path, values_by_key, expected_header):
    specs = [
        (dict(zip(values_by_key, values, strict=True)), {"accuracy": 0.5})
        for values in product(*values_by_key.values())
    ]
    table = build_paper_table(Comparison.from_jobs(write_sweep(tmp_path, specs).load_jobs()))
    header, *rows = table.format_rows()
    assert header == expected_header and [row[-1] for row in rows] == ["50.0", "50.0"]


@pytest.mark.parametrize(("seeds", "unit"), [("0", "10 folds"), ("012", "3 seeds")])
def test_paper_pairs_table_names_what_its_std_is_over(tmp_path, seeds, unit):
    specs = [
        ({"extractor": extractor, "seed": seed}, {"separation": separation})
        for (extractor, separation), seed in product([("hog", 1), ("dlib", 3)], seeds)
    ]
    jobs = write_sweep(tmp_path, specs).load_jobs()
    table = build_paper_pairs_table(jobs, Labels())
    values = [job.result.accuracy for job in jobs[:3]] if "seeds" in unit else jobs[0].result.fold_accuracies
    assert unit in table.caption
    assert table.format_rows()[1] == [
        "HOG",
        f"{100 * np.mean(values):.2f} ± {100 * np.std(values, ddof=1):.2f}",
    ]
    assert [row[1].is_best for row in table.rows] == [False, True]


@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and poppler"
)
def test_latex_tables_compile(jobs, tmp_path):
    label = r"[a] 100% & #1 $x_2^{y}$ \relax <~> é"
    comparison = Comparison.from_jobs(jobs, Labels({"HOG": label, "real only": "*two\n\nlines"}))
    tables = [build_paper_table(comparison), build_results_table(comparison), *build_job_tables(jobs[0])]
    for table in tables:
        table.save(tmp_path)
    preamble = r"\documentclass{article}\usepackage[T1]{fontenc}\usepackage{booktabs}\pdfpagewidth=60cm"
    inputs = "\n\n".join(rf"\input{{{table.name}}}" for table in tables)
    (tmp_path / "main.tex").write_text(rf"{preamble}\begin{{document}}{inputs}\end{{document}}")
    options = {"cwd": tmp_path, "capture_output": True, "text": True, "errors": "replace", "timeout": 120}
    latex = subprocess.run(["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "main"], **options)
    assert latex.returncode == 0, latex.stdout
    text = subprocess.run(["pdftotext", "-layout", "main.pdf", "-"], **options).stdout
    assert r"[a] 100% & #1 $x_2^{y}$ \relax <~>" in text and "85.0" in text

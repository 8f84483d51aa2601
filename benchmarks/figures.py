"""The docs' tables of accuracy, and their figure.

    python -m benchmarks.figures DIRECTORY [TABLE ...]

A sweep that is not yet in DIRECTORY is run there. Each table replaces the text between its two markers.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from facelab.evaluation.intervals import compute_paired_gain
from facelab.reporting.comparison import Comparison
from facelab.reporting.job_store import Sweep
from facelab.reporting.tables.table import PERCENT, POINTS, Column, Style, Table

ROOT = Path(__file__).parents[1]
EXTRACTORS = ("hog", "lbp", "pca")
CLASSIC = f"extractor={','.join(EXTRACTORS)} recognizer=false"
CLASSIFIER_SETTINGS = {
    "62 identities, 5 shots": "data.min_faces=20 data.shots=5",
    "the same, with geometric "
    "augmentation": "data.min_faces=20 data.shots=5 augment=true augmentation=geometric",
    "62 identities, all images": "data.min_faces=20",
    "7 identities, all images": "data.min_faces=70",
}
SHOTS = ("1", "2", "5")
FEW_SHOT_SWEEPS = {
    "few_shot": f"data.shots={','.join(SHOTS)} "
    "augmentation=none,geometric,donors,few_shot/gaussian,few_shot/prior",
    "few_shot_donors": "data.shots=1 augmentation=donors,few_shot/prior_donors",
}


def load_sweep(directory, overrides):
    """Return the results of a sweep over seeds 0–4, and run it first if it has not finished."""
    if not (directory / "summary.csv").exists():
        arguments = [*overrides.split(), "seed=0,1,2,3,4", "logger=none", f"hydra.sweep.dir='{directory}'"]
        subprocess.run([sys.executable, ROOT / "evaluate.py", "-m", *arguments], check=True)
    return Comparison.from_jobs(Sweep.load(directory).load_jobs())


def select_configurations(comparison, method, base=None, shots=None):
    """Return a method's configurations, in the order of `EXTRACTORS`."""
    return [
        configuration
        for extractor in EXTRACTORS
        for configuration in comparison.configurations
        if configuration.overrides["extractor"] == extractor
        and configuration.result.method == method
        and base in (None, configuration.result.base)
        and shots == configuration.overrides.get("data.shots")
    ]


def format_percentages(values):
    return " / ".join(f"{100 * value:.1f}" for value in values)


def format_accuracies(configurations):
    return format_percentages(configuration.accuracy.value for configuration in configurations)


def load_few_shot_sweep(directory, name="few_shot"):
    return load_sweep(directory / name, f"experiment=few_shot {FEW_SHOT_SWEEPS[name]}")


def build_few_shot_table(directory):
    comparison, rows = load_few_shot_sweep(directory), []
    shutil.copyfile(directory / "few_shot/figures/accuracy_by_shots.png", ROOT / "docs/accuracy_by_shots.png")
    methods = {one.method_label: (one.result.method, one.result.base) for one in comparison.configurations}
    for label, (method, base) in methods.items():
        cells = (select_configurations(comparison, method, base, shots) for shots in SHOTS)
        rows.append([label, *map(format_accuracies, cells)])
    return list(map(Column, ("HOG / LBP / PCA (%)", "1 shot", "2 shots", "5 shots"))), rows


def build_few_shot_gains_table(directory):
    def create_row(title, comparison, control, shots):
        configurations = select_configurations(comparison, "prior", shots=shots)
        return [
            title,
            shots or "1",
            *(comparison.compute_gain_over_method(one, control) for one in configurations),
        ]

    comparison = load_few_shot_sweep(directory)
    rows = [
        create_row(f"`{control}`", comparison, control, shots)
        for control in ("geometric", "gaussian")
        for shots in SHOTS
    ]
    rows.append(
        create_row(
            "`donors`, with `base=donors`", load_few_shot_sweep(directory, "few_shot_donors"), "donors", None
        )
    )
    gain_columns = (Column(name.upper(), POINTS) for name in EXTRACTORS)
    return [Column("the prior's gain over"), Column("shots"), *gain_columns], rows


def load_compact_sweep(directory):
    overrides = f"{CLASSIC} augment=true augmentation=none,geometric,diffusion"
    return load_sweep(directory / "compact", overrides)


def build_compact_table(directory):
    comparison, rows = load_compact_sweep(directory), []
    by_method = (select_configurations(comparison, name) for name in ("none", "geometric", "samples"))
    for extractor, *configurations in zip(EXTRACTORS, *by_method, strict=True):
        accuracies = (configuration.accuracy.value for configuration in configurations)
        rows.append([extractor.upper(), *accuracies, comparison.gains[configurations[-1]]])
    accuracy_columns = (Column(title, PERCENT) for title in ("real only", "geometric", "`diffusion=compact`"))
    return [Column("extractor"), *accuracy_columns, Column("gain over geometric", POINTS)], rows


def build_synthetic_only_table(directory):
    overrides = "extractor=hog,pca augment=true diffusion=finetune tune=false recognizer=false"
    finetuned = select_configurations(load_sweep(directory / "finetune", overrides), "finetune")[0]
    compact = select_configurations(load_compact_sweep(directory), "samples")[0]

    def create_row(title, configuration, prefix=""):
        keys = (*(f"accuracy_{extractor}" for extractor in EXTRACTORS), "novelty")
        return [
            title,
            *(configuration.compute_mean(lambda r, k=key: r.generator.quality[prefix + k]) for key in keys),
        ]

    columns = (Column(extractor.upper(), PERCENT) for extractor in EXTRACTORS)
    return [Column("trained on"), *columns, Column("novelty", Style(".2f"))], [
        create_row("the real images", compact, "real_"),
        create_row("samples of `diffusion=compact`", compact),
        create_row("samples of `diffusion=finetune`", finetuned),
    ]


def build_classifiers_table(directory):
    rows = []
    for index, (title, overrides) in enumerate(CLASSIFIER_SETTINGS.items()):
        one_vs_rest, one_vs_one = (
            load_sweep(directory / f"{name}_{index}", f"{CLASSIC} {overrides} {classifier}").configurations
            for name, classifier in (("ovr", ""), ("ovo", "classifier.multiclass=ovo grid=paper"))
        )
        gains = (
            compute_paired_gain(
                [(a.predictions, b.predictions) for a, b in zip(new.jobs, old.jobs, strict=True)]
            )
            for new, old in zip(one_vs_rest, one_vs_one, strict=True)
        )
        rows.append([title, format_accuracies(one_vs_rest), *gains])
    gain_columns = (Column(f"{extractor.upper()} gain", POINTS) for extractor in EXTRACTORS)
    return [Column("training images"), Column("HOG / LBP / PCA (%)"), *gain_columns], rows


def build_extractors_table(directory):
    overrides = "extractor=pca,hog,lbp,fusion,dlib,sface data.min_faces=20 strangers=lfw"
    rates = ("identification_rate_at_1_percent", "identification_rate", "false_accept_rate")
    rows = [
        [
            f"`{one.overrides['extractor']}`",
            one.accuracy.value,
            *(one.compute_mean(lambda result, rate=rate: getattr(result.strangers, rate)) for rate in rates),
        ]
        for one in load_sweep(directory / "extractors", overrides).configurations
    ]
    titles = ("accuracy", "TPIR at 1% FPIR", "TPIR at its threshold", "FPIR there")
    return [Column("extractor"), *(Column(title, PERCENT) for title in titles)], rows


TABLES = {
    "classifiers": build_classifiers_table,
    "extractors": build_extractors_table,
    "few_shot": build_few_shot_table,
    "few_shot_gains": build_few_shot_gains_table,
    "compact": build_compact_table,
    "synthetic_only": build_synthetic_only_table,
}


def format_markdown(table):
    header, *rows = table.format_rows()
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *rows))


def update_docs(directory, name):
    table, marker = format_markdown(Table("", "", *TABLES[name](directory))), f"<!-- {name} -->"
    print(table, flush=True)
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        text = re.sub(
            f"{marker}.*?{marker}", f"{marker}\n{table}\n{marker}", page.read_text("utf-8"), flags=re.DOTALL
        )
        page.write_text(text, "utf-8")


if __name__ == "__main__":
    for table_name in sys.argv[2:] or TABLES:
        update_docs(Path(sys.argv[1]).absolute(), table_name)

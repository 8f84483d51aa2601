import numpy as np
import pytest
from helpers import get_data_overrides, read_csv, read_result, write_identities
from pair_files import list_pairs, write_pair_csv, write_pair_images
from scipy.stats import binomtest
from sklearn.metrics import confusion_matrix

from facelab import FacelabError
from facelab.data.identity_groups import IdentityGroups
from facelab.evaluation.groups import Trials, compute_group_metrics
from facelab.reporting.tables.groups import build_job_group_table

OFFLINE_WANDB = ("wandb.mode=offline", "hydra.run.dir=out")


def read_wandb_bytes(directory):
    return b"".join(
        path.read_bytes() for path in directory.glob("wandb/offline-run-*/**/*") if path.is_file()
    )


def test_group_rates_intervals_and_ratios_equal_known_values():
    groups = np.repeat(["a", "b", ""], [10, 20, 5])
    errors = np.r_[np.arange(10) < 1, np.arange(20) < 6, np.ones(5, bool)]
    metrics = compute_group_metrics({"fmr": Trials(groups, errors), "fnmr": Trials(groups, groups == "b")})
    rate = metrics.rates["b"]["fmr"]
    assert list(metrics.rates) == ["a", "b"] and (rate.value, rate.count) == (0.3, 20)
    assert (rate.low, rate.high) == pytest.approx(binomtest(6, 20).proportion_ci(method="wilson"))
    assert metrics.worst_to_best == {"fmr": pytest.approx(3), "fnmr": None}
    table = build_job_group_table(metrics, "pairs")
    assert table.format_rows()[-1] == ["worst / best", "3.00×", "∞"] and table.to_latex().isascii()


def test_identity_groups_ignore_case_and_spacing(tmp_path):
    (tmp_path / "groups.csv").write_text("Identity;Group\nada lovelace;Old\nBen;old \nCyd;\n")
    groups = IdentityGroups.from_csv(tmp_path / "groups.csv")
    assert groups.get_groups(np.array(["Ben", "Cyd", "Ada_Lovelace"])).tolist() == ["Old", "", "Old"]
    with pytest.raises(FacelabError, match="none of the tested identities"):
        groups.check_coverage(np.array(["Cyd", "Dee"]))
    (tmp_path / "groups.csv").write_text("identity,group\nAda,old\nada,tall\n")
    with pytest.raises(FacelabError, match="line 3: ada is in both old and tall"):
        IdentityGroups.from_csv(tmp_path / "groups.csv")


def test_identification_rates_by_group_sum_to_the_overall_ones(facelab, image_directory, tmp_path):
    write_identities(tmp_path / "impostors", ["Eve", "Flo"], first_index=10)
    memberships = {"Evenfolk": ("Ada", "Ben", "Eve"), "Oddfolk": ("Cyd", "Dee", "Flo")}
    lines = [f"{identity},{group}" for group, identities in memberships.items() for identity in identities]
    (tmp_path / "members.csv").write_text("\n".join(["identity,group", *lines]))
    options = ("data.shots=1", "data.test_size=0.8", "strangers=impostors", "false_accept_rate=0.5")
    facelab(
        "evaluate",
        *get_data_overrides(image_directory),
        *options,
        "data.groups_file=members.csv",
        *OFFLINE_WANDB,
    )
    result, rows = read_result("out"), read_csv("out/predictions.csv")
    rates = result["groups"]["rates"]
    for group, identities in memberships.items():
        outcomes = [row["actual"] == row["predicted"] for row in rows if row["actual"] in identities]
        assert rates[group]["accuracy"]["value"] == pytest.approx(np.mean(outcomes))
    open_set = result["strangers"]
    for name, expected in (
        ("fnir", 1 - open_set["identification_rate"]),
        ("fpir", open_set["false_accept_rate"]),
    ):
        values, counts = zip(
            *((group_rates[name]["value"], group_rates[name]["count"]) for group_rates in rates.values()),
            strict=True,
        )
        assert np.average(values, weights=counts) == pytest.approx(expected)
    assert "Oddfolk" in (tmp_path / "out/report.html").read_text()
    logged = read_wandb_bytes(tmp_path / "out")
    assert b"group 2" in logged and b"Oddfolk" not in logged and b"members.csv" not in logged


def test_pair_rates_by_group_equal_those_of_the_predictions(facelab, tmp_path):
    write_pair_csv(write_pair_images(tmp_path / "images") / "pairs.csv", list_pairs())
    pair_overrides = ("data=pairs", "data.pairs_file=images/pairs.csv")
    facelab("evaluate", *pair_overrides, *OFFLINE_WANDB)
    rates, rows = read_result("out")["groups"]["rates"], read_csv("out/predictions.csv")
    for group in ("Evenfolk", "Oddfolk"):
        decisions = [(row["actual"], row["predicted"]) for row in rows if row["group"] == group]
        (_, fmr), (fnmr, _) = confusion_matrix(*zip(*decisions, strict=True), normalize="true")
        assert [rates[group][name]["value"] for name in ("fmr", "fnmr")] == pytest.approx([fmr, fnmr])
    assert read_csv("out/tables/pairs_by_group.csv")[-1]["group"] == "worst / best"
    logged = read_wandb_bytes(tmp_path / "out")
    assert b"group 2" in logged and b"Oddfolk" not in logged and b"pairs.csv" not in logged

    (tmp_path / "groups.csv").write_text("identity,group\np0,first\np1,first\np2,second\n")
    facelab("evaluate", *pair_overrides, "data.groups_file=groups.csv", "hydra.run.dir=file")
    rates = read_result("file")["groups"]["rates"]
    assert (rates["first"]["fmr"]["count"], rates["first"]["fnmr"]["count"]) == (5, 10)
    assert "fmr" not in rates["second"]  # its impostor pairs cross groups

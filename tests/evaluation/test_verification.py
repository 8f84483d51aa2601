from dataclasses import replace

import numpy as np
import pytest
from helpers import read_csv, read_result, write_identities
from hypothesis import given
from hypothesis import strategies as st
from pair_files import list_pairs, write_pair_csv, write_pair_images
from PIL import Image, ImageOps
from scipy.stats import norm

from facelab.classifiers.search.grid import fit_transformer
from facelab.data.sources.pair_lists import PairList
from facelab.evaluation.verification import compute_pair_metrics, find_best_threshold
from facelab.experiments.pair_scoring import ScoringTask, score_by_cosine, score_by_learned_metric
from facelab.features import HOG, Eigenfaces

PAIR_OVERRIDES = ("data=pairs", "data.pairs_file=images/pairs.csv", "hydra.run.dir=out")
CNN_OVERRIDES = ("extractor=cnn", "extractor.pretrain_epochs=1")


@pytest.fixture
def pairs_file(tmp_path):
    return write_pair_csv(write_pair_images(tmp_path / "images") / "pairs.csv", list_pairs())


def create_orl_pairs(orl):
    """Return 200 pairs of the first 20 identities, in 5 folds that share none."""
    first, folds = np.arange(200), np.arange(200) // 40
    is_genuine = first % 2 == 0
    second = np.where(is_genuine, first + 1, 40 * folds + (first + 10) % 40)
    return PairList(orl.names[:200], np.stack([first, second], axis=1), is_genuine, folds, orl.people[:200])


def score_pairs(score, embedder, pairs, images):
    def extract_features(image_mask):
        return fit_transformer(embedder, images, pairs.image_names, None, image_mask)[1]

    return score(
        ScoringTask(pairs, np.ones(len(images), bool), pairs.indices), extract_features, embedder.learns
    )


@given(
    st.lists(st.tuples(st.integers(0, 9), st.booleans()), min_size=2).filter(
        lambda pairs: len({score for score, _ in pairs}) > 1
    )
)
def test_find_best_threshold_is_as_accurate_as_any_other(pairs):
    scores, is_genuine = map(np.array, zip(*pairs, strict=True))
    best_accuracy = max(np.mean((scores > threshold) == is_genuine) for threshold in np.unique(scores)[:-1])
    assert np.mean((scores > find_best_threshold(scores, is_genuine)) == is_genuine) == best_accuracy


def test_pair_metrics_of_two_normal_distributions_equal_their_formulas():
    is_genuine = np.arange(200_000) % 2 == 0
    scores = np.random.default_rng(0).normal(3 * is_genuine)
    metrics = compute_pair_metrics(scores, scores > 1.5, is_genuine, np.arange(len(scores)) // 20_000)
    expected = [norm.cdf(1.5), norm.cdf(3 / 2**0.5), norm.sf(1.5), *norm.sf(norm.isf([0.01, 0.001]) - 3)]
    actual = [metrics.accuracy, metrics.auc, metrics.eer, metrics.tar_at_1_percent]
    assert actual == pytest.approx(expected[:4], abs=0.006)
    assert metrics.tar_at_0_1_percent == pytest.approx(expected[4], abs=0.03)


@pytest.mark.parametrize("score", [score_by_cosine, score_by_learned_metric])
@pytest.mark.parametrize("embedder", [HOG(), Eigenfaces(20)], ids=["hog", "pca"])
def test_fold_affects_neither_its_threshold_nor_its_metric(orl, score, embedder):
    pairs, changed_images = create_orl_pairs(orl), orl.images[:200].copy()
    changed_images[20:40] = orl.images[300:320]
    changed_pairs = replace(pairs, is_genuine=pairs.is_genuine ^ (pairs.folds == 0))
    before = score_pairs(score, embedder, pairs, orl.images[:200])
    after = score_pairs(score, embedder, changed_pairs, changed_images)
    assert after.thresholds[0] == pytest.approx(before.thresholds[0], abs=1e-4)
    assert after.thresholds[1:] != before.thresholds[1:]
    np.testing.assert_allclose(after.scores[:10], before.scores[:10], atol=1e-4)


@pytest.mark.parametrize("names_identities", [True, False])
def test_learned_metric_ignores_other_folds_pairs_of_a_tested_identity(orl, names_identities):
    pairs = create_orl_pairs(orl)
    pairs.indices[40] = 0, 200  # the second fold gets another image of the first identity
    pairs = replace(pairs, image_names=orl.names[:201], identities=np.append(pairs.identities, "s1"))
    pairs = pairs if names_identities else replace(pairs, identities=None)
    first, second = (
        score_pairs(score_by_learned_metric, HOG(), pairs, orl.images[[*range(200), index]])
        for index in (300, 301)
    )
    assert first.metric == "learned" and first.scores[40] != second.scores[40]
    np.testing.assert_allclose(first.scores[:40], second.scores[:40], atol=1e-5)


def test_learned_metric_falls_back_to_cosine_if_all_folds_share_identities(orl, capsys):
    pairs = replace(create_orl_pairs(orl), folds=np.arange(200) // 2 % 5)
    scores, _, metric = score_pairs(score_by_learned_metric, HOG(), pairs, orl.images[:200])
    first, second = HOG().transform(orl.images[:2])
    assert scores[0] == pytest.approx(
        first @ second / np.linalg.norm(first) / np.linalg.norm(second), abs=1e-5
    )
    assert metric == "cosine" and "plain cosine" in capsys.readouterr().err


def test_learned_metric_with_fewer_basis_images_gives_similar_scores(orl, monkeypatch):
    pairs = create_orl_pairs(orl)
    expected = score_pairs(score_by_learned_metric, HOG(), pairs, orl.images[:200]).scores
    monkeypatch.setattr("facelab.experiments.pair_scoring._MAX_BASIS_IMAGES", 160)
    actual = score_pairs(score_by_learned_metric, HOG(), pairs, orl.images[:200]).scores
    assert 0.9 < np.corrcoef(actual, expected)[0, 1] < 0.9999


@pytest.mark.figures
def test_lfw_pairs_equal_the_same_list_as_a_file(facelab, lfw, tmp_path, monkeypatch):
    lines = lfw.with_name("pairs.txt").read_text().splitlines()[1:]
    selected = [line for start in range(0, 1800, 300) for line in lines[start : start + 10]]
    (tmp_path / "pairs.txt").write_text("\n".join(["3\t10", *selected]))
    monkeypatch.setattr(
        "facelab.data.sources.pairs._download_list_if_missing", lambda: tmp_path / "pairs.txt"
    )
    facelab("evaluate", "data=lfw_pairs", "hydra.run.dir=official")
    facelab("evaluate", "data=pairs", "data.pairs_file=pairs.txt", "hydra.run.dir=file")
    rows, result = read_csv("official/predictions.csv"), read_result("official")
    assert [row["image_a"].split("/")[0] for row in rows] == [line.split()[0] for line in selected]
    assert result["accuracy"] == pytest.approx(np.mean([row["actual"] == row["predicted"] for row in rows]))
    assert rows == read_csv("file/predictions.csv") and result["auc"] > 0.7
    assert (
        "EER" in (tmp_path / "file/report.html").read_text() and (tmp_path / "file/figures/det.pdf").exists()
    )


def test_pair_without_a_face_counts_as_rejected(facelab, caltech_paths, tmp_path):
    first, second = (list(map(str, paths[:3])) for paths in list(caltech_paths.values())[:2])
    Image.new("RGB", (300, 300), "gray").save(tmp_path / "wall.png")
    rows = [[*first[:2], 1], [*second[:2], 1], [first[2], "wall.png", 1]]
    rows += [[first[index], second[index], 0] for index in range(3)]
    write_pair_csv(tmp_path / "pairs.csv", rows, 3)
    arguments = ("data=pairs", "data.pairs_file=pairs.csv", "extractor=sface", "hydra.run.dir=out")
    assert "count as rejected: wall.png" in facelab("evaluate", *arguments).err
    assert [row["predicted"] for row in read_csv("out/predictions.csv")] == list("110000")
    assert read_result("out")["n_pairs_without_face"] == 1


def test_network_trains_on_auxiliary_identities_that_the_pairs_lack(
    facelab, pairs_file, tmp_path, short_cnn_epochs
):
    auxiliary_directory = write_identities(
        tmp_path / "others", ["Eve", "Flo", "Gus", "P3"], first_index=20, image_count=3
    )
    ImageOps.mirror(Image.open(tmp_path / "images/p1/0.png")).crop((4, 4, 88, 108)).save(
        auxiliary_directory / "Gus/copy.png"
    )
    outcome = facelab(
        "evaluate",
        "-m",
        *PAIR_OVERRIDES[:2],
        *CNN_OVERRIDES,
        "auxiliary=others",
        "seed=0,1",
        "hydra.sweep.dir=out",
    )
    first, second = read_result("out/0"), read_result("out/1")
    assert "also has: Gus, P3" in outcome.err and first["n_auxiliary"] == 6
    assert first["metric"] == "cosine" and first["thresholds"] != second["thresholds"]


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["data=lfw_pairs"], "would see the pairs' identities"),
        ([*PAIR_OVERRIDES, "auxiliary=null"], "no images to train a network on"),
        ([*PAIR_OVERRIDES, "auxiliary=images"], "fewer than two usable identities"),
    ],
)
def test_network_without_other_identities_is_rejected(facelab, pairs_file, overrides, cause):
    assert cause in facelab("evaluate", *overrides, *CNN_OVERRIDES, succeeds=False).err.splitlines()[-1]


def test_auxiliary_lfw_is_rejected_for_pairs_that_may_have_its_identities(
    facelab, pairs_file, orl_subset, monkeypatch
):
    monkeypatch.setattr("facelab.experiments.verification.load_lfw_auxiliary", lambda crop: orl_subset)
    assert "would see" in facelab("evaluate", *PAIR_OVERRIDES, *CNN_OVERRIDES, succeeds=False).error_line
    rows = list_pairs()
    write_pair_csv(
        pairs_file, [*rows, ["p0/0.png", "p11/0.png", 1, 1, ""]]
    )  # so directories are no identities
    assert (
        "name no identities"
        in facelab("evaluate", *PAIR_OVERRIDES, *CNN_OVERRIDES, succeeds=False).error_line
    )


def test_corruption_of_pairs_changes_scores_but_no_threshold(facelab, pairs_file, tmp_path):
    sweep = ("corruption=none,noise", "corruption.severity=1,5", "hydra.sweep.dir=out")
    facelab("evaluate", "-m", *PAIR_OVERRIDES[:2], *sweep)
    clean, _, mild, severe = (read_result(f"out/{index}") for index in range(4))
    assert severe["thresholds"] == pytest.approx(clean["thresholds"], abs=1e-5)
    assert severe["accuracy"] < mild["accuracy"] - 0.05
    points = read_csv("out/figures/accuracy_by_severity_pairs.csv")
    assert [float(point["accuracy"]) for point in points] == pytest.approx(
        [result["accuracy"] for result in (clean, mild, severe)]
    )

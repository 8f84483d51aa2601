from itertools import product

import pytest
from stored_sweeps import write_sweep

from facelab.reporting.comparison import Comparison
from facelab.reporting.conclusions import build_conclusions
from facelab.reporting.tables.job import build_quality_table, format_quality_headline
from facelab.reporting.tables.sweep import build_results_table


@pytest.fixture
def compare(tmp_path):
    return lambda specs: Comparison.from_jobs(write_sweep(tmp_path, specs).load_jobs())


def get_rows_by_method(comparison):
    header, rows = build_results_table(comparison).to_records()
    return {row[header.index("method")]: dict(zip(header, row, strict=True)) for row in rows}


def get_conclusions(comparison):
    return "\n".join(build_conclusions(comparison))


def test_baselines_that_ignore_the_diffusion_choice_appear_once(compare):
    accuracies, specs = {"none": 0.5, "geometric": 0.6, "gaussian": 0.7, "prior": 0.85}, []
    for seed, augmentation, diffusion in product(
        "01", ["none", "geometric", "diffusion"], ["prior", "gaussian"]
    ):
        method = diffusion if augmentation == "diffusion" else augmentation
        overrides = {"seed": seed, "augmentation": augmentation, "diffusion": diffusion}
        specs.append((overrides, {"method": method, "accuracy": accuracies[method]}))
    comparison = compare(specs)
    assert [
        (comparison.format_label(configuration), len(configuration.jobs))
        for configuration in comparison.configurations
    ] == [
        ("real only", 2),
        ("geometric augmentation", 2),
        ("pretrained DDPM", 2),
        ("Gaussian samples", 2),
    ]
    prior = get_rows_by_method(comparison)["pretrained DDPM"]
    gains = [prior[name] for name in ("gain over control", "over Gaussian samples", "over real only")]
    assert gains == pytest.approx([0.25, 0.15, 0.35])
    conclusions = get_conclusions(comparison)
    assert "(geometric augmentation), pretrained DDPM helped in 1 of 1 comparison (+25.0" in conclusions
    assert "(Gaussian samples), pretrained DDPM helped in 1 of 1 comparison (+15.0" in conclusions
    assert "(geometric augmentation), Gaussian samples helped" in conclusions
    assert "SFace by itself (extractor=sface) is far more accurate" in conclusions


def test_unaugmented_jobs_appear_once(compare):
    comparison = compare(
        [
            (
                {"augment": augment, "augmentation": kind},
                {"method": kind if augment == "true" else "none", "accuracy": 0.5},
            )
            for augment, kind in product(["true", "false"], ["flip", "geometric"])
        ]
    )
    labels = list(map(comparison.format_label, comparison.configurations))
    assert labels == ["horizontal flips", "geometric augmentation", "real only"]
    assert "SFace" not in get_conclusions(comparison)


def test_augmentation_key_separates_only_the_methods_that_take_it(compare):
    keys_by_method = {"geometric": {"amount": 2}, "samples": {"amount": 2, "fraction": 1}}
    comparison = compare(
        [
            (
                {"augmentation": method, "augmentation.fraction": fraction},
                {"method": method, "accuracy": 0.5, "config": {"augmentation": keys}},
            )
            for (method, keys), fraction in product(keys_by_method.items(), ["0.5", "1"])
        ]
    )
    assert list(map(comparison.format_label, comparison.configurations)) == [
        "geometric augmentation",
        "fraction 0.5, DDPM samples",
        "fraction 1, DDPM samples",
    ]


def test_trainer_key_separates_jobs_that_train_a_network(compare):
    comparison = compare(
        [
            (
                {"extractor": extractor, "trainer.precision": precision},
                {"accuracy": 0.5, "fine_tuning_seconds": seconds},
            )
            for (extractor, seconds), precision in product([("hog", None), ("cnn", 9.0)], ["16", "32"])
        ]
    )
    assert [
        len(configuration.overrides["trainer.precision"]) for configuration in comparison.configurations
    ] == [0, 2, 2]


def test_controls_have_the_same_base(compare):
    accuracies = {
        ("geometric", None): 0.4,
        ("donors", None): 0.5,
        ("gaussian", "geometric"): 0.45,
        ("gaussian", "donors"): 0.6,
        ("finetune", "donors"): 0.8,
        ("samples", "donors"): 0.55,
    }
    comparison = compare(
        [
            ({"augmentation": f"{method} {base}"}, {"method": method, "base": base, "accuracy": accuracy})
            for (method, base), accuracy in accuracies.items()
        ]
    )
    rows = get_rows_by_method(comparison)
    assert rows["fine-tuned DDPM + donors"]["gain over control"] == pytest.approx(0.3)
    assert rows["fine-tuned DDPM + donors"]["over Gaussian samples"] == pytest.approx(0.2)
    assert rows["Gaussian samples + donors"]["gain over control"] == pytest.approx(0.1)
    assert rows["DDPM samples + donors"]["gain over control"] == pytest.approx(0.05)
    assert rows["DDPM samples + donors"]["over Gaussian samples"] is None


def test_each_missing_control_gets_its_override(compare):
    conclusions = get_conclusions(compare([({}, {"method": "prior", "accuracy": 0.5})]))
    assert "-m augmentation=diffusion,geometric" in conclusions
    assert "-m diffusion=prior,gaussian" in conclusions


@pytest.mark.parametrize("added_count", [259, 400])
def test_unequal_numbers_of_added_images_are_reported(compare, added_count):
    samples = {"method": "samples", "accuracy": 0.6, "n_synthetic": added_count, "filter_pass_rate": 0.65}
    comparison = compare(
        [
            ({"augmentation": "diffusion"}, samples),
            ({"augmentation": "geometric"}, {"method": "geometric", "accuracy": 0.6}),
        ]
    )
    row, is_unequal = get_rows_by_method(comparison)["DDPM samples"], added_count != 400
    assert (row["added images"], row["filter pass rate"]) == (added_count, 0.65)
    assert row.get("added by control") == (400 if is_unequal else None)
    assert ("differ (259 against the control's 400)" in get_conclusions(comparison)) == is_unequal


def test_synthetic_only_job_is_labeled_and_has_no_control_with_real_images(compare):
    comparison = compare(
        [
            ({"augmentation": "diffusion"}, {"method": "samples", "accuracy": 0.6, "keep_real": False}),
            ({"augmentation": "geometric"}, {"method": "geometric", "accuracy": 0.5}),
        ]
    )
    conclusions = get_conclusions(comparison)
    assert not comparison.gains and "No credit can be given to DDPM samples (synthetic only)" in conclusions
    assert "after any identity filter and warps" in conclusions


def test_best_configuration_is_chosen_for_each_number_of_shots(compare):
    validation_accuracies = {("1", "hog"): None, ("1", "pca"): None, ("5", "hog"): 0.6, ("5", "pca"): 0.7}
    conclusions = get_conclusions(
        compare(
            [
                (
                    {"data.shots": shots, "extractor": extractor},
                    {"accuracy": 0.9 if extractor == "hog" else 0.5, "validation_accuracy": validation},
                )
                for (shots, extractor), validation in validation_accuracies.items()
            ]
        )
    )
    assert "(1-shot) allow no validation folds" in conclusions and "use the untuned classifier" in conclusions
    assert "(5-shot): [PCA], with a test accuracy of 50.0%" in conclusions
    assert "More accurate on the test images: [HOG]" in conclusions


def test_quality_headline_and_table_show_what_was_measured():
    quality = {"accuracy_hog": 0.894, "real_accuracy_hog": 0.981, "kid": 0.25}
    headline = format_quality_headline(quality)
    assert "(C=10)" in headline and "unfiltered, unwarped samples reaches 89.4% with HOG" in headline
    assert [row[1:] for row in build_quality_table(quality).format_rows()[1:]] == [
        ["89.4%", "98.1%"],
        ["0.25", ""],
    ]
    assert format_quality_headline({}) == ""

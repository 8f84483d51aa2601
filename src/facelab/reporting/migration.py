"""Migration of results from formats 1 (release 0.1.0) and 2 (0.2.0) to format 3, in memory.

The tables here describe those releases, so they never change.
"""

from copy import deepcopy
from pathlib import Path
from typing import Any

from facelab.reporting.records import IDENTIFICATION, TRAINING, VERIFICATION

# For each config group, the choice that had each class as its `_target_`.
_CHOICES_BY_CLASS = {
    "data": {
        "FaceNonface": "face_nonface",
        "Folder": "folder",
        "LFW": "lfw",
        "LFWPairs": "lfw_pairs",
        "ORL": "orl",
    },
    "augmentation": {
        "Diffusion": "diffusion",
        "Donors": "donors",
        "Flip": "flip",
        "Geometric": "geometric",
        "Imported": "folder",
        "NoAugmentation": "none",
    },
    "extractor": {
        "CNN": "cnn",
        "Dlib": "dlib",
        "Eigenfaces": "pca",
        "Fusion": "fusion",
        "HOG": "hog",
        "LBP": "lbp",
        "ONNX": "onnx",
        "ResNet": "resnet",
    },
    "classifier": {
        "AdaBoostClassifier": "adaboost",
        "Gallery": "gallery",
        "GaussianNB": "bayes",
        "Head": "head",
        "KNeighborsClassifier": "knn",
        "LinearDiscriminantAnalysis": "lda",
        "LogisticRegression": "logistic",
        "SVM": "svm",
    },
    "search": {"Study": "optuna"},
    "diffusion/network": {"ContextUNet": "context_unet"},
    "diffusion/preconditioning": {"Gaussian": "gaussian", "Noise": "noise", "Velocity": "velocity"},
    "diffusion/schedule": {"Cosine": "cosine", "Linear": "linear", "LogNormal": "lognormal"},
}
_GRIDS = {
    "paper": {"C": [0.1, 1, 10, 100], "kernel": ["linear", "rbf", "poly"], "gamma": ["scale", "auto"]},
    "small": {"C": [1, 10], "kernel": ["linear", "rbf"], "gamma": ["scale"]},
    "wide": {
        "C": [0.01, 0.1, 1, 10, 100, 1000],
        "kernel": ["linear", "rbf", "poly"],
        "gamma": ["scale", "auto", 0.0001, 0.001, 0.01, 0.1],
    },
}
_LARGE_NETWORK_FEATURES = 96
# Config values that were implicit, by group and choice.
_IMPLICIT_VALUES: dict[tuple[str, str], dict[str, Any]] = {
    ("classifier", "svm"): {"multiclass": "ovo"},
    ("augmentation", "diffusion"): {"use": "borrow", "filter": True, "fraction": 1.0},
    ("augmentation", "donors"): {"filter": True},
}
# Keys of `augmentation` that every choice stored, and the one choice that used each.
_AUGMENTATION_KEY_OWNERS = {"use": "diffusion", "root": "folder"}
# These were measured on samples after the identity filter and the warps, so they get keys of their own.
_PROCESSED_ACCURACY_KEYS = ("accuracy_hog", "accuracy_lbp", "accuracy_pca")


def migrate_result(record: dict[str, Any], config_path: Path) -> dict[str, Any]:
    """Return the content of a result.json of any format in format 3."""
    if record["version"] >= 3:
        return record
    record = deepcopy(record)
    if "n_pairs" in record:
        return record | {"kind": VERIFICATION}
    if "losses" in record:
        _rename_processed_accuracies(record["quality"])
        return record | {"kind": TRAINING}
    if record["version"] == 1:
        record["method"] = _infer_version_1_method(record["augmentation"], config_path)
        fold_accuracies = (candidate["mean"] for candidate in record["search"] or [])
        record["validation_accuracy"] = max(fold_accuracies, default=None)
    if record["generator"]:
        _rename_processed_accuracies(record["generator"]["quality"])
    return record | {"kind": IDENTIFICATION, "tuned": bool(record["search"])}


def infer_choices(config: dict[str, Any]) -> dict[str, str]:
    """Return the Hydra choices that composed a config.yaml of format 1 or 2.

    A class that no built-in choice selected gives its lowercased name.
    """
    # Any other grid is the default one with overrides.
    grid_choice = next((name for name, grid in _GRIDS.items() if grid == config.get("grid")), "paper")
    choices = {"search": "grid", "grid": grid_choice, "corruption": "none"}
    for group, choices_by_class in _CHOICES_BY_CLASS.items():
        node = config
        for name in group.split("/"):
            node = node.get(name) or {}
        if "_target_" in node:
            class_name = node["_target_"].rpartition(".")[2]
            choices[group] = choices_by_class.get(class_name, class_name.lower())
    return choices | {"diffusion": _infer_diffusion_choice(config["diffusion"], choices)}


def migrate_config(config: dict[str, Any]) -> dict[str, Any]:
    """Return a config.yaml of format 1 or 2 with the keys by which format 3 tells jobs apart."""
    config, choices = deepcopy(config), infer_choices(config)
    for (group, choice), values in _IMPLICIT_VALUES.items():
        if choices.get(group) == choice:
            config[group] = values | config[group]
    config["corruption"] = {"kind": "none"}
    config["augmentation"].setdefault("keep_real", True)
    for key, owner in _AUGMENTATION_KEY_OWNERS.items():
        if choices.get("augmentation") != owner:
            config["augmentation"].pop(key, None)
    return config


def _infer_diffusion_choice(diffusion: dict[str, Any], choices: dict[str, str]) -> str:
    """Return the preset that `diffusion` is closest to. Presets had no `_target_`."""
    if (choices.get("diffusion/schedule"), choices.get("diffusion/preconditioning")) == ("linear", "noise"):
        return "paper"
    if diffusion["network"].get("features") == _LARGE_NETWORK_FEATURES:
        return "large"
    return "prior" if diffusion.get("prior") else "compact"


def _infer_version_1_method(augmentation: str, config_path: Path) -> str:
    """In format 1, diffusion's default use was `borrow`."""
    if augmentation != "diffusion":
        return augmentation
    uses_samples = config_path.exists() and b"  use: samples" in config_path.read_bytes()
    return "samples" if uses_samples else "borrow"


def _rename_processed_accuracies(quality: dict[str, float]) -> None:
    for key in _PROCESSED_ACCURACY_KEYS:
        if key in quality:
            quality[f"processed_{key}"] = quality.pop(key)
            quality[f"real_processed_{key}"] = quality.pop(f"real_{key}")

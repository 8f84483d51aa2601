"""Migrations of recognizers from formats 1 and 2."""

from typing import Any

import numpy as np

from facelab.storage.archive import Archive, add_prefix


def _describe_estimator(class_name: str, **params: Any) -> dict[str, Any]:
    return {"class": class_name, "settings": params}


def _describe_gabor(wavelength: float, cell_size: int) -> dict[str, Any]:
    return _describe_estimator("Gabor", wavelength=wavelength, orientations=8, pixels_per_cell=cell_size)


def _describe_lbp(radius: int, cell_size: int) -> dict[str, Any]:
    return _describe_estimator(
        "LBP", n_points=8, radius=radius, pixels_per_cell=cell_size, method="nri_uniform"
    )


def _describe_hog(cell_size: int) -> dict[str, Any]:
    return _describe_estimator("HOG", orientations=9, pixels_per_cell=cell_size, cells_per_block=2)


# The parameters that format 1 did not store, because they were constants in the code.
_FUSION_DESCRIPTORS = [
    [0.117, _describe_gabor(3.5, 7)],
    [0.056, _describe_gabor(5, 4)],
    [0.103, _describe_gabor(7, 7)],
    [0.101, _describe_gabor(10, 7)],
    [0.072, _describe_gabor(14, 7)],
    [0.034, _describe_lbp(2, 7)],
    [0.027, _describe_lbp(4, 7)],
    [0.073, _describe_lbp(3, 14)],
    [0.025, _describe_hog(7)],
    [0.065, _describe_hog(14)],
]
_IMPLIED_PARAMS: dict[str, dict[str, Any]] = {
    "MirroredDescriptors": {"parts": _FUSION_DESCRIPTORS, "half": 49},
    "Dlib": {"mirror": False},
}


def migrate_archive(archive: Archive) -> Archive:
    """Return a recognizer of any format in the current format."""
    if archive.version == 1:
        archive = _convert_format_1_to_2(archive)
    return Archive(_convert_class_names(archive.header), archive.arrays) if archive.version != 3 else archive


def _convert_class_names(value: Any) -> Any:
    """Replace format 2's class names by identifiers, which are those names in lower case."""
    if isinstance(value, list):
        return list(map(_convert_class_names, value))
    if not isinstance(value, dict):
        return value
    converted = {key: _convert_class_names(item) for key, item in value.items()}
    return converted | {"class": value["class"].lower()} if isinstance(value.get("class"), str) else converted


def _convert_format_1_to_2(archive: Archive) -> Archive:
    """Convert a format in which an SVM chose the identity and a gate scored that choice."""
    embedder, *projection, svm = archive.header["parts"]
    embedder = _describe_estimator(
        embedder["class"], **embedder["settings"], **_IMPLIED_PARAMS.get(embedder["class"], {})
    )
    gate, crop = archive.header["gate"], dict(archive.header["view"])
    crop["method"] = crop.pop("crop")
    svm_state, weights = archive.get_arrays(str(1 + len(projection))), archive.arrays["gate/weights"]
    identities = svm_state["classes_"]
    if gate["by_cosine"]:
        rejector, state = (
            _describe_estimator("Gallery"),
            {"sums_": weights.T, "counts_": np.ones(len(identities))},
        )
    else:
        rejector, state = (
            _describe_estimator("Indicators"),
            {"weights_": weights, "bias_": archive.arrays["gate/bias"]},
        )
    header = {
        "extractor": _describe_estimator("Fusion", **projection[0]["settings"], parts=_FUSION_DESCRIPTORS)
        if projection
        else embedder,
        "classifier": None,
        "augment": None,
        "false_accept_rate": 0.01,  # the default; those files do not say
        "crop": crop,
        "embedder": embedder,
        "matcher": _describe_estimator(
            "Classified", classifier=svm, projection=next(iter(projection), None), rejector=rejector
        ),
        "threshold": gate["threshold"],
        "photos": {},
    }
    arrays = (
        add_prefix("embedder", {"centres_": np.zeros(0, np.float32)} | archive.get_arrays("0"))
        | add_prefix("matcher/projection", archive.get_arrays("1") if projection else {})
        | add_prefix("matcher/classifier", svm_state)
        | add_prefix("matcher/rejector", state | {"classes_": identities})
    )
    return Archive(header, arrays)

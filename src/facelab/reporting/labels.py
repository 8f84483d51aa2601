"""The labels of swept config keys and their values in tables, figures and conclusions."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from facelab.console import format_list
from facelab.errors import require
from facelab.reporting.records import Overrides

type LabelParts = dict[str, str]  # a label for each swept key, and under `METHOD_PART` for the method

METHOD_PART = "method"
SEVERITY_KEY = "corruption.severity"
CORRUPTION_KEYS = ("corruption", SEVERITY_KEY)
# Keys that change the task instead of the method. They are the paper table's columns, and a best
# configuration is chosen for each of their values.
CONDITION_KEYS = ("data", "data.root", "data.pairs_file", "data.min_faces", "data.shots", *CORRUPTION_KEYS)

_CHOICE_GROUPS = ("data", "extractor", "classifier")  # whose choices need no key to be understood
_NAME_KEYS = ("data.pairs_file", "extractor.name")  # whose values need no key either
_ACRONYMS = ("hog", "lbp", "pca", "cnn", "svm", "lda", "onnx", "lfw", "orl")
_CHOICE_LABELS = {acronym: acronym.upper() for acronym in _ACRONYMS} | {
    "knn": "k-NN",
    "lfw_pairs": "LFW pairs",
    "lssvm": "LS-SVM",
    "resnet": "ResNet",
    "sface": "SFace",
}


@dataclass(frozen=True)
class Labels:
    """A user's replacements for default labels."""

    replacements: Mapping[str, str] = field(default_factory=dict)

    def rename(self, label: str) -> str:
        return self.replacements.get(label, label)

    def join(self, parts: Iterable[str]) -> str:
        """Return one label for several `parts`, each renamed."""
        return ", ".join(filter(None, map(self.rename, parts)))

    def require_known(self, default_labels: Collection[str]) -> None:
        """Raise if a replacement is for a label that is not among `default_labels`."""
        for label in self.replacements:
            available = format_list([f'"{default}"' for default in default_labels]) or "no labels"
            require(label in default_labels, f'there is no label "{label}": this report has {available}')


def format_choice(choice: str) -> str:
    """Return the usual spelling of a config group's choice, such as "HOG" for "hog"."""
    return _CHOICE_LABELS.get(choice, choice)


def describe_overrides(overrides: Overrides) -> LabelParts:
    """Return a label for each override that has a value, such as "5-shot" for `data.shots=5`."""
    return {key: _describe_override(key, value) for key, value in overrides.items() if value}


def _describe_override(key: str, value: str) -> str:
    if key in _CHOICE_GROUPS:
        return format_choice(value)
    if key == "corruption":
        return {"none": "clean", "jpeg": "JPEG"}.get(value, value.replace("_", " "))
    if key in _NAME_KEYS:
        return value
    if key == "data.shots":
        return "all images" if value == "null" else f"{value}-shot"
    return f"{key.rpartition('.')[2].replace('_', ' ')} {value}"

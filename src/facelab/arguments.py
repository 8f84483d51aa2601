"""The arguments of each command."""

from argparse import SUPPRESS, ArgumentParser
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from facelab import __version__
from facelab.console import escape_control_characters

HYDRA_COMMANDS = {
    "train": "train a generator",
    "evaluate": "score recognizers, or with -m sweep over config values",
}
EXTRACTORS = {  # their classes in `facelab.features`
    "sface": "SFace",
    "dlib": "Dlib",
    "onnx": "ONNX",
    "fusion": "Fusion",
    "hog": "HOG",
    "lbp": "LBP",
    "pca": "Eigenfaces",
    "cnn": "CNN",
    "resnet": "ResNet",
}
_SHARED_ARGUMENTS: dict[str, dict[str, Any]] = {
    "file": {"type": Path, "metavar": "recognizer"},
    "name": {},
    "inputs": {"type": Path, "nargs": "+", "metavar": "IMAGE", "help": "files or directories"},
    "--csv": {"type": Path, "metavar": "FILE", "help": "write a row for each face, instead of printing"},
    "--threshold": {"type": float, "help": "the score to exceed, instead of the default"},
    "--extractor": {
        "dest": "network_name",
        "choices": ("sface", "dlib"),
        "default": "sface",
        "help": "default: sface",
    },
    "--trust-labels": {"action": "store_true", "help": "also enroll images that seem to be mislabeled"},
    "--json": {"dest": "as_json", "action": "store_true", "help": "print one JSON object a line"},
}


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {escape_control_characters(message)} (see --help)\n")


def create_parser() -> ArgumentParser:
    """Return the parser of all commands. Each sets `workflow` to the module that implements it."""
    root = _Parser(prog="facelab", description="Face recognition from few images.")
    root.add_argument("--version", action="version", version=f"facelab {__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _add_fit_command(commands)
    _add_recognizer_commands(commands)
    _add_archive_commands(commands)
    _add_research_commands(commands)
    info = _add_command(commands, "info", "inspect", "describe a recognizer or a generator")
    info.add_argument("file", type=Path)
    cache = _add_command(commands, "cache", "inspect", "show the size of the cache")
    cache.add_argument("--clear", action="store_true", help="remove all of it, faces included")
    return root


def _add_fit_command(commands: Any) -> None:
    fit = _add_command(commands, "fit", "enroll", "enroll the identities in a directory", "--trust-labels")
    fit.add_argument("directory", type=Path, help="a directory with a subdirectory for each identity")
    fit.add_argument("-o", "--output", type=Path, required=True, help="the recognizer file to write")
    fit.add_argument(
        "--extractor", choices=EXTRACTORS, help="default: sface, or fusion with --crop box or none"
    )
    fit.add_argument(
        "--crop", choices=("auto", "aligned", "box", "none"), default="auto", help="default: auto"
    )
    fit.add_argument(
        "--false-accept-rate",
        type=float,
        default=0.01,
        metavar="RATE",
        help="the largest fraction of impostors that may be identified (default: 0.01)",
    )
    fit.add_argument("--augment", choices=("flip", "geometric", "diffusion"), help="add synthetic faces")
    fit.add_argument(
        "--auxiliary",
        metavar="DIR",
        help="other identities to pretrain --extractor cnn on: a directory, or lfw (a download of 233 MB)",
    )
    fit.add_argument(
        "--overwrite", action="store_true", help="replace a recognizer even if enrolled faces are lost"
    )
    onnx = fit.add_argument_group("with --extractor onnx", argument_default=SUPPRESS)
    onnx.add_argument("--network", dest="path", type=Path, metavar="FILE", help="your own face network")
    integers, floats = _create_number_parser(int), _create_number_parser(float)
    onnx.add_argument(
        "--size", type=integers, help="its input's side, or height,width (default: the graph's)"
    )
    onnx.add_argument(
        "--mean",
        type=floats,
        help="subtracted from each pixel: one number or three (default: 127.5, unless the graph normalizes)",
    )
    onnx.add_argument("--scale", type=floats, help="what it is then divided by (default: likewise)")
    onnx.add_argument("--channels", choices=("rgb", "bgr"), help="default: rgb")


def _add_recognizer_commands(commands: Any) -> None:
    """Add `predict`, `add` and `remove`."""
    summary = "identify the faces in images"
    predict = _add_command(commands, "predict", "predict", summary, "file", "inputs", "--csv", "--threshold")
    predict.add_argument(
        "--draw", dest="annotation_directory", type=Path, metavar="DIR", help="save annotated copies"
    )
    predict.add_argument("--xmp", action="store_true", help="add the identified faces to IMAGE.EXT.xmp")
    summary = "add an identity, or images of one, to a recognizer"
    _add_command(commands, "add", "enroll", summary, "file", "name", "inputs", "--trust-labels")
    _add_command(commands, "remove", "enroll", "remove an identity from a recognizer", "file", "name")


def _add_archive_commands(commands: Any) -> None:
    """Add `verify`, `find`, `group` and `embed`."""
    summary = "tell whether two images show one identity"
    verify = _add_command(commands, "verify", "compare", summary, "--threshold", "--extractor")
    verify.add_argument("first", type=Path)
    verify.add_argument("second", type=Path)
    shared_names = ("inputs", "--csv", "--threshold", "--extractor")
    find = _add_command(
        commands, "find", "compare", "search an archive for the identity in these images", *shared_names
    )
    find.add_argument(
        "--in",
        dest="among",
        type=Path,
        action="append",
        required=True,
        metavar="DIR",
        help="the archive to search",
    )
    group = _add_command(commands, "group", "compare", "cluster faces by identity", *shared_names)
    group.add_argument("-o", "--output", type=Path, metavar="DIR", help="save a directory for each identity")
    group.add_argument(
        "--recognizer", type=Path, metavar="FILE", help="identify its faces, and cluster the rest"
    )
    embed = _add_command(commands, "embed", "compare", "save each face's embedding", "inputs", "--extractor")
    embed.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FILE", help="the .npz file to write"
    )


def _add_research_commands(commands: Any) -> None:
    """Add `train`, `evaluate`, `sample` and `report`."""
    for name, summary in HYDRA_COMMANDS.items():
        commands.add_parser(name, help=summary)
    sample = commands.add_parser("sample", help="sample faces from a generator")
    sample.set_defaults(workflow="commands.sample")
    sample.add_argument(
        "checkpoint", type=Path, nargs="?", help="a generator.ckpt (default: the shipped prior)"
    )
    sample.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    sample.add_argument("--person", dest="identity_name", metavar="NAME", help="default: every identity")
    sample.add_argument(
        "-n",
        dest="image_count",
        type=int,
        default=8,
        metavar="N",
        help="images of each identity (default: 8)",
    )
    sample.add_argument("--seed", type=int, default=0)
    sample.add_argument(
        "--trust",
        dest="trusted",
        action="append",
        default=[],
        metavar="IMPORT_PATH",
        help="let the generator run this class or function of yours",
    )
    source = sample.add_argument_group("the identities that a prior samples").add_mutually_exclusive_group()
    source.add_argument(
        "--from",
        dest="source_images",
        type=Path,
        nargs="+",
        default=[],
        metavar="IMAGE",
        help="the identity in these images",
    )
    source.add_argument(
        "--photos",
        dest="source_directory",
        type=Path,
        metavar="DIR",
        help="the identities in a directory of directories",
    )
    source.add_argument(
        "--identities", dest="identity_count", type=int, metavar="N", help="identities that do not exist"
    )

    report = commands.add_parser("report", help="rebuild a sweep's report, or join several sweeps in one")
    report.set_defaults(workflow="sweep.summary")
    report.add_argument("sweeps", type=Path, nargs="+", metavar="SWEEP", help="a sweep's directory")
    report.add_argument("-o", "--output", type=Path, metavar="DIR", help="default: the sweep's own")
    report.add_argument(
        "--label",
        dest="labels",
        nargs=2,
        action="append",
        metavar=("OLD", "NEW"),
        help="rename a label in the paper table and the figures; can be repeated",
    )


def _add_command(commands: Any, name: str, module: str, summary: str, *shared_names: str) -> ArgumentParser:
    """Add a command of `workflows.commands.<module>`, with `--json` and those of `_SHARED_ARGUMENTS`."""
    command = commands.add_parser(name, help=summary, description=summary)
    command.set_defaults(workflow=f"commands.{module}")
    for argument_name in (*shared_names, "--json"):
        command.add_argument(argument_name, **_SHARED_ARGUMENTS[argument_name])
    return command


def _create_number_parser(number_type: type) -> Callable[[str], Any]:
    """Return a parser of one number, or of a list of several that commas separate."""

    def parse_numbers(text: str) -> Any:
        values = [number_type(item) for item in text.split(",")]
        return values if len(values) > 1 else values[0]

    parse_numbers.__name__ = number_type.__name__  # argparse's error message names the type by it
    return parse_numbers

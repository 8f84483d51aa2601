"""The fit, add and remove commands."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from facelab import features
from facelab.console import format_count, format_list
from facelab.data.ingest.identity_names import get_name_key
from facelab.errors import require
from facelab.evaluation.intervals import compute_wilson_interval
from facelab.recognition.networks import get_face_network
from facelab.recognition.recognizer import Recognizer
from facelab.recognition.serialization.recognizer_file import KIND
from facelab.storage.archive import Archive
from facelab.storage.cache import hold_lock
from facelab.workflows.commands.output import is_archive_of_kind, print_record, require_replaceable

logger = logging.getLogger(__name__)

# With fewer, holding an image out changes the gallery too much, or the estimate is mostly noise.
_MIN_IMAGES_PER_IDENTITY, _MIN_TRIAL_COUNT = 3, 15


def fit(
    directory: Path,
    output: Path,
    extractor: str | None,
    crop: str,
    false_accept_rate: float,
    augment: str | None,
    auxiliary: str | None,
    overwrite: bool,
    trust_labels: bool,
    as_json: bool,
    **onnx_params: Any,
) -> None:
    """Fit a recognizer to the identities in `directory`, and save it as `output`.

    Args:
        extractor: The name of a class in `facelab.features`.
    """
    require_replaceable(output, partial(is_archive_of_kind, KIND), "a recognizer")
    require(extractor == "ONNX" or not onnx_params, "the parameters of a network need --extractor onnx")
    embedder = None
    if extractor:
        embedder = (
            get_face_network("sface") if extractor == "SFace" else getattr(features, extractor)(**onnx_params)
        )
    recognizer = Recognizer(
        embedder, crop=crop, false_accept_rate=false_accept_rate, augment=augment, auxiliary=auxiliary
    ).fit(directory, trust_labels=trust_labels)
    if (crop, recognizer.model.crop.method) == ("auto", "none"):
        logger.warning(
            "These images are taken as cropped faces. To identify faces in whole images, use --crop aligned."
        )
    with _lock_recognizer(output):
        if output.exists() and output.stat().st_size and not overwrite:
            _require_nothing_lost(Recognizer.load(output), recognizer, output)
        recognizer.save(output)
    _print_summary(recognizer, output, as_json, "Enrolled")


def add(file: Path, name: str, inputs: Sequence[Path], trust_labels: bool, as_json: bool) -> None:
    """Enroll the images in `inputs` under `name` in the recognizer `file`."""
    is_path = Path(name).is_file() or (Path(name).is_dir() and Path(name).name != name)
    require(not is_path, f"NAME is the path {name}: give the identity's name before the images")
    with _update_recognizer(file, as_json) as recognizer:
        recognizer.add(name, inputs, trust_labels=trust_labels)


def remove(file: Path, name: str, as_json: bool) -> None:
    """Delete the identity `name` from the recognizer `file`."""
    with _update_recognizer(file, as_json) as recognizer:
        recognizer.remove(name)


@contextmanager
def _update_recognizer(file: Path, as_json: bool) -> Iterator[Recognizer]:
    """Yield the recognizer in `file` and then save it, under a lock so that no concurrent change is lost."""
    Archive.load(file, KIND, header_only=True)  # so that a wrong path gets no lock file
    with _lock_recognizer(file):
        recognizer = Recognizer.load(file)
        yield recognizer
        recognizer.save(file)
    _print_summary(recognizer, file, as_json, "The recognizer now has")


def _lock_recognizer(file: Path) -> AbstractContextManager[None]:
    """Lock a hidden file beside `file`, which every process that can reach `file` shares."""
    file = file.resolve()
    lock_path = file.with_name(f".{file.name}.lock")
    with suppress(OSError):  # so that whoever may replace `file` may also open the lock
        lock_path.touch(exist_ok=False)
        lock_path.chmod(file.parent.stat().st_mode & 0o666)
    return hold_lock(lock_path, f"update of {file}")


def _require_nothing_lost(existing: Recognizer, replacement: Recognizer, file: Path) -> None:
    """Raise if `replacement` lacks an identity of `existing`, or an image that `add` enrolled in it."""
    name_keys = set(map(get_name_key, replacement.people))
    losses = [identity for identity in existing.people if get_name_key(identity) not in name_keys]
    added_hashes = existing.enrolled_.hashes[existing.enrolled_.added_mask] if existing.enrolled_ else []
    lost_hashes = set(added_hashes).difference(*replacement.image_hashes_.values())
    losses += [
        f"{format_count(image_count, 'added image')} of {identity}"
        for identity, hashes in existing.image_hashes_.items()
        if identity not in losses and (image_count := len(lost_hashes.intersection(hashes)))
    ]
    require(not losses, f"replacing {file} would lose {format_list(losses)}: give --overwrite, or another -o")


def _print_summary(recognizer: Recognizer, file: Path, as_json: bool, prefix: str) -> None:
    image_counts = list(map(len, recognizer.image_hashes_.values()))
    identified_mask = recognizer.identified_mask_
    identification_rate = None
    estimate = "There are too few images to estimate its identification rate."
    if np.median(image_counts) >= _MIN_IMAGES_PER_IDENTITY and len(identified_mask) >= _MIN_TRIAL_COUNT:
        identification_rate = float(identified_mask.mean())
        low, high = compute_wilson_interval(identification_rate, len(identified_mask))
        rate_text = f"{identification_rate:.1%} ({low:.0%} to {high:.0%})"
        estimate = f"Of the images that were held out in turn, it identified {rate_text}."
    if recognizer.look_alikes_:
        pairs = format_list([f"{first} and {second}" for first, second in recognizer.look_alikes_])
        logger.warning(f"These cannot be told apart, and may get each other's names: {pairs}")
    record = {
        "people": len(image_counts),
        "photos": sum(image_counts),
        "named": identification_rate,
        "threshold": recognizer.threshold,
        "look_alikes": recognizer.look_alikes_,
    }
    identities = format_count(len(image_counts), "identity", "identities")
    print_record(
        as_json,
        record,
        f"{prefix} {identities} from {format_count(sum(image_counts), 'image')}.",
        estimate,
        f"A face that scores {recognizer.threshold:.3f} or less is unknown. Saved {file}.",
    )

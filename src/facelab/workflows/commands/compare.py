"""The verify, find, group and embed commands."""

import logging
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from facelab.console import format_count, format_fields
from facelab.data.ingest.discovery import list_visible_entries, normalize_name
from facelab.errors import require
from facelab.recognition import queries
from facelab.storage.atomic_write import write_atomically
from facelab.workflows.commands.output import (
    BOX_COLUMNS,
    open_row_writer,
    print_record,
    require_outside,
    require_replaceable,
)

logger = logging.getLogger(__name__)

_REQUIRED_ARRAY_FILES = ["image.npy", "box.npy", "embedding.npy"]


def verify(first: Path, second: Path, threshold: float | None, network_name: str, as_json: bool) -> None:
    """Print whether two images show one identity."""
    verdict = queries.verify(first, second, threshold=threshold, extractor=network_name)
    answer = "The same person" if verdict.same else "Different people"
    print_record(
        as_json,
        verdict._asdict(),
        f"{answer}: the score is {verdict.score:.3f}, and the threshold {verdict.threshold:.3f}.",
    )


def find(
    inputs: list[Path],
    among: Sequence[Path],
    csv: Path | None,
    threshold: float | None,
    network_name: str,
    as_json: bool,
) -> None:
    """Write a row for each face in `among` that matches the query images `inputs`."""
    with open_row_writer(
        csv, as_json, ("image", "score", *BOX_COLUMNS, "quality"), "found faces"
    ) as write_row:
        matches = queries.find(list(inputs), among, threshold=threshold, extractor=network_name)
        for match in matches:
            image = normalize_name(match.image)
            write_row(
                [image, match.score, *match.box, match.quality], format_fields(image, f"{match.score:.3f}")
            )
    logger.info(f"Found {format_count(len(matches), 'face')}.")


def group(
    inputs: Sequence[Path],
    csv: Path | None,
    output: Path | None,
    threshold: float | None,
    network_name: str,
    recognizer: Path | None,
    as_json: bool,
) -> None:
    """Write a row for each face with its group, and into `output` a directory of crops for each group."""
    if output:
        require_outside(output, "-o", inputs)
        is_empty = not (output.exists() and list_visible_entries(output))
        require(is_empty, f"{output} is not empty: choose a new directory")
    columns = ("image", "group", "score", *BOX_COLUMNS, "quality")
    with open_row_writer(csv, as_json, columns, "groups") as write_row:
        faces = queries.group(inputs, threshold=threshold, extractor=network_name, recognizer=recognizer)
        require(faces, "there are no faces in those images")
        for face in faces:
            image = normalize_name(face.image)
            values = [image, face.group, face.score, *face.box, face.quality]
            write_row(values, format_fields(image, face.group or "(alone)"))
    groups = {face.group for face in faces}
    enrolled_count = sum(isinstance(group, str) for group in groups)
    enrolled_text = format_count(enrolled_count, "enrolled identity", "enrolled identities")
    logger.info(
        "Found "
        + (f"{enrolled_text}, " if recognizer else "")
        + f"{format_count(sum(isinstance(group, int) for group in groups), 'group')}, "
        + f"and {format_count(sum(face.group is None for face in faces), 'face')} alone."
    )
    if output:
        from facelab.reporting.albums import write_albums

        write_albums(output, faces)
        logger.info(f"Saved the faces in {output}. Rename its directories, and `facelab fit` enrolls them.")


def embed(inputs: Sequence[Path], output: Path, network_name: str, as_json: bool) -> None:
    """Save each face's image, box, embedding and quality in the .npz file `output`."""
    require_replaceable(output, _is_embedding_file, "a file of embeddings")
    faces = queries.embed(inputs, extractor=network_name)
    require(faces.images, "there are no faces in those images")
    with write_atomically(output) as temporary_path, temporary_path.open("wb") as file:
        image_names = list(map(normalize_name, faces.images))
        np.savez(
            file, image=image_names, box=faces.boxes, embedding=faces.embeddings, quality=faces.qualities
        )
    face_count, image_count = len(faces.images), len(set(faces.images))
    print_record(
        as_json,
        {"faces": face_count, "photos": image_count},
        f"Saved {format_count(face_count, 'face')} from {format_count(image_count, 'image')} in {output}.",
    )


def _is_embedding_file(path: Path) -> bool:
    """Return whether `embed` wrote `path`. Before 0.3.0 it had no qualities."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as zip_file:
        return zip_file.namelist() in (_REQUIRED_ARRAY_FILES, [*_REQUIRED_ARRAY_FILES, "quality.npy"])

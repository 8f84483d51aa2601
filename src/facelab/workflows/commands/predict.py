"""The predict command."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from os.path import realpath
from pathlib import Path

from facelab.console import escape_control_characters, format_count, format_fields, track_progress
from facelab.data.ingest.discovery import normalize_name
from facelab.errors import FacelabError, format_error, require
from facelab.recognition.image_inputs import iterate_paths, require_existing_path
from facelab.recognition.recognizer import Recognizer
from facelab.recognition.results import Match
from facelab.reporting.xmp.sidecars import SIDECAR_SUFFIX, SidecarWriter
from facelab.vision.unusable_images import BULK_PROBLEMS, report_skipped_files
from facelab.workflows.commands.output import BOX_COLUMNS, open_row_writer, require_outside

logger = logging.getLogger(__name__)


def predict(
    file: Path,
    inputs: Sequence[Path],
    csv: Path | None,
    annotation_directory: Path | None,
    xmp: bool,
    threshold: float | None,
    as_json: bool,
) -> None:
    """Identify the faces in the images and directories `inputs` with the recognizer in `file`.

    Args:
        csv: The file that gets a row for each face, in place of stdout.
        annotation_directory: The directory for annotated copies of the images.
        xmp: Whether to add the identified faces to each image's XMP sidecar.
    """
    for path in inputs:
        require_existing_path(path)
    if annotation_directory:
        require_outside(annotation_directory, "--draw", inputs)
    recognizer = Recognizer.load(file)
    if threshold is not None:
        recognizer.threshold = threshold

    paths = iterate_paths(inputs)
    writers: list[_AnnotationWriter | SidecarWriter] = (
        [_AnnotationWriter(annotation_directory, inputs)] if annotation_directory else []
    )
    if xmp:
        paths = (path for path in paths if path.suffix.lower() != SIDECAR_SUFFIX)
        writers.append(SidecarWriter())
    results = track_progress(recognizer.stream(paths), "Identifying faces", unit=" images", disable=not csv)
    columns = ("image", "name", "score", *BOX_COLUMNS, "quality")
    with open_row_writer(csv, as_json, columns, "predictions") as write_row:
        for matches in _filter_usable_images(results, log_count=bool(csv)):
            image = normalize_name(str(matches[0].image))
            for match in matches:
                _, name, score, box, _ = match
                line = (
                    format_fields(image, name, f"{score:.3f}") if name else format_fields(image, "(no face)")
                )
                write_row([image, name, score, *(box or [None] * 4), match.quality], line)
            for writer in writers:
                writer.write_matches(matches)
    # A writer's failure does not discard the predictions.
    failures = [line for writer in writers for line in writer.report_results()]
    require(not failures, "\n".join(failures))


def _filter_usable_images(results: Iterable[list[Match]], *, log_count: bool) -> Iterator[list[Match]]:
    """Yield the matches of each usable image, and log the skipped files. It is an error if none is usable."""
    usable_count = skipped_count = 0
    names_by_bulk_problem = defaultdict(list)
    for matches in results:
        if not (problem := matches[0].problem):
            usable_count += 1
            yield matches
            continue
        skipped_count += 1
        name = normalize_name(str(matches[0].image))
        if problem in BULK_PROBLEMS:
            names_by_bulk_problem[problem].append(name)
        else:
            logger.warning(f"Skipped {name}: {problem}")
    for problem, names in names_by_bulk_problem.items():
        report_skipped_files(problem, names)
    require(usable_count, "none of the files could be used" if skipped_count else "there are no images there")
    if log_count or skipped_count:
        skipped = f", and skipped {format_count(skipped_count, 'file')}" if skipped_count else ""
        logger.info(f"Read {format_count(usable_count, 'image')}{skipped}.")


class _AnnotationWriter:
    """Saves annotated copies in the layout of the input directories, each under a distinct path."""

    def __init__(self, output_directory: Path, inputs: Sequence[Path]) -> None:
        self._output_directory = output_directory
        self._input_directories = [path for path in inputs if path.is_dir()]
        self._used_paths = {realpath(path).casefold() for path in inputs}
        self._failures: list[str] = []

    def write_matches(self, matches: Sequence[Match]) -> None:
        from facelab.reporting.image_grid import annotate_image, save_image

        assert matches[0].image
        output_path = self._reserve_output_path(matches[0].image)
        try:
            save_image(output_path, annotate_image(matches))
        except (OSError, FacelabError) as error:
            self._failures.append(format_error(error))

    def report_results(self) -> list[str]:
        """Return one line if any image could not be saved."""
        images = format_count(len(self._failures), "annotated image")
        return [
            f"could not save {images}: {escape_control_characters(cause)}" for cause in self._failures[:1]
        ]

    def _reserve_output_path(self, image_path: Path) -> Path:
        """Return a path like `DIR/a.named.jpg` or `DIR/a.named2.jpg` that is no input and no other output."""
        root = next(filter(image_path.is_relative_to, self._input_directories), image_path.parent)
        base_path = self._output_directory / image_path.relative_to(root)
        stem = base_path.stem if base_path.suffix.lower() in (".jpg", ".jpeg") else base_path.name
        suffixes = itertools.chain([""], itertools.count(2))
        candidates = (base_path.with_name(f"{stem}.named{suffix}.jpg") for suffix in suffixes)
        output_path = next(path for path in candidates if realpath(path).casefold() not in self._used_paths)
        self._used_paths.add(realpath(output_path).casefold())
        return output_path

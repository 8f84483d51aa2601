"""Every face in many image files, as a table."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, chain, islice
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from facelab.data.duplicates.registration import PORTRAIT_SIDE, compute_framing, create_portrait
from facelab.data.duplicates.thumbnails import THUMBNAIL_SIDE, compute_pixel_hash, create_thumbnail
from facelab.data.embeddings import Embeddings
from facelab.data.ingest.scan_cache import Row, ScanCache, Table, select_rows
from facelab.parallel import get_core_count, map_in_threads
from facelab.storage.cache import CacheEntry
from facelab.vision.alignment import Crop
from facelab.vision.decoding import DecodedImage, map_frames
from facelab.vision.detection import Detection, detect_faces
from facelab.vision.frame_paths import get_frame_suffix
from facelab.vision.geometry import Box
from facelab.vision.unusable_images import UnusableImageError, report_skipped_files

NO_FACE = "no face found"
DUPLICATE_SIGNATURES = ("hashes", "thumbnails")  # the columns that identify a re-encoded duplicate
NEAR_DUPLICATE_SIGNATURES = (*DUPLICATE_SIGNATURES, "portraits", "framings")  # or a cropped one
_FILES_PER_TASK = 4  # a network is faster on several faces at once


class FixedEmbedder(Protocol):
    """An embedder that learns nothing, so that its output can be kept in place of the faces."""

    @property
    def fingerprint(self) -> str: ...

    def embed_faces(self, images: np.ndarray) -> Embeddings: ...


@dataclass(frozen=True)
class Scanner:
    """An image gives a row for each face, its primary face first, or else one row with a problem.

    The columns are `problems`, `boxes`, `frames`, the `signature_columns`, and `images`; with an
    `embedder`, `embeddings` and `qualities` replace `images`. The rows of a file's pages or animation frames
    follow each other, with their index in `frames`.
    """

    crop: Crop
    embedder: FixedEmbedder | None = None
    locate: Callable[[DecodedImage], list[Detection]] = detect_faces
    signature_columns: Sequence[str] = DUPLICATE_SIGNATURES

    def scan(self, files: Sequence[Path], selection: Any = None) -> Table:
        """Return the table of `files`, with a column `files` that indexes them.

        Args:
            selection: A JSON-like key for this choice of files, under which the table is cached.
        """
        entry = None
        if selection:
            params = (self.crop, self.embedder and self.embedder.fingerprint, self.signature_columns)
            entry = CacheEntry.from_inputs("faces", [__name__, self.locate.__module__], params, selection)
        return ScanCache(entry, self._read_files, self.build_table).load_table(files)

    def scan_image(self, image: DecodedImage) -> list[Row]:
        """Return the rows of one image, with `images` even if there is an embedder."""
        faces: Sequence[Detection | None] = self.locate(image) if self.crop.needs_detector else [None]
        if not faces:
            return [self._create_problem_row(NO_FACE)]
        shared_values: Row = {"problems": "", "frames": 0}
        if self.signature_columns:
            shared_values["hashes"] = compute_pixel_hash(image.pixels)
            shared_values["thumbnails"] = create_thumbnail(image.pixels)
        rows = []
        for face in faces:
            row = {"images": self.crop.extract_face(image, face), "boxes": get_box_in_file(image, face)}
            if self.signature_columns == NEAR_DUPLICATE_SIGNATURES:
                row |= {"portraits": create_portrait(image, face), "framings": compute_framing(image, face)}
            rows.append(shared_values | row)
        return rows

    def build_table(self, rows: list[Row]) -> Table:
        """Stack `rows` into columns. With no rows, the columns still have their shapes and dtypes."""
        blank_row = self._create_problem_row("")
        return {name: np.array([row[name] for row in rows or [blank_row]])[: len(rows)] for name in blank_row}

    def _read_files(self, files: Sequence[Path]) -> Iterator[list[Row]]:
        return chain.from_iterable(map_in_threads(self._read_and_embed_files, group_into_tasks(files)))

    def _read_and_embed_files(self, files: Sequence[Path]) -> list[list[Row]]:
        rows_by_file = list(map(self._read_file, files))
        face_rows = [row for rows in rows_by_file for row in rows if not row["problems"]]
        if self.embedder and face_rows:
            embeddings = self.embedder.embed_faces(np.stack([row.pop("images") for row in face_rows]))
            for row, vector, quality in zip(face_rows, embeddings.vectors, embeddings.qualities, strict=True):
                row |= {"embeddings": vector, "qualities": quality}
        return rows_by_file

    def _read_file(self, file: Path) -> list[Row]:
        """Return the rows of all frames. A frame without a face has a row only if it is the only row."""
        rows = []
        for frame_index, result in enumerate(map_frames(self.scan_image, file)):
            if isinstance(result, UnusableImageError):
                result = [self._create_problem_row(str(result))]
            rows += [row | {"frames": frame_index} for row in result]
        return [row for row in rows if row["problems"] != NO_FACE] or rows[:1]

    def _create_problem_row(self, problem: str) -> Row:
        row: Row = {"problems": problem, "boxes": (0,) * 4, "frames": 0}
        if self.embedder:
            vectors = self.embedder.embed_faces(np.zeros((0, *self.crop.shape), np.uint8)).vectors
            row |= {"embeddings": np.zeros(vectors.shape[1], vectors.dtype), "qualities": np.float32(0)}
        else:
            row["images"] = np.zeros(self.crop.shape, np.uint8)
        blank_signatures = {
            "hashes": "",
            "framings": (0.0,) * 4,
            "thumbnails": np.zeros(THUMBNAIL_SIDE**2, np.uint8),
            "portraits": np.zeros((PORTRAIT_SIDE, PORTRAIT_SIDE), np.uint8),
        }
        return row | {name: blank_signatures[name] for name in self.signature_columns}


def group_into_tasks[Item](files: Iterable[Item]) -> Iterator[tuple[Item, ...]]:
    """Return batches of `files` for threads. The first have one file each, so a few files use all cores."""
    remaining_files = iter(files)
    first_files = islice(remaining_files, _FILES_PER_TASK * get_core_count())
    return chain(zip(first_files), batched(remaining_files, _FILES_PER_TASK, strict=False))


def filter_usable_rows(table: Table, file_names: np.ndarray, unreported_problem: str = "") -> Table:
    """Return the rows that have a face, and report the other files by their `file_names`."""
    problems = table["problems"]
    for problem in np.setdiff1d(problems, ["", unreported_problem]):
        mask = problems == problem
        skipped = zip(file_names[table["files"][mask]].tolist(), table["frames"][mask].tolist(), strict=True)
        report_skipped_files(problem, [f"{name}{get_frame_suffix(index)}" for name, index in skipped])
    return table if (problems == "").all() else select_rows(table, problems == "")


def get_box_in_file(image: DecodedImage, face: Detection | None) -> Box:
    """Return the box of `face`, or of the whole image for None, in the upright file's pixels."""
    image_height, image_width = image.pixels.shape[:2]
    x, y, width, height = face.box if face else (0, 0, image_width, image_height)
    corners = np.clip([x, y, x + width, y + height], 0, [image_width, image_height] * 2)
    left, top, right, bottom = corners * image.reduction
    return Box(round(left), round(top), round(right - left), round(bottom - top))

"""The images of a verification set: files in a directory, or the content of a .bin file."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import batched
from pathlib import Path
from typing import Protocol

import numpy as np

from facelab.console import format_count, format_list, track_progress
from facelab.data.ingest.framing import sample_image_sizes
from facelab.data.ingest.scan_cache import Row, Table, select_rows
from facelab.data.ingest.scanner import Scanner
from facelab.data.sources.insightface import decode_image_bytes
from facelab.errors import FacelabError, require
from facelab.parallel import map_in_threads
from facelab.storage.archive import Archive
from facelab.storage.cache import CacheEntry
from facelab.storage.fingerprint import compute_file_checksum
from facelab.vision.geometry import Size
from facelab.vision.unusable_images import UnusableImageError

_ALTERNATIVE_SUFFIXES = (".png", ".jpeg", ".bmp")  # of an image that a list in LFW's format names
_IMAGES_PER_BATCH = 256
_MAX_LISTED_NAMES = 3


class PairImages(Protocol):
    def sample_sizes(self) -> list[Size]:
        """Return the (height, width) of a few images."""

    def scan(self, scanner: Scanner) -> Table:
        """Return a row for each image: its primary face, or its problem."""


@dataclass(frozen=True)
class ImageFiles:
    files: list[Path]
    list_path: Path  # of the file that names them

    def sample_sizes(self) -> list[Size]:
        return sample_image_sizes(self.files)

    def scan(self, scanner: Scanner) -> Table:
        table = scanner.scan(self.files, ["pairs", ascii(str(self.list_path.resolve()))])
        primary_indices = np.unique(table["files"], return_index=True)[1]
        return table if len(primary_indices) == len(table["files"]) else select_rows(table, primary_indices)


@dataclass(frozen=True)
class EncodedImages:
    contents: list[bytes]
    path: Path  # of the file that holds them

    def sample_sizes(self) -> list[Size]:
        return sample_image_sizes(self.contents, decode_image_bytes)

    def scan(self, scanner: Scanner) -> Table:
        params = (scanner.crop, scanner.embedder and scanner.embedder.fingerprint, scanner.locate.__name__)
        entry = CacheEntry.from_inputs("faces", __name__, params, compute_file_checksum(self.path))
        return entry.get_or_build(lambda: Archive(arrays=self._build_table(scanner))).arrays

    def _build_table(self, scanner: Scanner) -> Table:
        def scan_content(content: bytes) -> Row:
            try:
                return cropper.scan_image(decode_image_bytes(content))[0]
            except UnusableImageError as error:
                raise FacelabError(f"{self.path} has an image that is {error}") from error

        cropper, tables = replace(scanner, embedder=None), []
        rows = track_progress(
            map_in_threads(scan_content, self.contents), "Reading images", total=len(self.contents)
        )
        for batch in batched(rows, _IMAGES_PER_BATCH, strict=False):
            table = cropper.build_table(list(batch))
            if scanner.embedder:
                table["embeddings"] = scanner.embedder.embed_faces(table.pop("images")).vectors
            tables.append(table)
        return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def find_image_files(root: Path, names: Sequence[str], tries_suffixes: bool, advice: str) -> list[Path]:
    """Return the file of each of `names` below `root`. A missing one is an error that ends with `advice`."""
    files = [_find_file(root, name, tries_suffixes) for name in names]
    missing = [name for name, file in zip(names, files, strict=True) if file is None]
    require(
        not missing,
        f"{root} lacks {format_count(len(missing), 'image')} of the pairs "
        f"({format_list(missing, _MAX_LISTED_NAMES)}): {advice}",
    )
    return list(filter(None, files))


def _find_file(root: Path, name: str, tries_suffixes: bool) -> Path | None:
    if (root / name).is_file():
        return root / name
    # macOS stores accents decomposed, and spreadsheets compose them.
    candidates = [root / unicodedata.normalize(form, name) for form in ("NFC", "NFD")]
    if tries_suffixes:
        candidates += [path.with_suffix(suffix) for path in candidates for suffix in _ALTERNATIVE_SUFFIXES]
    return next((path for path in candidates if path.is_file()), None)

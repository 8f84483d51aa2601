"""Adding identified faces to the sidecar IMAGE.EXT.xmp of each image. Nothing in a sidecar is replaced."""

import logging
import re
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from facelab.console import escape_control_characters, format_count, format_list
from facelab.data.ingest.discovery import normalize_name
from facelab.errors import FacelabError, format_error, require
from facelab.recognition.inference import UNKNOWN
from facelab.recognition.results import Match
from facelab.reporting.xmp.base_document import SIDECAR_SUFFIX, read_base_document
from facelab.reporting.xmp.document import serialize_packet
from facelab.reporting.xmp.regions import FaceRegion, create_document, find_existing_names, merge_regions
from facelab.storage.atomic_write import write_atomically
from facelab.vision.frame_paths import split_frame_path
from facelab.vision.geometry import Box
from facelab.vision.metadata import ImageMetadata, read_metadata

logger = logging.getLogger(__name__)

_MAX_REPORTED_FAILURES = 20
_READ_WRITE_MODE = 0o666
_INVALID_XML_CHARACTER = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


class SidecarWriter:
    """Updates the sidecars of a stream of images, and continues after one fails."""

    def __init__(self) -> None:
        self._added_face_count = 0
        self._updated_sidecar_count = 0
        self._conflicts: list[str] = []
        self._later_frames: list[str] = []
        self._failures: list[str] = []

    def write_matches(self, matches: Sequence[Match]) -> None:
        """Add the identified faces among the `matches` of one frame. Only a first frame has a sidecar."""
        faces = [(match.name, match.box) for match in matches if match.box and match.name != UNKNOWN]
        if not faces:
            return
        assert matches[0].image
        image_path, frame_index = split_frame_path(matches[0].image)
        if frame_index:
            self._later_frames.append(normalize_name(matches[0].image))
            return
        sidecar_path = image_path.with_name(image_path.name + SIDECAR_SUFFIX)
        try:
            self._update_sidecar(image_path, sidecar_path, faces)
        except (FacelabError, OSError, RecursionError) as error:
            cause = getattr(error, "strerror", None) or format_error(error)
            self._failures.append(f"did not write {normalize_name(sidecar_path)}: {cause}")

    def report_results(self) -> list[str]:
        """Log what was written and what was not, and return a line for each sidecar that failed."""
        if self._conflicts:
            faces = format_count(len(self._conflicts), "face")
            logger.warning(f"Kept the existing, different name of {faces}: {format_list(self._conflicts)}")
        if self._later_frames:
            logger.warning(
                "Did not write the faces of these pages or frames, since a sidecar describes only the first: "
                f"{format_list(self._later_frames)}"
            )
        if self._added_face_count or not self._failures:
            sidecars = format_count(self._updated_sidecar_count, "sidecar")
            logger.info(f"Added {format_count(self._added_face_count, 'face')} to {sidecars}.")
        lines = [escape_control_characters(failure) for failure in self._failures[:_MAX_REPORTED_FAILURES]]
        if omitted_count := len(self._failures) - len(lines):
            lines.append(f"did not write {format_count(omitted_count, 'other sidecar')}")
        return lines

    def _update_sidecar(self, image_path: Path, sidecar_path: Path, faces: list[tuple[str, Box]]) -> None:
        metadata = read_metadata(image_path)
        document = read_base_document(image_path, sidecar_path, metadata.orientation)
        new_regions = []
        for name, box in faces:
            region = FaceRegion(_INVALID_XML_CHARACTER.sub("\ufffd", name), _normalize_box(box, metadata))
            existing_names = find_existing_names(document, region.box)
            if not existing_names:
                new_regions.append(region)
            elif region.name not in existing_names:
                self._conflicts.append(f"{normalize_name(image_path)} ({existing_names[0]}, not {name})")
        if not new_regions:
            return
        merge_regions(create_document(new_regions, metadata.stored_size), document)
        _write_sidecar(sidecar_path, serialize_packet(document), image_path)
        self._added_face_count += len(new_regions)
        self._updated_sidecar_count += 1


def _normalize_box(box: Box, metadata: ImageMetadata) -> Box:
    """Convert a box in the upright image's pixels to fractions of the stored image."""
    edges = (round(box.x), round(box.y), round(box.x + box.width), round(box.y + box.height))
    left, top, right, bottom = metadata.orientation.get_stored_edges(edges, metadata.stored_size)
    width, height = metadata.stored_size
    return Box(left / width, top / height, (right - left) / width, (bottom - top) / height)


def _write_sidecar(path: Path, content: bytes, image_path: Path) -> None:
    """Replace `path` atomically. An existing sidecar keeps its mode, and a new one gets the image's."""
    require(not path.exists() or path.stat().st_mode & stat.S_IWUSR, "it is read-only")
    with write_atomically(path, private=False) as temporary_path:
        with suppress(OSError):  # some file systems have no modes
            temporary_path.chmod(image_path.stat().st_mode & _READ_WRITE_MODE | stat.S_IWUSR)
        temporary_path.write_bytes(content)

"""Verification sets: LFW's official pairs, or those of a user's file."""

import logging
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from facelab.console import format_list
from facelab.data.ingest.framing import are_mostly_aligned, are_mostly_cropped, locate_aligned_face
from facelab.data.ingest.scan_cache import Table
from facelab.data.ingest.scanner import NO_FACE, FixedEmbedder, Scanner
from facelab.data.sources.bundled import resolve_crop
from facelab.data.sources.insightface import read_bin_file
from facelab.data.sources.lfw import download_lfw_if_missing, get_lfw_root, locate_funneled_face
from facelab.data.sources.pair_images import EncodedImages, ImageFiles, PairImages, find_image_files
from facelab.data.sources.pair_lists import PairList, is_lfw_list, read_csv_list, read_lfw_list
from facelab.errors import FacelabError, format_error, require
from facelab.storage.atomic_write import write_atomically
from facelab.storage.download import Download
from facelab.vision.alignment import Crop

logger = logging.getLogger(__name__)

PAIR_LIST = Download(
    "https://ndownloader.figshare.com/files/5976006",
    "pairs.txt",
    "ea42330c62c92989f9d7c03237ed5d591365e89b3e649747777b70e692dc1592",
)
_MAX_LIST_BYTES = 10**8
_MAX_LISTED_NAMES = 5


@dataclass(frozen=True)
class PairSet:
    """A list of pairs, and its images."""

    pairs: PairList
    images: PairImages
    is_funneled_lfw: bool = False

    def create_scanner(self, crop: Crop, requested_method: str) -> Scanner:
        """Return the scanner that crops these images by `crop`.

        Args:
            requested_method: The value of `data.crop`. Only `auto` takes images as aligned already.
        """
        if self.is_funneled_lfw:
            return Scanner(resolve_crop(crop, "aligned"), locate=locate_funneled_face)
        sizes = self.images.sample_sizes()
        if requested_method == "auto" and are_mostly_aligned(sizes):
            logger.info(
                "The pairs' images are taken as aligned already. data.crop=aligned runs the detector."
            )
            return Scanner(resolve_crop(crop, "aligned"), locate=locate_aligned_face)
        return Scanner(resolve_crop(crop, "none" if are_mostly_cropped(sizes) else "aligned"))

    def scan_images(self, scanner: Scanner, embedder: FixedEmbedder | None = None) -> Table:
        """Return `scanner`'s row for each image, with `has_face`. An unreadable image is an error."""
        table = self.images.scan(replace(scanner, embedder=embedder))
        problems, names = table["problems"], self.pairs.image_names
        for problem in np.setdiff1d(problems, ["", NO_FACE]):
            listing = format_list(names[problems == problem].tolist(), _MAX_LISTED_NAMES)
            raise FacelabError(f"the pairs have images that cannot be used, {problem}: {listing}")
        has_face = problems == ""
        require(
            2 * has_face.sum() > len(has_face),
            f"no face is found in {(~has_face).sum():,} of the pairs' {len(has_face):,} images: "
            "if they are cropped already, use data.crop=none",
        )
        return table | {"has_face": has_face}


class PairSource(ABC):
    """A choice of `data` that is evaluated by verification."""

    has_lfw_identities: ClassVar[bool] = False  # whether that is known without reading it

    @abstractmethod
    def load_pairs(self) -> PairSet:
        """Read and validate the list. No image is decoded yet."""


@dataclass(frozen=True)
class LFWPairs(PairSource):
    """LFW's 6,000 pairs, in ten folds that share no identity (Huang et al., 2007, view 2)."""

    has_lfw_identities = True

    def load_pairs(self) -> PairSet:
        path = _download_list_if_missing()
        try:
            pairs = read_lfw_list(path)
        except FacelabError as error:
            raise FacelabError(f"{error}: delete it to download it again") from error
        root, advice = download_lfw_if_missing(), "delete it to download LFW again"
        files = find_image_files(root, pairs.image_names.tolist(), False, advice)
        return PairSet(pairs, ImageFiles(files, path), is_funneled_lfw=True)


@dataclass(frozen=True)
class FilePairs(PairSource):
    """The pairs of a CSV, a list in LFW's format, or InsightFace's .bin file.

    Attributes:
        root: The directory of the images. The default is that of `pairs_file` or, for a list in LFW's format
            whose identities are not there, that of LFW if it has been downloaded.
    """

    pairs_file: str | Path
    root: str | Path | None = None

    def __post_init__(self) -> None:
        for key, value in (("pairs_file", self.pairs_file), ("root", self.root or "")):
            # Hydra parses 2024_01 as a number, from which the name cannot be recovered.
            require(isinstance(value, str | Path), f"""quote the path: 'data.{key}="{value}"'""")
        require(self.path.is_file(), f"there is no pairs file at {self.path}")
        if self.root:
            require(Path(self.root).expanduser().is_dir(), f"there is no directory {self.root}")

    @property
    def path(self) -> Path:
        return Path(self.pairs_file).expanduser()

    def load_pairs(self) -> PairSet:
        path = self.path
        if path.suffix.lower() == ".bin":
            pairs, contents = read_bin_file(path)
            return PairSet(pairs, EncodedImages(contents, path))
        byte_count = path.stat().st_size
        require(
            byte_count <= _MAX_LIST_BYTES,
            f"{path} has {byte_count:,} bytes: the limit is {_MAX_LIST_BYTES:,}",
        )
        has_lfw_format = is_lfw_list(path)
        pairs = read_lfw_list(path) if has_lfw_format else read_csv_list(path)
        names = pairs.image_names.tolist()
        root = Path(self.root).expanduser() if self.root else path.parent
        if (
            has_lfw_format
            and not self.root
            and not (root / names[0]).parent.is_dir()
            and get_lfw_root().is_dir()
        ):
            root = get_lfw_root()
        files = find_image_files(
            root, names, has_lfw_format, "data.root is the directory that their paths start in"
        )
        return PairSet(pairs, ImageFiles(files, path), root.resolve() == get_lfw_root().resolve())


def _download_list_if_missing() -> Path:
    path = get_lfw_root().with_name(PAIR_LIST.name)
    if not path.exists():
        try:
            with (
                PAIR_LIST.fetch(path.parent) as downloaded_path,
                write_atomically(path, private=False) as temporary_path,
            ):
                temporary_path.write_bytes(downloaded_path.read_bytes())
        except OSError as error:
            raise FacelabError(
                f"could not download LFW's pairs ({format_error(error)}): save {PAIR_LIST.url} as {path}"
            ) from error
    return path

"""The files, directories and arrays that the public functions accept as images."""

from collections.abc import Iterable, Iterator
from os import PathLike
from os.path import lexists
from pathlib import Path
from typing import cast

import numpy as np
from PIL import Image

from facelab.data.ingest.discovery import VisitedFiles, iterate_files
from facelab.errors import require
from facelab.vision.frame_paths import split_frame_path

type ImageInput = str | PathLike[str] | np.ndarray | Image.Image
type PathInput = str | PathLike[str] | Iterable[str | PathLike[str]]
type ImageSource = Path | np.ndarray | Image.Image


def iterate_paths(inputs: PathInput) -> Iterator[Path]:
    """Yield each file in `inputs` once, and reject pixels."""
    for source in iterate_images(inputs):
        require(isinstance(source, Path), "expected the paths of images, not their pixels")
        yield cast(Path, source)


def iterate_images(
    inputs: ImageInput | Iterable[ImageInput], *, keep_repeats: bool = False
) -> Iterator[ImageSource]:
    """Yield the images in `inputs`, and each file once however the arguments overlap.

    With `keep_repeats`, a file that is passed by name is always yielded, so results align with a list.
    """
    visited = VisitedFiles()
    for source in _flatten_inputs(inputs):
        if not isinstance(source, Path):
            yield source
        elif source.is_dir():
            yield from filter(visited.add_file, iterate_files(source))
        elif visited.add_file(source) or keep_repeats:
            yield source


def require_existing_path(path: Path) -> None:
    """Raise unless `path`, without any frame index, is a file, a directory or a link."""
    require(lexists(split_frame_path(path)[0]), f"there is no image or directory at {path}")


def _flatten_inputs(inputs: ImageInput | Iterable[ImageInput]) -> Iterator[ImageSource]:
    if isinstance(inputs, str | PathLike):
        require_existing_path(Path(inputs))
        yield Path(inputs)
    elif isinstance(inputs, Image.Image) or (isinstance(inputs, np.ndarray) and _is_single_image(inputs)):
        yield inputs
    else:
        require(
            isinstance(inputs, Iterable) and not hasattr(inputs, "read"),
            f"expected a path or pixels, not {type(inputs).__name__}",
        )
        for item in inputs:
            yield from _flatten_inputs(item)


def _is_single_image(array: np.ndarray) -> bool:
    """Return whether `array` holds one image's pixels, and not several images or paths."""
    has_image_shape = array.ndim <= 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4))
    return array.dtype.kind not in "UO" and has_image_shape

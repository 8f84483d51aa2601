"""A directory of face crops for each group, an index of their originals, and contact sheets."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from textwrap import wrap
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from facelab.console import format_count, track_progress
from facelab.data.ingest.directory_layout import CROP_INDEX_NAME, UNGROUPED_DIRECTORY_NAME
from facelab.data.ingest.discovery import normalize_name
from facelab.data.ingest.identity_names import get_directory_names
from facelab.parallel import map_in_threads
from facelab.recognition.results import Grouped
from facelab.reporting.image_grid import create_image_grid, load_font, save_image
from facelab.storage.csv_io import write_csv
from facelab.vision.decoding import DecodedImage, open_image
from facelab.vision.geometry import Box

_MARGIN = 0.5  # of the face's side length, so that it can be detected and aligned again
_MAX_CROP_SIDE, _TILE_SIDE = 512, 96
_TILES_PER_ROW, _ROWS_PER_SHEET = 12, 100
_MAX_STEM_LENGTH, _CAPTION_WIDTH = 50, 12  # characters


class _Crop(NamedTuple):
    face: Grouped
    path: Path  # relative to the output directory
    is_on_sheet: bool


def write_albums(output_directory: Path, faces: Sequence[Grouped]) -> None:
    """Write a crop of each face, since a copy of an image with several would not say which is meant.

    Every crop's file name is unique, so the index traces it after it has been moved or its directory renamed.
    """
    crops_by_directory = _plan_crops(faces)
    crops = [crop for directory_crops in crops_by_directory.values() for crop in directory_crops]
    crops_by_image = defaultdict(list)
    for crop in crops:
        crops_by_image[crop.face.image].append(crop)
    tiles: dict[Path, np.ndarray] = {}

    def save_crops(image_path: Path) -> None:
        with open_image(image_path) as image:
            for crop in crops_by_image[image_path]:
                save_image(output_directory / crop.path, head := _crop_head(image, crop.face.box))
                if crop.is_on_sheet:
                    tiles[crop.path] = np.asarray(ImageOps.fit(head, (_TILE_SIDE, _TILE_SIDE)))

    write_csv(
        output_directory / CROP_INDEX_NAME,
        ("crop", "image", *Box._fields),
        (
            [crop.path.as_posix(), normalize_name(crop.face.image.absolute()), *crop.face.box]
            for crop in crops
        ),
    )
    results = map_in_threads(save_crops, crops_by_image)
    list(track_progress(results, "Saving faces", total=len(crops_by_image), unit=" images"))
    rows = [
        [_render_caption(name, len(group)), *(tiles[crop.path] for crop in group if crop.is_on_sheet)]
        for name, group in crops_by_directory.items()
        if name != UNGROUPED_DIRECTORY_NAME
    ]
    for sheet_number, start in enumerate(range(0, len(rows), _ROWS_PER_SHEET), 1):
        suffix = f"_{sheet_number}" if sheet_number > 1 else ""
        sheet = create_image_grid(rows[start : start + _ROWS_PER_SHEET])
        save_image(output_directory / f"contact_sheet{suffix}.jpg", sheet)


def _plan_crops(faces: Sequence[Grouped]) -> dict[str, list[_Crop]]:
    """Return each directory's crops, the best first: enrolled identities, groups, and ungrouped faces."""
    names = sorted({face.group for face in faces if isinstance(face.group, str)})
    numbers = sorted({face.group for face in faces if isinstance(face.group, int)})
    titles: dict[int | str | None, str] = {name: name for name in names}
    titles |= {number: f"person {number:0{len(str(numbers[-1]))}}" for number in numbers}
    titles[None] = UNGROUPED_DIRECTORY_NAME
    directory_names = get_directory_names(dict.fromkeys([UNGROUPED_DIRECTORY_NAME, *titles.values()]))
    ranks = {group: rank for rank, group in enumerate(titles)}
    crops_by_directory: dict[str, list[_Crop]] = defaultdict(list)
    ordered_faces = sorted(faces, key=lambda face: (ranks[face.group], -(face.score or face.quality or 0)))
    for face_number, face in enumerate(ordered_faces, 1):
        directory_name = directory_names[titles[face.group]]
        (stem,) = get_directory_names([normalize_name(face.image.stem)[:_MAX_STEM_LENGTH]]).values()
        path = Path(directory_name, f"{face_number:0{max(4, len(str(len(faces))))}} {stem}.jpg")
        is_on_sheet = face.group is not None and len(crops_by_directory[directory_name]) < _TILES_PER_ROW
        crops_by_directory[directory_name].append(_Crop(face, path, is_on_sheet))
    return crops_by_directory


def _crop_head(image: DecodedImage, box: Box) -> Image.Image:
    radius = (0.5 + _MARGIN) * max(box.width, box.height)
    left, top, right, bottom = np.r_[box.center - radius, box.center + radius].clip(0).astype(int)
    pixels = (
        image.read_region((left, top, right, bottom))
        if image.read_region
        else image.pixels[top:bottom, left:right]
    )
    head = Image.fromarray(pixels)
    head.thumbnail((_MAX_CROP_SIDE, _MAX_CROP_SIDE))
    return head


def _render_caption(name: str, face_count: int) -> np.ndarray:
    tile = Image.new("RGB", (_TILE_SIDE, _TILE_SIDE), "white")
    lines = [*wrap(name, _CAPTION_WIDTH, max_lines=3, placeholder="…"), format_count(face_count, "face")]
    ImageDraw.Draw(tile).text((4, _TILE_SIDE // 2), "\n".join(lines), "black", load_font(13), anchor="lm")
    return np.asarray(tile)

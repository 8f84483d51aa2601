"""Detecting and identifying every face in a stream of images."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facelab.data.embeddings import Embeddings
from facelab.data.ingest.scanner import get_box_in_file, group_into_tasks
from facelab.data.sources.directory import MAX_CROPPED_SIDE
from facelab.errors import require
from facelab.parallel import limit_blas_threads, map_in_threads
from facelab.recognition.image_inputs import ImageInput, ImageSource, iterate_images
from facelab.recognition.model import Model
from facelab.recognition.results import Match
from facelab.vision.alignment import Crop
from facelab.vision.decoding import DecodedImage, convert_to_image, map_frames
from facelab.vision.detection import Detection, detect_faces, has_margin_around_face
from facelab.vision.frame_paths import get_frame_path
from facelab.vision.geometry import Box
from facelab.vision.unusable_images import UnusableImageError

UNKNOWN = "unknown"
_MIN_SIDE_LENGTH, _MIN_PIXEL_STD = 8, 3  # an image below either is blank


class CroppedFaces(NamedTuple):
    """One image's faces with their boxes, the primary face first."""

    image: Path | None
    faces: list[tuple[np.ndarray, Box]]
    problem: str = ""


def reject_reserved_name(identities: np.ndarray) -> None:
    """Raise if one of `identities` has the name that impostors are given."""
    require(
        UNKNOWN not in identities, f"'{UNKNOWN}' is reserved for impostors: rename or move that directory"
    )


def identify_faces(
    model: Model, inputs: ImageInput | Iterable[ImageInput], channels: str = "rgb"
) -> Iterator[list[Match]]:
    """Yield the matches of each image in `inputs`, in order."""
    embeds_in_workers = model.embedder.is_face_network  # the others have their own threads, or one device

    def read_task(sources: Iterable[ImageSource]) -> tuple[list[CroppedFaces], Embeddings | None]:
        images = [image for source in sources for image in crop_faces(source, model.crop, channels)]
        return images, _embed_faces(model, images) if embeds_in_workers else None

    tasks = group_into_tasks(iterate_images(inputs, keep_repeats=True))
    for images, embeddings in map_in_threads(read_task, tasks):
        with limit_blas_threads():
            results = iter(
                _score_faces(model, embeddings if embeds_in_workers else _embed_faces(model, images))
            )
        for image in images:
            matches = [
                Match(image.image, name, score, box).attach_quality(quality)
                for (_, box), (name, score, quality) in zip(image.faces, results, strict=False)
            ]
            yield matches or [Match(image.image, "", problem=image.problem)]


def _embed_faces(model: Model, images: list[CroppedFaces]) -> Embeddings | None:
    """Return the embeddings of all faces in `images`, in order, or None if there is no face."""
    faces = [face for image in images for face, _ in image.faces]
    return model.embedder.embed_faces(np.stack(faces)) if faces else None


def _score_faces(model: Model, embeddings: Embeddings | None) -> list[tuple[str, float, float]]:
    """Return each face's name, score and quality."""
    if embeddings is None:
        return []
    names, scores = model.find_best_matches(embeddings.vectors, embeddings.qualities)
    return [
        (str(name) if score > model.threshold else UNKNOWN, score, quality)
        for name, score, quality in zip(names.tolist(), scores.tolist(), embeddings.qualities, strict=True)
    ]


def crop_faces(source: ImageSource, crop: Crop, channels: str = "rgb") -> list[CroppedFaces]:
    """Return an entry for each frame of `source` that has a face or a problem, or else one empty entry."""

    def crop_frame(image: DecodedImage) -> list[tuple[np.ndarray, Box]]:
        return [
            (crop.extract_face(image, face), get_box_in_file(image, face))
            for face in _locate_faces(image, crop)
        ]

    if not isinstance(source, Path):
        try:
            return [CroppedFaces(None, crop_frame(convert_to_image(source, channels)))]
        except UnusableImageError as error:
            return [CroppedFaces(None, [], str(error))]
    frames = []
    for frame_index, result in enumerate(map_frames(crop_frame, source)):
        if isinstance(result, UnusableImageError):
            frames.append(CroppedFaces(get_frame_path(source, frame_index), [], str(result)))
        elif result:
            frames.append(CroppedFaces(get_frame_path(source, frame_index), result))
    return frames or [CroppedFaces(source, [])]


def _locate_faces(image: DecodedImage, crop: Crop) -> list[Detection] | list[None]:
    """Return the detections, or `[None]` if `crop` takes the whole image as one face."""
    if crop.needs_detector:
        return detect_faces(image)
    if min(image.pixels.shape[:2]) < _MIN_SIDE_LENGTH or image.pixels.std(axis=(0, 1)).max() < _MIN_PIXEL_STD:
        return []
    # Up to twice the size of a cropped face, an image is assumed to be one, so that no detector is needed.
    if (
        crop.method == "none"
        and max(image.pixels.shape) > 2 * MAX_CROPPED_SIDE
        and has_margin_around_face(image)
    ):
        raise UnusableImageError(
            "not a cropped face: for whole images, fit the recognizer with --crop aligned"
        )
    return [None]

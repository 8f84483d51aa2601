"""Comparing faces without enrolling anyone: embed, verify, find and group."""

import re
from collections.abc import Iterator
from itertools import count, islice
from os import PathLike
from pathlib import Path

import numpy as np

from facelab.data.embeddings import Embeddings
from facelab.data.ingest.discovery import VisitedFiles, iterate_files, normalize_name
from facelab.data.ingest.identity_names import get_name_key
from facelab.data.ingest.scanner import NO_FACE, Scanner, filter_usable_rows
from facelab.errors import require, require_number
from facelab.features.face_network import FaceNetwork
from facelab.recognition.clustering import split_into_blocks
from facelab.recognition.grouping import cluster_identities
from facelab.recognition.image_inputs import ImageInput, PathInput, iterate_images, iterate_paths
from facelab.recognition.inference import UNKNOWN, crop_faces
from facelab.recognition.model import Model
from facelab.recognition.networks import DEFAULT_NETWORK, get_face_network
from facelab.recognition.open_set.network_thresholds import get_threshold_rules
from facelab.recognition.recognizer import Recognizer
from facelab.recognition.results import Embedded, Found, Grouped, Verdict
from facelab.recognition.similarity import SimilarityStats
from facelab.recognition.templates import build_gallery_model
from facelab.vision.alignment import Crop
from facelab.vision.frame_paths import get_frame_path
from facelab.vision.geometry import Box

type Extractor = str | FaceNetwork  # "sface" or "dlib", or an instance of either

_NUMBERED_NAME = re.compile(r"(?:person )?([0-9]{1,9})")  # as `group` names its groups and their directories


def embed(photos: PathInput, *, extractor: Extractor = DEFAULT_NETWORK) -> Embedded:
    """Return every face in these files and directories. A directory's embeddings are cached."""
    network, images, tables = get_face_network(extractor).fit(), [], []
    scanner = Scanner(network.get_crop(Crop()), network, signature_columns=())
    for files, cache_key in _list_file_selections(photos):
        file_names = np.array(list(map(normalize_name, files)))
        tables.append(table := filter_usable_rows(scanner.scan(files, cache_key), file_names, NO_FACE))
        indices = zip(table["files"].tolist(), table["frames"].tolist(), strict=True)
        images += [get_frame_path(files[file_index], frame_index) for file_index, frame_index in indices]
    columns = (
        np.concatenate([table[name] for table in tables]) for name in ("boxes", "embeddings", "qualities")
    )
    return Embedded(images, *columns)


def verify(
    first: ImageInput,
    second: ImageInput,
    *,
    threshold: float | None = None,
    channels: str = "rgb",
    extractor: Extractor = DEFAULT_NETWORK,
) -> Verdict:
    """Return whether the primary faces of two images show one identity."""
    _check_threshold(threshold)
    network = get_face_network(extractor).fit()
    reference, probe = (_embed_primary_faces(image, network, channels) for image in (first, second))
    require(len(reference) == len(probe) == 1, "verify compares one image with one other")
    if threshold is None:
        threshold = get_threshold_rules(network).get_verification_threshold()
    score = _build_query_model(network, reference).compute_scores(probe.vectors, probe.qualities).item()
    return Verdict(score > threshold, score, float(threshold))


def find(
    person: ImageInput | list[ImageInput],
    among: PathInput,
    *,
    threshold: float | None = None,
    channels: str = "rgb",
    extractor: Extractor = DEFAULT_NETWORK,
) -> list[Found]:
    """Return the faces in `among` that match the primary faces of the images `person`, the best first."""
    _check_threshold(threshold)
    network = get_face_network(extractor).fit()
    queries, faces = _embed_primary_faces(person, network, channels), embed(among, extractor=network)
    scores = _build_query_model(network, queries).compute_scores(faces.embeddings, faces.qualities)[:, 0]
    if threshold is None:
        threshold = get_threshold_rules(network).get_search_threshold(scores, len(queries))
    return [
        Found(faces.images[index], float(scores[index]), Box(*faces.boxes[index].tolist())).attach_quality(
            faces.qualities[index]
        )
        for index in np.argsort(-scores, kind="stable")[: (scores > threshold).sum()]
    ]


def group(
    photos: PathInput,
    *,
    threshold: float | None = None,
    extractor: Extractor = DEFAULT_NETWORK,
    recognizer: Recognizer | str | PathLike[str] | None = None,
) -> list[Grouped]:
    """Return every face in these files and directories, with the number of its identity.

    Args:
        recognizer: A recognizer or its file. The faces that it identifies get their identity's name in
            place of a number, and only the others are clustered.
    """
    _check_threshold(threshold)
    if isinstance(recognizer, str | PathLike):
        recognizer = Recognizer.load(recognizer)
    require(
        not recognizer or recognizer.model.crop.needs_detector,
        "group needs a recognizer of whole images: fit it with --crop aligned",
    )
    network = get_face_network(extractor)
    faces = embed(photos, extractor=network)
    results: dict[int, tuple[int | str | None, float | None]] = {}
    if recognizer and faces.images:
        results.update(_identify_enrolled_faces(recognizer, faces, network))
    if len(indices := np.setdiff1d(np.arange(len(faces.images)), list(results))):
        embeddings = Embeddings(faces.embeddings, faces.qualities)[indices]
        index_by_image: dict[Path, int] = {}
        image_indices = np.array(
            [index_by_image.setdefault(faces.images[index], index) for index in indices.tolist()]
        )
        labels = cluster_identities(embeddings, network, image_indices, threshold)
        stats = SimilarityStats.from_embeddings(embeddings.vectors, labels)
        scores = stats.compute_genuine_similarities(embeddings.vectors, labels)
        numbers = _list_free_numbers(labels.max(), recognizer.people if recognizer else [])
        for index, label, score in zip(indices.tolist(), labels.tolist(), scores.tolist(), strict=True):
            results[index] = (numbers[label - 1], score) if label else (None, None)
    return [
        Grouped(image, *results[index], Box(*box)).attach_quality(faces.qualities[index])
        for index, (image, box) in enumerate(zip(faces.images, faces.boxes.tolist(), strict=True))
    ]


def _identify_enrolled_faces(
    recognizer: Recognizer, faces: Embedded, network: FaceNetwork
) -> dict[int, tuple[str, float]]:
    """Return the name and score of each face that `recognizer` identifies, by its index."""
    model = recognizer.model
    if (model.embedder.fingerprint, model.crop) == (network.fingerprint, network.get_crop(Crop("aligned"))):
        matches: dict[int, tuple[str, float]] = {}
        for indices in split_into_blocks(np.arange(len(faces.images)), len(model.people)):
            names, scores = model.find_best_matches(faces.embeddings[indices], faces.qualities[indices])
            matches.update(
                zip(indices.tolist(), zip(names.tolist(), scores.tolist(), strict=True), strict=True)
            )
        return {index: match for index, match in matches.items() if match[1] > model.threshold}
    # It has another extractor, so it reads the images itself. The detector finds the same boxes.
    keys = zip(faces.images, map(tuple, faces.boxes.tolist()), strict=True)
    index_by_key: dict[tuple[object, object], int] = {key: index for index, key in enumerate(keys)}
    return {
        index_by_key[match.image, match.box]: (match.name, match.score)
        for match in recognizer.predict(dict.fromkeys(faces.images))
        if match.score is not None and match.name != UNKNOWN and (match.image, match.box) in index_by_key
    }


def _list_free_numbers(group_count: int, enrolled_names: list[str]) -> list[int]:
    """Return the first `group_count` positive numbers that could not be mistaken for an enrolled name."""
    matches = (_NUMBERED_NAME.fullmatch(get_name_key(name)) for name in enrolled_names)
    taken_numbers = {int(match[1]) for match in matches if match}
    return list(islice((number for number in count(1) if number not in taken_numbers), group_count))


def _list_file_selections(inputs: PathInput) -> Iterator[tuple[list[Path], str | None]]:
    """Yield each directory's files with its cache key, then the single files. No file is yielded twice."""
    paths = [Path(path) for path in ([inputs] if isinstance(inputs, str | PathLike) else inputs)]
    single_files = list(iterate_paths([path for path in paths if not path.is_dir()]))
    visited = VisitedFiles()
    for directory in filter(Path.is_dir, paths):
        all_files = list(iterate_files(directory))
        new_files = list(filter(visited.add_file, all_files))
        if new_files or not all_files:  # scanning no files would empty the directory's cache entry
            yield new_files, ascii(str(directory.resolve()))
    yield list(filter(visited.add_file, single_files)), None


def _embed_primary_faces(
    inputs: ImageInput | list[ImageInput], network: FaceNetwork, channels: str
) -> Embeddings:
    faces = []
    for source in iterate_images(inputs):
        image, cropped, problem = crop_faces(source, network.get_crop(Crop()), channels)[0]
        require(cropped, f"cannot use {normalize_name(image or 'the image')}: {problem or NO_FACE}")
        faces.append(cropped[0][0])
    require(faces, "there is no query image")
    return network.embed_faces(np.stack(faces))


def _build_query_model(network: FaceNetwork, embeddings: Embeddings) -> Model:
    """Return a gallery with one template, of all `embeddings`."""
    return build_gallery_model(network.get_crop(Crop()), network, embeddings, np.zeros(len(embeddings), int))


def _check_threshold(threshold: float | None) -> None:
    if threshold is not None:
        require_number("the threshold", threshold, -1, 1)

"""The quality of a generator's unfiltered samples, beside the same metrics for real images."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import StandardScaler

from facelab.augmentation.base import GeneratedSamples
from facelab.augmentation.identity_filter import IdentityFilter
from facelab.classifiers.svm.estimator import SVM
from facelab.data.dataset import Split
from facelab.data.duplicates.registration import convert_to_portraits, match_portraits
from facelab.data.faces import Faces
from facelab.data.synthetic import SyntheticFaces
from facelab.evaluation.quality import compute_diversity, compute_kid, find_nearest_neighbors
from facelab.evaluation.results import GeneratorSummary
from facelab.evaluation.variation import measure_variation
from facelab.experiments.distribution import compute_distribution_metrics, resolve_measures
from facelab.experiments.example_images import collect_generator_examples
from facelab.features.base import Embedder
from facelab.features.eigenfaces import Eigenfaces
from facelab.features.hog import HOG
from facelab.features.lbp import LBP
from facelab.storage.archive import Archive
from facelab.storage.cache import CacheEntry
from facelab.vision.alignment import convert_to_gray
from facelab.vision.geometry import resize_images

_MAX_MEASURED_IMAGES = 400
_EXAMPLE_COUNT = 12
_STANDARD_SIZE = (64, 48)
_MIN_HOG_SIDE = 12  # pixels: one block


class Assessment(NamedTuple):
    summary: GeneratorSummary
    examples: dict[str, np.ndarray]  # for the figures, by their keys in pictures.npz


def assess_generator(generated: GeneratedSamples, split: Split, measures: str | None = "none") -> Assessment:
    """Return the cached quality metrics of `generated`, or with `measures=None` only its identifiers.

    Test images are compared with, and never learned from.
    """
    measures = measures and resolve_measures(measures, split.train.crop)
    inputs = (
        generated.faces.images,
        generated.faces.origins,
        split.train.fingerprint,
        split.test.fingerprint,
    )
    entry = CacheEntry.from_inputs("assessment", __name__, inputs, measures)
    archive = (
        entry.get_or_build(lambda: _measure_quality(generated.faces, split, measures))
        if measures
        else Archive()
    )
    return Assessment(
        GeneratorSummary(generated.id, entry.key, generated.sampling, archive.header), archive.arrays
    )


def _measure_quality(samples: SyntheticFaces, split: Split, measures: str) -> Archive:
    train, rng, quality = split.train, np.random.default_rng(0), {}
    if set(samples.people) == set(train.people):
        for name, embedder in (("hog", HOG()), ("lbp", LBP()), ("pca", Eigenfaces())):
            quality[f"accuracy_{name}"] = compute_training_accuracy(embedder, samples, split.test)
            quality[f"real_accuracy_{name}"] = compute_training_accuracy(embedder, train, split.test)

    samples = samples[rng.permutation(len(samples))[:_MAX_MEASURED_IMAGES]]
    test, identity_filter = (
        split.test[rng.permutation(len(split.test))[:_MAX_MEASURED_IMAGES]],
        IdentityFilter(train),
    )
    train_features, sample_features, test_features = _extract_standardized_features(
        train.images, samples.images, test.images
    )
    nearest_indices, distances = find_nearest_neighbors(sample_features, train_features)
    test_distance = np.median(find_nearest_neighbors(test_features, train_features)[1])
    is_copy = _find_copies(np.concatenate([samples.images, test.images]), train.images)
    quality |= {
        "novelty": np.median(distances) / (test_distance or 1),
        "real_novelty": 1,
        "copies": is_copy[: len(samples)].mean(),
        "real_copies": is_copy[len(samples) :].mean(),
        "identity": identity_filter.check_identities(samples.images, samples.people).mean(),
        "real_identity": identity_filter.check_identities(test.images, test.people).mean(),
        "diversity": compute_diversity(sample_features, samples.people),
        "real_diversity": compute_diversity(test_features, test.people),
        "nearest": np.median(distances),
        "real_nearest": test_distance,
        "kid": compute_kid(sample_features, test_features),
        "real_kid": compute_kid(
            train_features[rng.permutation(len(train))[:_MAX_MEASURED_IMAGES]], test_features
        ),
    }
    if measures != "none":
        references = train.images[rng.permutation(len(train))[:_MAX_MEASURED_IMAGES]]
        quality |= compute_distribution_metrics(measures, train.crop, references, samples.images, test.images)
    examples = collect_generator_examples(
        samples.images[:_EXAMPLE_COUNT],
        train.images[nearest_indices[:_EXAMPLE_COUNT]],
        measure_variation(test.images, train.crop),
        measure_variation(samples.images, train.crop),
    )
    return Archive({name: float(value) for name, value in quality.items()}, examples)


def compute_training_accuracy(embedder: Embedder, train: Faces | SyntheticFaces, test: Faces) -> float:
    """Return the accuracy on `test` of an untuned one-vs-one SVM with C=10, fitted on `train` alone."""
    crop = embedder.get_crop(test.crop)
    crop = crop if min(crop.size) >= _MIN_HOG_SIDE else replace(crop, size=_STANDARD_SIZE)
    features = embedder.fit_transform(crop.convert_images(train.images))
    svm = SVM(C=10, class_weight="balanced", break_ties=True).fit(features, train.people)
    return float(svm.score(embedder.transform(crop.convert_images(test.images)), test.people))


def _find_copies(images: np.ndarray, train_images: np.ndarray) -> np.ndarray:
    """Return a mask of the `images` that are a flipped or warped training image, which novelty misses."""
    matches = match_portraits(convert_to_portraits(images), convert_to_portraits(train_images))
    return np.isin(np.arange(len(images)), [match.query_index for match in matches])


def _extract_standardized_features(train_images: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
    """Return the HOG features of each image set, standardized on the first."""
    features = [
        HOG().transform(resize_images(convert_to_gray(images), _STANDARD_SIZE))
        for images in (train_images, *others)
    ]
    return list(map(StandardScaler().fit(features[0]).transform, features))

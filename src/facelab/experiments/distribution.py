"""The distance of a set of faces from the training images, on the features of a pretrained network."""

from collections.abc import Callable

import numpy as np

from facelab.evaluation.quality import compute_frechet_distance, compute_kid, compute_precision_recall
from facelab.features.dlib import Dlib
from facelab.features.pretrained import Pretrained
from facelab.training.devices import DeviceConfig
from facelab.vision.alignment import Crop
from facelab.vision.reframing import reframe_images

MEASURES = ("auto", "dlib", "dinov2", "none")
_DINOV2, _DINOV2_REVISION = "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"


def resolve_measures(measures: str, crop: Crop) -> str:
    """Resolve `auto`, so that faces which needed no download cause none."""
    return measures if measures != "auto" else "dlib" if crop.needs_detector else "none"


def compute_distribution_metrics(
    measures: str, crop: Crop, train: np.ndarray, samples: np.ndarray, held_out: np.ndarray
) -> dict[str, float]:
    """Compare `samples` and, under keys `real_…`, `held_out` with `train`, on the features `measures`.

    All three are uint8 images of `crop.shape`, and are truncated to the same count.
    """
    count = min(map(len, (train, samples, held_out)))
    embed = {"dlib": _create_dlib_embedder, "dinov2": _create_dinov2_embedder}[measures](crop)
    references, metrics = embed(train[:count]), dict[str, float]()
    for prefix, images in (("", samples), ("real_", held_out)):
        features = embed(images[:count])
        precision, recall = compute_precision_recall(features, references)
        values = {
            "fd": compute_frechet_distance(features, references),
            "kid": compute_kid(features, references),
        }
        values |= {"precision": precision, "recall": recall, "n": count}
        metrics |= {f"{prefix}{name}_{measures}": value for name, value in values.items()}
    return metrics


def _create_dlib_embedder(crop: Crop) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from images to dlib's features, with the mean square of 1 that KID assumes."""
    network = Dlib()
    return lambda images: (
        network.embedding_size**0.5 * network.transform(reframe_images(images, crop, network.get_crop(crop)))
    )


def _create_dinov2_embedder(crop: Crop) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from images to DINOv2's pooled features, computed alike on every machine."""
    network = Pretrained(
        _DINOV2, _DINOV2_REVISION, mirror=False, devices=DeviceConfig("cpu", precision="32-true")
    )
    network.check_ready()
    return lambda images: network.compute_raw_embeddings(
        images if crop.color else np.repeat(images[..., None], 3, axis=3)
    )

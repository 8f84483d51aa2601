"""SFace embeddings of a generator's own faces, and requests for samples of the identities in them."""

import numpy as np

from facelab.data.faces import Faces
from facelab.diffusion.generator import Generator
from facelab.diffusion.request import SampleRequest
from facelab.features.sface import SFace
from facelab.storage.archive import Archive
from facelab.storage.cache import CacheEntry
from facelab.vision.reframing import reframe_images

_BATCH_SIZE = 1024
_MEAN_IMAGE_PRIOR_COUNT = 8  # with n images, the expected face moves n / (n + this) toward their mean


def embed_faces(faces: Faces) -> np.ndarray:
    """Return cached unit embeddings (N, 128) of aligned `faces`, each equal to that of its flip.

    They are computed from the faces as the generator sees them, by default in gray at 64×48.
    """
    network = SFace(mirror=True)

    def compute_embeddings() -> Archive:
        batches = np.array_split(faces.images, 1 + len(faces) // _BATCH_SIZE)
        inputs = (reframe_images(batch, faces.crop, network.get_crop(faces.crop)) for batch in batches)
        return Archive(arrays={"embeddings": np.concatenate([network.transform(batch) for batch in inputs])})

    entry = CacheEntry.from_inputs(
        "embeddings", [type(network).__module__, reframe_images.__module__], faces.images, faces.crop
    )
    return entry.get_or_build(compute_embeddings).arrays["embeddings"]


def average_by_label(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the float32 mean of `values` (N, ...) for each of the `labels` (N,), which run from 0."""
    sums = np.zeros((labels.max() + 1, *values.shape[1:]), np.float32)
    np.add.at(sums, labels, values)
    return (sums.T / np.bincount(labels).astype(np.float32)).T


def create_request(
    generator: Generator, faces: Faces, origins: np.ndarray, seed: int, redraw_sigma: float | None = None
) -> SampleRequest:
    """Request one sample of the identity of each of `faces[origins]`, in the form that `generator` needs."""
    conditioning, labels = generator.config.conditioning, faces.labels[origins]
    images = faces.images[origins] if redraw_sigma or conditioning == "reference" else None
    if conditioning == "label":
        labels = np.searchsorted(generator.people, faces.people[origins])
    request = SampleRequest(labels, seed, images, redraw_sigma)
    if conditioning != "embedding":
        return request
    if generator.config.finetune:  # it has learned each image's embedding
        return request._replace(embeddings=embed_faces(faces)[origins])
    means, counts = average_by_label(faces.images, faces.labels), np.bincount(faces.labels)
    return request._replace(
        embeddings=average_by_label(embed_faces(faces), faces.labels)[labels],
        mean_images=((means + means[:, :, ::-1]) / 2).round().astype(np.uint8)[labels],
        mean_weights=(counts / (counts + _MEAN_IMAGE_PRIOR_COUNT)).astype(np.float32)[labels],
    )

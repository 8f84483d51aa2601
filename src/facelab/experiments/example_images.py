"""The few images that a job stores in pictures.npz, so that its figures can be plotted without the dataset.

The constants are the keys in that file, and never change.
"""

import numpy as np

from facelab.data.faces import Faces
from facelab.evaluation.predictions import Predictions
from facelab.features.base import Embedder
from facelab.features.eigenfaces import Eigenfaces
from facelab.storage.archive import add_prefix
from facelab.vision.geometry import resize_images

GALLERY_INDICES = "gallery/rows"  # rows of predictions.csv
GALLERY_IMAGES = "gallery/images"
VIEWS_PREFIX = "views"  # followed by one of the next two, or by a caption that the embedder chose
TRAINING_VIEW = "training faces"
SYNTHETIC_VIEW = "synthetic faces"
RETAINED_VARIANCE = "retained_variance"
GENERATOR_SAMPLES = "generator/rows/generated"
NEAREST_TRAINING_IMAGES = "generator/rows/nearest training photo"
REAL_VARIATION_PREFIX = "generator/real"  # followed by a key of `measure_variation`
SYNTHETIC_VARIATION_PREFIX = "generator/generated"

_GALLERY_SIZE = 16
_IMAGES_PER_VIEW = 8
_DISPLAY_HEIGHT = 112  # pixels


def select_prediction_examples(predictions: Predictions, test: Faces) -> dict[str, np.ndarray]:
    """Return a few test images and their indices: errors by decreasing confidence, then random others."""
    random_order = np.random.default_rng(0).random(len(test))
    order = np.where(predictions.correct, random_order, -predictions.confidence)
    indices = np.lexsort((order, predictions.correct))[:_GALLERY_SIZE]
    images = resize_images(test.images[indices], _get_display_size(test))
    return {GALLERY_INDICES: indices, GALLERY_IMAGES: images}


def render_embedder_views(embedder: Embedder, train: Faces, synthetic: np.ndarray) -> dict[str, np.ndarray]:
    """Return rows of images that show the embedder's inputs and its features.

    Args:
        synthetic: uint8, shape (N, H, W) or (N, H, W, 3). N may be 0.
    """
    first_indices = np.unique(train.people, return_index=True)[1]
    examples = train.images[first_indices[:_IMAGES_PER_VIEW]]
    rows = {TRAINING_VIEW: examples}
    if len(synthetic):
        stride = max(1, len(synthetic) // len(examples))
        rows[SYNTHETIC_VIEW] = synthetic[::stride][: len(examples)]
    rows |= embedder.visualize_features(examples)
    size = _get_display_size(train)
    views = add_prefix(VIEWS_PREFIX, {name: resize_images(images, size) for name, images in rows.items()})
    if isinstance(embedder, Eigenfaces):
        views[RETAINED_VARIANCE] = np.cumsum(embedder.explained_variance_ratio_)
    return views


def collect_generator_examples(
    samples: np.ndarray,
    nearest_training_images: np.ndarray,
    real_variation: dict[str, np.ndarray],
    synthetic_variation: dict[str, np.ndarray],
) -> dict[str, np.ndarray]:
    """Return the arrays of a generator's figures under their keys in pictures.npz.

    Args:
        samples: uint8, shape (N, H, W) or (N, H, W, 3).
        nearest_training_images: One for each sample, of the same shape.
        real_variation: `measure_variation` of held-out real images.
        synthetic_variation: `measure_variation` of samples.
    """
    return (
        {GENERATOR_SAMPLES: samples, NEAREST_TRAINING_IMAGES: nearest_training_images}
        | add_prefix(REAL_VARIATION_PREFIX, real_variation)
        | add_prefix(SYNTHETIC_VARIATION_PREFIX, synthetic_variation)
    )


def _get_display_size(faces: Faces) -> tuple[int, int]:
    height, width = faces.crop.size
    return _DISPLAY_HEIGHT, round(width * _DISPLAY_HEIGHT / height)

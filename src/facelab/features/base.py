"""The base classes of embedders: scikit-learn transformers of faces that declare what they need."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from facelab.data.embeddings import Embeddings
from facelab.data.faces import Faces
from facelab.errors import require, require_count
from facelab.estimator import Estimator
from facelab.features.score_model import ScoreModel
from facelab.features.sharpness import measure_sharpness
from facelab.parallel import limit_blas_threads, map_in_threads
from facelab.storage.fingerprint import compute_code_fingerprint, compute_fingerprint
from facelab.vision.alignment import Crop

_IMAGES_PER_TASK = 128
_MIN_NORM = 1e-12


class Stages(NamedTuple):
    """An embedder, split so that folds can share its first stage."""

    embedder: Embedder  # of faces
    projection: Embedder | None = None  # of those embeddings, fitted inside each fold


class Embedder(TransformerMixin, Estimator):
    """Maps uint8 faces (N, H, W) or (N, H, W, 3) to feature vectors (N, D)."""

    view: ClassVar[dict[str, Any]] = {}  # the fields of `Crop` that it requires
    takes_color: ClassVar[bool] = False  # where the data has it
    compares_by_cosine: ClassVar[bool] = False  # trained so that one identity's vectors are nearly parallel
    is_face_network: ClassVar[bool] = False  # pretrained on faces, so that one image per identity is enough
    score_model: ClassVar[ScoreModel | None] = None
    quality_predicts_errors: ClassVar[bool] = False  # if so, scores and templates depend on the qualities
    fitted_in_folds: ClassVar[bool] = True  # networks are not: they are trained once for a split

    @property
    def learns(self) -> bool:
        """Whether `fit` changes the output of `transform`."""
        return True

    @property
    def needs(self) -> frozenset[str]:
        """Which of its parameters `devices` and `auxiliary` a job must fill in."""
        return frozenset()

    @property
    def fingerprint(self) -> str:
        """A hash of its parameters and its code."""
        params = {name: str(value) for name, value in self.get_params().items()}
        return compute_fingerprint(compute_code_fingerprint(type(self).__module__), params)

    def check_ready(self) -> None:
        """Run `check_params`, and download or load any pretrained network, so that errors come early."""
        self.check_params()

    def with_resources(self, resources: dict[str, Any]) -> Self:
        """Return a copy whose parameters in `needs` are set from `resources`."""
        return copy(self).set_params(**resources)

    def get_crop(self, base: Crop) -> Crop:
        """Return the crop that this embedder takes, where the data offers `base`."""
        return replace(replace(base, color=base.color and self.takes_color), **self.view)

    def get_stages(self) -> Stages:
        return Stages(self)

    def fit_auxiliary(self, faces: Faces) -> Self:
        """Learn from auxiliary `faces` alone, in order to embed identities that they do not include."""
        return self.fit(faces.images, faces.people)

    def embed_faces(self, images: np.ndarray) -> Embeddings:
        """Return the output of `transform`, with each face's sharpness as its quality."""
        return Embeddings(self.transform(images), measure_sharpness(images))

    def get_training_seconds(self) -> dict[str, float]:
        """Return how long a network's `pretraining` and `fine_tuning` took."""
        return {}

    def visualize_features(self, faces: np.ndarray) -> dict[str, np.ndarray]:
        """Return rows of uint8 images, by caption, that show the features of `faces`."""
        return {}


class Descriptor(Embedder):
    """An embedder that learns nothing, so that all folds can share its output."""

    fitted_in_folds = False

    @property
    def learns(self) -> bool:
        return False

    def fit(self, X: Any = None, y: Any = None) -> Self:
        self.check_ready()
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


class TransformerAdapter(Embedder):
    """Any other scikit-learn transformer. It is assumed to learn, and may have a `view`."""

    takes_color = True

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer

    def get_crop(self, base: Crop) -> Crop:
        return replace(base, **getattr(self.transformer, "view", {}))

    def fit(self, X: Any, y: Any = None) -> Self:
        self.transformer.fit(X, y)
        return self

    def transform(self, X: Any) -> np.ndarray:
        return np.asarray(self.transformer.transform(X))


def convert_to_embedder(extractor: Any) -> Embedder:
    """Return `extractor` if it is an embedder, and otherwise an adapter around that transformer."""
    if isinstance(extractor, Embedder):
        return extractor
    require(
        hasattr(extractor, "fit") and hasattr(extractor, "transform") and not isinstance(extractor, type),
        f"extractor must be a transformer, such as facelab.features.HOG(), not {extractor!r}",
    )
    return TransformerAdapter(extractor)


def as_images(X: Any, *, color: bool = False) -> np.ndarray:
    """Return `X` as a contiguous uint8 array (N, H, W), or with `color` (N, H, W, 3). Reject other input."""
    images = np.ascontiguousarray(X)
    expected_shape = "(n, height, width, 3)" if color else "(n, height, width)"
    require(
        images.dtype == np.uint8 and images.ndim >= 3 and images.shape[3:] == ((3,) if color else ()),
        f"expected uint8 images of shape {expected_shape}, not {images.dtype} of shape {images.shape}",
    )
    return images


def parse_size_pair(name: str, value: Any) -> tuple[int, int]:
    """Return the parameter `name` as (height, width), from one positive integer or two."""
    pair = tuple(value) if isinstance(value, list | tuple) else (value, value)
    require(len(pair) == 2, f"{name} must be a number or [height,width], not {value!r}")
    for side_length in pair:
        require_count(name, side_length)
    return int(pair[0]), int(pair[1])


def run_kernel(kernel: Callable[..., None], images: np.ndarray, out: np.ndarray, *arguments: Any) -> None:
    """Call `kernel(images, out, *arguments)` on slices of both arrays, in threads."""
    slices = [slice(start, start + _IMAGES_PER_TASK) for start in range(0, len(images), _IMAGES_PER_TASK)]
    if len(slices) == 1:
        kernel(images, out, *arguments)
    else:
        with limit_blas_threads():
            list(map_in_threads(lambda indices: kernel(images[indices], out[indices], *arguments), slices))


def normalize_rows(rows: np.ndarray) -> np.ndarray:
    """Return `rows` (N, D) scaled to unit length. A row of zeros stays zero."""
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), _MIN_NORM)


def stretch_contrast(images: Any) -> np.ndarray:
    """Return uint8 images for display, each scaled so that its values span 0 to 255."""
    return np.array([255.0 * (image - image.min()) / (np.ptp(image) or 1) for image in images], np.uint8)

"""Mirror-symmetric Gabor and LBP features at several scales, with a discriminant projection."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from facelab.features.base import Descriptor, Embedder, Stages, as_images
from facelab.features.discriminant import DEFAULT_ALPHAS, Discriminant
from facelab.features.gabor import Gabor
from facelab.features.lbp import LBP
from facelab.vision.geometry import resize_images

type WeightedDescriptors = Sequence[tuple[float, Descriptor]]

_IMAGE_SIZE = (112, 84)
_HALF_WIDTH = 49  # columns from the edge of the face to one cell past its center
_BATCH_SIZE = 256
# Chosen on LFW's auxiliary identities by `python -m benchmarks.tuning fusion`.
DEFAULT_DESCRIPTORS: WeightedDescriptors = (
    (0.943, Gabor(wavelength=3.5, pixels_per_cell=7)),
    (0.646, Gabor(wavelength=5, pixels_per_cell=4)),
    (1.000, Gabor(wavelength=7, pixels_per_cell=7)),
    (0.977, Gabor(wavelength=10, pixels_per_cell=7)),
    (0.814, Gabor(wavelength=14, pixels_per_cell=7)),
    (0.709, LBP(radius=2, pixels_per_cell=14)),
    (0.282, LBP(radius=3, pixels_per_cell=7)),
    (0.477, LBP(radius=3, pixels_per_cell=14)),
    (0.164, LBP(radius=4, pixels_per_cell=7)),
    (0.544, LBP(radius=4, pixels_per_cell=14)),
)


class MirroredDescriptors(Descriptor):
    """The sum of the features of a face's left half and its mirrored right half, which mirroring preserves.

    Args:
        descriptors: Pairs of a weight and a descriptor, whose weighted features are concatenated.
        half_width: The width of a half, in pixels of the 112×84 image.
    """

    view: ClassVar[dict[str, Any]] = {"size": _IMAGE_SIZE}

    def __init__(
        self, descriptors: WeightedDescriptors = DEFAULT_DESCRIPTORS, half_width: int = _HALF_WIDTH
    ) -> None:
        self.descriptors = descriptors
        self.half_width = half_width

    def transform(self, X: Any) -> np.ndarray:
        """Return float32 features (N, D) of uint8 gray images (N, H, W)."""
        images = as_images(X)
        first_features = self._transform_batch(images[:_BATCH_SIZE])
        features = np.empty((len(images), first_features.shape[1]), np.float32)
        for start in range(0, len(images), _BATCH_SIZE):
            batch = slice(start, start + _BATCH_SIZE)
            features[batch] = self._transform_batch(images[batch]) if start else first_features
        return features

    def _transform_batch(self, images: np.ndarray) -> np.ndarray:
        images = resize_images(images, _IMAGE_SIZE)
        left_halves = images[:, :, : self.half_width]
        mirrored_right_halves = images[:, :, ::-1][:, :, : self.half_width]
        halves = np.concatenate([left_halves, mirrored_right_halves])
        return np.hstack(
            [
                weight * np.add(*np.split(descriptor.transform(halves), 2))
                for weight, descriptor in self.descriptors
            ]
        )


class Fusion(Embedder):
    """`MirroredDescriptors(descriptors)` followed by `Discriminant(alphas)`: one feature per identity."""

    view = MirroredDescriptors.view

    def __init__(
        self, alphas: Sequence[float] = DEFAULT_ALPHAS, descriptors: WeightedDescriptors = DEFAULT_DESCRIPTORS
    ) -> None:
        self.alphas = alphas
        self.descriptors = descriptors

    def check_params(self) -> None:
        Discriminant(self.alphas).check_params()

    def get_stages(self) -> Stages:
        return Stages(MirroredDescriptors(self.descriptors), Discriminant(self.alphas))

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        self.fit_transform(X, y, groups)
        return self

    def fit_transform(self, X: Any, y: Any = None, groups: Any = None) -> np.ndarray:
        features = MirroredDescriptors(self.descriptors).transform(X)
        self.discriminant_ = Discriminant(self.alphas).fit(features, y, groups)
        return self.discriminant_.transform(features)

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.discriminant_.transform(MirroredDescriptors(self.descriptors).transform(X))

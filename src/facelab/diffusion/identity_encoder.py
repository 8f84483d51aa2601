"""The fixed, linear maps from a face embedding to a denoiser's conditioning."""

from math import prod

import numpy as np
import torch
from torch import Tensor, nn

from facelab.data.tensors import convert_to_tensor
from facelab.diffusion.preconditioning import Shape
from facelab.features.sface import EMBEDDING_SIZE

CODE_SIZE = 112
CONDITION_SIZE = CODE_SIZE + 1  # the code, and the level of its noise
_WITHIN_PRIOR_COUNT = 64  # pseudo-observations that shrink the within-identity covariance to a sphere
_RIDGE_PENALTY = 0.05  # for each image, with codes of unit variance


class IdentityEncoder(nn.Module):
    """Map an embedding to a code, and the code to its expected face by ridge regression.

    The code is the embedding, whitened by the within-identity covariance, reduced to its principal
    components and scaled to a mean variance of 1.
    """

    center: Tensor  # (128,)
    projection: Tensor  # (128, 112)
    within_std: Tensor  # of each of the code's components, among images of one identity
    mean_image: Tensor  # (C, H, W)
    regression: Tensor  # (112, C·H·W)

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.register_buffer("center", torch.zeros(EMBEDDING_SIZE))
        self.register_buffer("projection", torch.zeros(EMBEDDING_SIZE, CODE_SIZE))
        self.register_buffer("within_std", torch.ones(()))
        self.register_buffer("mean_image", torch.zeros(shape))
        self.register_buffer("regression", torch.zeros(CODE_SIZE, prod(shape)))

    def fit(self, images: np.ndarray, labels: np.ndarray, embeddings: np.ndarray) -> Tensor:
        """Fit both maps, and return the regression's residuals (2N, C, H, W), flipped images included.

        Args:
            images: uint8, shape (N, H, W) or (N, H, W, 3).
            labels: The identities, shape (N,).
            embeddings: Of unit length and equal for an image and its flip, shape (N, 128).
        """
        self._fit_projection(
            torch.tensor(embeddings).double(), torch.tensor(labels).unique(return_inverse=True)[1]
        )
        faces, codes = convert_to_tensor(images), self.encode_embeddings(torch.tensor(embeddings))
        symmetric = (faces + faces.flip(3)) / 2
        self.mean_image.copy_(symmetric.mean(dim=0))
        normal_matrix = codes.T @ codes + _RIDGE_PENALTY * len(codes) * torch.eye(CODE_SIZE)
        self.regression.copy_(
            torch.linalg.solve(normal_matrix, codes.T @ (symmetric - self.mean_image).flatten(1))
        )
        residuals = faces - self.predict_images(codes)
        return torch.cat([residuals, residuals.flip(3)])

    def encode_embeddings(self, embeddings: Tensor) -> Tensor:
        """Map `embeddings` (N, 128) to codes (N, 112). The map is affine, so it preserves means."""
        return (embeddings - self.center) @ self.projection

    def predict_images(self, codes: Tensor) -> Tensor:
        """Return the expected face (N, C, H, W) for each of `codes` (N, 112)."""
        return self.mean_image + (codes @ self.regression).view(-1, *self.mean_image.shape)

    def _fit_projection(self, embeddings: Tensor, labels: Tensor) -> None:
        centered, counts = embeddings - embeddings.mean(dim=0), labels.bincount()
        sums = centered.new_zeros(len(counts), EMBEDDING_SIZE).index_add_(0, labels, centered)
        residuals = centered - (sums / counts[:, None])[labels]
        sphere = centered.var().clamp(min=1e-6) / 2 * torch.eye(EMBEDDING_SIZE)
        scatter = residuals.T @ residuals + _WITHIN_PRIOR_COUNT * sphere
        variances, axes = torch.linalg.eigh(scatter / (len(labels) - len(counts) + _WITHIN_PRIOR_COUNT))
        whitening = axes / variances.sqrt()
        variances, axes = torch.linalg.eigh(torch.cov((centered @ whitening).T))
        scale = variances[-CODE_SIZE:].mean().clamp(min=1e-6).rsqrt()
        self.center.copy_(embeddings.mean(dim=0))
        self.projection.copy_(whitening @ axes[:, -CODE_SIZE:] * scale)
        self.within_std.copy_(scale)


def assemble_condition(codes: Tensor, noise_level: Tensor) -> Tensor:
    """Join `codes` (N, 112) and `noise_level` (N,) into `Context.embeddings` (N, 113)."""
    return torch.cat([codes, noise_level[:, None]], dim=1)

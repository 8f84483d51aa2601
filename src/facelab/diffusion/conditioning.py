"""The conditioning that a denoiser receives with each noisy image."""

from typing import NamedTuple

from torch import Tensor


class Context(NamedTuple):
    """One row for each of N images.

    Attributes:
        labels: int64, (N,). The identity, for a model that is conditioned on labels.
        references: (N, C, H, W). The expected face, for a model that is not; otherwise unused.
        warps: (N, 5). The parameters of `warp_batch` that were applied to the clean image.
        given: float32, (N,). 0 where the identity is dropped for classifier-free guidance, and otherwise 1.
        embeddings: (N, D). The identity, for a model that is conditioned on face embeddings.
    """

    labels: Tensor
    references: Tensor
    warps: Tensor
    given: Tensor
    embeddings: Tensor | None = None

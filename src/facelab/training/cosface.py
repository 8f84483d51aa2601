"""Training an embedding network with the CosFace loss."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from facelab.data.datamodule import Batch
from facelab.training.base_module import TrainingModule
from facelab.training.optimizer import MuonAdamW
from facelab.training.precision import disable_autocast
from facelab.training.transforms import sample_warp_params, warp_batch

_LOGIT_SCALE, _MAX_MARGIN = 24.0, 0.25
_MARGIN_WARMUP_FRACTION = 0.2


class CosFaceModule(TrainingModule):
    """CosFace (Wang et al., 2018): a softmax over cosines, with a margin against the true identity.

    Args:
        centers: The initial class centers, shape (identity_count, embedding_size).
    """

    margin: Tensor

    def __init__(
        self, network: nn.Module, centers: Tensor, learning_rate: float, weight_decay: float
    ) -> None:
        super().__init__(warmup_fraction=0.1, decay_fraction=0.9)
        self.network, self.centers = network, nn.Parameter(centers)
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self.register_buffer("margin", torch.zeros(()), persistent=False)  # a tensor, for the CUDA graph

    def on_train_batch_start(self, *_: Any) -> None:
        self.margin.fill_(
            _MAX_MARGIN * min(1, self.global_step / (_MARGIN_WARMUP_FRACTION * self.total_steps))
        )

    def compute_loss(self, batch: Batch) -> Tensor:
        embeddings = self.network(_augment_batch(batch.images).contiguous(memory_format=torch.channels_last))
        with disable_autocast(self.device):
            cosines = F.normalize(embeddings.float()) @ F.normalize(self.centers).T
            margins = self.margin.expand(len(cosines), 1)
            logits = _LOGIT_SCALE * cosines.scatter_add(1, batch.labels[:, None], -margins)
            return F.cross_entropy(logits, batch.labels)

    def create_optimizer(self) -> MuonAdamW:
        return MuonAdamW(self.parameters(), self.learning_rate, weight_decay=self.weight_decay)


def _augment_batch(images: Tensor) -> Tensor:
    """Flip, warp and relight `images` (N, C, H, W), and occlude a rectangle in half of them."""
    count, _, height, width = images.shape
    device = images.device
    log_gamma, slope_x, slope_y, center_x, center_y, occlusion = (
        2 * torch.rand(6, count, 1, 1, 1, device=device) - 1
    )
    x, y = torch.linspace(-1, 1, width, device=device), torch.linspace(-1, 1, height, device=device)[:, None]
    brightness = (warp_batch(images, sample_warp_params(count, device)) + 1) / 2
    relit = brightness ** (0.4 * log_gamma).exp() * (0.35 * slope_x * x + 0.2 * slope_y * y).exp()
    occluded_mask = ((x - center_x).abs() < 0.4) & ((y - center_y).abs() < 0.3) & (occlusion > 0)
    return torch.where(occluded_mask, relit.mean(dim=(2, 3), keepdim=True), relit).clamp(0, 1) * 2 - 1

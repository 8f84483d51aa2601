"""The DDPM as a LightningModule."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from lightning import Callback
from torch import Tensor, nn

from facelab.data.datamodule import Batch, FacesDataModule, ImageSet
from facelab.data.tensors import get_tensor_shape
from facelab.diffusion.conditioning import Context
from facelab.diffusion.config import GeneratorConfig, SamplingConfig, list_user_components
from facelab.diffusion.denoiser import Denoiser
from facelab.diffusion.identity_encoder import assemble_condition
from facelab.diffusion.inference import sample_images
from facelab.diffusion.request import SampleRequest
from facelab.errors import construct_from_config, require
from facelab.training.base_module import TrainingModule
from facelab.training.callbacks import EMA
from facelab.training.devices import DeviceAllocation
from facelab.training.optimizer import MuonAdamW
from facelab.training.precision import disable_autocast
from facelab.training.transforms import WARP_PARAM_COUNT, sample_warp_params, warp_batch
from facelab.training.weights import build_with_seed, load_weights

_GUIDE_FRACTION = 1 / 8  # of the run, after which the weights for autoguidance are copied
_ADAM_BETAS = (0.9, 0.99)


class DDPM(TrainingModule):
    """A Context-UNet diffusion model of faces. It logs `train/loss`, `val/loss` and `test/loss`.

    `network` is optimized, and `denoiser.network` is its moving average, which validation and sampling use.

    Args:
        shape: Channels, height and width of the images. By default the datamodule's.
        identity_count: The number of labels. By default the datamodule's.
        seed: Decides the initial weights.
        config: Keys of the `diffusion` group, which default to `diffusion=compact`. The run length and the
            batches are set by the Trainer and the datamodule.
    """

    def __init__(
        self, *, shape: Sequence[int] | None = None, identity_count: int = 0, seed: int = 0, **config: Any
    ) -> None:
        parsed = construct_from_config(GeneratorConfig, config, "diffusion")
        super().__init__(parsed.warmup, parsed.decay)
        self.save_hyperparameters(
            asdict(parsed) | {"shape": shape, "identity_count": identity_count, "seed": seed}
        )
        self.config, self.supports_cuda_graph = parsed, not list_user_components(parsed)
        if shape:
            build_with_seed(seed, self._build_networks)

    @property
    def ema_network(self) -> nn.Module:
        """The network that the `EMA` callback updates."""
        return self.denoiser.network

    def initialize_model(self, train_set: ImageSet, weights: dict[str, np.ndarray] | None = None) -> None:
        """Build the networks for `train_set`. Fit the statistics to it, or load a denoiser's `weights`."""

        def initialize_denoiser() -> Denoiser:
            self._build_networks()
            if weights:
                self.network.load_state_dict(load_weights(self.denoiser, weights).network.state_dict())
            else:
                self.denoiser.fit_statistics(*train_set)
            return self.denoiser

        self.hparams.update(
            shape=get_tensor_shape(train_set.images), identity_count=int(train_set.labels.max()) + 1
        )
        build_with_seed(self.hparams["seed"], initialize_denoiser)

    def setup(self, stage: str) -> None:
        if not self.hparams["shape"]:
            datamodule = self.trainer.datamodule  # type: ignore[attr-defined]
            require(
                isinstance(datamodule, FacesDataModule),
                "DDPM needs a FacesDataModule, or shape and identity_count",
            )
            self.initialize_model(datamodule.train_set)

    def configure_callbacks(self) -> list[Callback]:
        has_ema = any(isinstance(callback, EMA) for callback in self.trainer.callbacks)  # type: ignore[attr-defined]
        return [] if has_ema else [EMA(self.config.ema)]

    def create_optimizer(self) -> MuonAdamW:
        muon_lr = self.config.muon_learning_rate
        # Muon is for hidden layers: the first and the last convolution touch pixels.
        hidden = (
            [layer for layer in self.network.modules() if isinstance(layer, nn.Conv2d)][1:-1]
            if muon_lr
            else []
        )
        kernels = [layer.weight for layer in hidden if layer.kernel_size != (1, 1)]
        others = [weight for weight in self.network.parameters() if all(weight is not k for k in kernels)]
        dtype = torch.bfloat16 if self.trainer.precision == "bf16-mixed" else torch.float32
        return MuonAdamW(
            others,
            self.config.learning_rate,
            _ADAM_BETAS,
            kernels=kernels,
            muon_lr=muon_lr or 0,
            muon_dtype=dtype,
        )

    def compute_loss(self, batch: Batch) -> Tensor:
        images, count, device = batch.images, len(batch.images), batch.images.device
        # The network is told each warp, so that warps do not leak into samples, which request none.
        warps = torch.zeros(count, WARP_PARAM_COUNT, device=device)
        if self.config.warp_chance is not None:
            warps = sample_warp_params(count, device, self.config.warp_chance)
            images = warp_batch(images, warps)
        condition_mask = (torch.rand(count, device=device) >= self.config.context_dropout).float()
        return self.denoiser.compute_loss(
            self.network, images, self._create_context(batch, warps, condition_mask)
        )

    def on_train_batch_end(self, *_: Any) -> None:
        if self.global_step - 1 < _GUIDE_FRACTION * self.total_steps <= self.global_step:
            self.denoiser.guide.load_state_dict(self.ema_network.state_dict())

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self._log_fixed_noise_loss("val/loss", batch, batch_idx)

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self._log_fixed_noise_loss("test/loss", batch, batch_idx)

    def sample(self, labels: Sequence[int], seed: int = 0, **sampling: Any) -> np.ndarray:
        """Return a uint8 image for each of `labels`, shape (N, H, W) or (N, H, W, 3).

        `sampling` takes the keys of `diffusion.sampling`.
        """
        config = construct_from_config(SamplingConfig, sampling, "diffusion.sampling")
        return self.sample_request(SampleRequest(np.asarray(labels), seed), config)

    def sample_request(self, request: SampleRequest, sampling: SamplingConfig) -> np.ndarray:
        """Return the uint8 images for `request`, computed in float32 on this module's device."""
        allocation = DeviceAllocation(self.device.type, (self.device.index or 0,), "32-true")
        return sample_images(self.denoiser.eval(), sampling, allocation, request)

    def _build_networks(self) -> Denoiser:
        channels, height, width = self.hparams["shape"]
        self.denoiser = Denoiser.from_config(
            self.config, (channels, height, width), self.hparams["identity_count"]
        )
        self.network = deepcopy(self.denoiser.network)
        return self.denoiser.requires_grad_(False).eval()

    def _create_context(self, batch: Batch, warps: Tensor, condition_mask: Tensor) -> Context:
        encoder = self.denoiser.encoder
        if encoder is None:
            return Context(batch.labels, torch.zeros_like(batch.images), warps, condition_mask)
        with disable_autocast(self.device):
            # Noise hides how an image's code differs from its identity's, which would give the pose away.
            noise_level, codes = torch.rand_like(condition_mask), encoder.encode_embeddings(batch.embeddings)
            codes = codes + noise_level[:, None] * encoder.within_std * torch.randn_like(codes)
            embeddings = assemble_condition(codes, noise_level)
            return Context(batch.labels, encoder.predict_images(codes), warps, condition_mask, embeddings)

    def _log_fixed_noise_loss(self, name: str, batch: Batch, batch_index: int) -> None:
        count = len(batch.images)
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            torch.manual_seed(batch_index)
            warps, condition_mask = (
                batch.images.new_zeros(count, WARP_PARAM_COUNT),
                batch.images.new_ones(count),
            )
            loss = self.denoiser.compute_loss(
                self.ema_network, batch.images, self._create_context(batch, warps, condition_mask)
            )
        self.log(name, loss, batch_size=count, prog_bar=True, sync_dist=True)

"""Muon (Jordan et al., 2024) for convolution kernels and AdamW for the rest, as one optimizer."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from facelab.training.cuda_graph import CudaGraphRunner
from facelab.training.precision import disable_autocast

_MUON_MOMENTUM = 0.95
_NEWTON_SCHULZ_STEPS = 5
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.7750, 2.0315  # coefficients of the Newton-Schulz polynomial


class MuonAdamW(torch.optim.Optimizer):
    """One optimizer, so that Lightning can clip, scale and accumulate the gradients itself.

    `torch.optim.Muon` accepts only matrices, and always computes in bfloat16, which most CPUs emulate.

    Args:
        parameters: Updated by AdamW with `lr`, `betas` and `weight_decay`.
        kernels: Shape (out, in, height, width). Updated by Muon with `muon_lr`.
        muon_dtype: The dtype of the orthogonalization.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float,
        betas: tuple[float, float] = (0.9, 0.999),
        weight_decay: float = 0.0,
        kernels: Iterable[Tensor] = (),
        muon_lr: float = 0.0,
        muon_dtype: torch.dtype = torch.float32,
    ) -> None:
        # `fused` also makes `load_state_dict` put the step counts on the parameters' device.
        adam_group = {
            "params": parameters,
            "lr": lr,
            "betas": betas,
            "weight_decay": weight_decay,
            "fused": True,
        }
        super().__init__([adam_group], {})
        self.kernels_by_shape = defaultdict(list)
        for kernel in kernels:
            self.kernels_by_shape[kernel.shape].append(kernel)
        if self.kernels_by_shape:
            self.add_param_group({"params": list(chain(*self.kernels_by_shape.values())), "lr": muon_lr})
        self.muon_dtype, self.get_muon_updates = muon_dtype, CudaGraphRunner(self._compute_muon_updates)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Run `closure`, update every parameter, and return the closure's result."""
        loss = closure() if closure else None
        adam_group, *muon_groups = self.param_groups
        with torch.no_grad(), disable_autocast(adam_group["params"][0].device):
            self._step_adamw(adam_group)
            for group in muon_groups:
                gradients = (torch.zeros_like(k) if k.grad is None else k.grad for k in group["params"])
                torch._foreach_add_(group["params"], self.get_muon_updates(*gradients), alpha=-group["lr"])
        return loss

    def _step_adamw(self, group: dict[str, Any]) -> None:
        parameters = [parameter for parameter in group["params"] if parameter.grad is not None]
        states = [self.state[parameter] for parameter in parameters]
        for parameter, state in zip(parameters, states, strict=True):
            if not state:
                state["step"] = torch.zeros((), device=parameter.device)
                state["exp_avg"], state["exp_avg_sq"] = (
                    torch.zeros_like(parameter),
                    torch.zeros_like(parameter),
                )
        adamw(
            parameters,
            [parameter.grad for parameter in parameters],
            exp_avgs=[state["exp_avg"] for state in states],
            exp_avg_sqs=[state["exp_avg_sq"] for state in states],
            max_exp_avg_sqs=[],
            state_steps=[state["step"] for state in states],
            fused=True,
            amsgrad=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=group["lr"],
            weight_decay=group["weight_decay"],
            eps=1e-8,
            maximize=False,
        )

    def _compute_muon_updates(self, *gradients: Tensor) -> list[Tensor]:
        """Return each kernel's orthogonalized Nesterov momentum. Kernels of one shape form one batch."""
        remaining, updates = iter(gradients), list[Tensor]()
        for kernels in self.kernels_by_shape.values():
            stacked = torch.stack([next(remaining).movedim(1, -1) for _ in kernels])  # channels last
            state = self.state[kernels[0]]
            if not state:
                state["momentum"] = torch.zeros_like(stacked)
            torch.lerp(stacked, state["momentum"], _MUON_MOMENTUM, out=state["momentum"])
            nesterov = stacked.lerp(state["momentum"], _MUON_MOMENTUM).flatten(2).to(self.muon_dtype)
            updates += _orthogonalize_matrices(nesterov).view(stacked.shape).float().movedim(-1, 2)
        return updates


def _orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Bring every singular value of `matrices` (N, rows, columns) near 1."""
    x = matrices / torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC), x, beta=_LINEAR)
    return x

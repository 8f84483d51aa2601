"""CUDA graphs. A small network's kernels take longer to launch one by one than to run."""

from collections.abc import Callable

import torch
from torch import Tensor

_WARMUP_CALLS = 3  # in which cuDNN selects its kernels and buffers are allocated


class CudaGraphRunner[Output]:
    """Wrap `function`, capture its kernels after a warmup, and replay them on later calls.

    A replay runs no Python: whatever varies must be in tensors, and each call overwrites the previous
    output. With inputs that are not on a CUDA device, `function` is called directly.
    """

    def __init__(self, function: Callable[..., Output]) -> None:
        self.function, self.call_count = function, 0

    def __call__(self, *inputs: Tensor) -> Output:
        if not inputs[0].is_cuda:
            return self.function(*inputs)
        self.call_count += 1
        with torch.cuda.device(inputs[0].device):
            if self.call_count <= _WARMUP_CALLS:
                return self._warm_up(inputs)
            if self.call_count == _WARMUP_CALLS + 1:
                self._capture_graph(inputs)
            torch._foreach_copy_(self.static_inputs, inputs)
            self.graph.replay()
        return self.static_output

    def _warm_up(self, inputs: tuple[Tensor, ...]) -> Output:
        if self.call_count == 1:
            self.stream = torch.cuda.Stream()  # the default stream cannot be captured
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            output = self.function(*inputs)
        torch.cuda.current_stream().wait_stream(self.stream)
        return output

    def _capture_graph(self, inputs: tuple[Tensor, ...]) -> None:
        self.static_inputs, self.graph = [tensor.clone() for tensor in inputs], torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph, stream=self.stream):
            self.static_output = self.function(*self.static_inputs)

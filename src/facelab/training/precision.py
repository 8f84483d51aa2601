"""Control of mixed precision."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch


def disable_autocast(device: torch.device) -> AbstractContextManager[Any]:
    """Return a context in which operations on `device` keep their inputs' dtype."""
    has_autocast = torch.amp.is_autocast_available(device.type)
    return torch.autocast(device.type, enabled=False) if has_autocast else nullcontext()

"""A frozen network's embeddings, kept in memory so that the jobs of one sweep embed each face once."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Protocol

import numpy as np

_MAX_BYTES = 256 * 2**20  # later faces are embedded each time
_ENTRY_OVERHEAD_BYTES = 256


class FrozenNetwork(Protocol):
    @property
    def fingerprint(self) -> str: ...

    def compute_raw_embeddings(self, images: np.ndarray) -> np.ndarray: ...


@dataclass
class _Memo:
    embeddings: dict[tuple[str, bytes], np.ndarray] = field(default_factory=dict)  # by network and face
    byte_count: int = 0


_ACTIVE_MEMO = ContextVar[_Memo | None]("embedding_memo", default=None)


@contextmanager
def share_embeddings(sweep_id: str) -> Iterator[None]:
    """Make `compute_shared_embeddings` reuse what this process has computed for the same sweep."""
    token = _ACTIVE_MEMO.set(_get_memo(sweep_id))
    try:
        yield
    finally:
        _ACTIVE_MEMO.reset(token)


def compute_shared_embeddings(network: FrozenNetwork, images: np.ndarray) -> np.ndarray:
    """Return the raw embeddings (N, D) of `images`. Under `share_embeddings`, only new faces are computed."""
    memo, compute = _ACTIVE_MEMO.get(), network.compute_raw_embeddings
    if memo is None or not len(images):
        return compute(images)
    network_key = f"{type(network).__qualname__} {network.fingerprint} {images.shape[1:]}"
    keys = [(network_key, hashlib.sha256(image.data).digest()) for image in images]
    missing = {key: index for index, key in enumerate(keys) if key not in memo.embeddings}
    computed = dict(zip(missing, compute(images[list(missing.values())]), strict=True)) if missing else {}
    embeddings = np.stack([computed[key] if key in computed else memo.embeddings[key] for key in keys])
    byte_count = memo.byte_count + len(computed) * (embeddings[0].nbytes + _ENTRY_OVERHEAD_BYTES)
    if byte_count <= _MAX_BYTES:
        memo.embeddings |= computed
        memo.byte_count = byte_count
    return embeddings


@lru_cache(maxsize=1)
def _get_memo(sweep_id: str) -> _Memo:
    """Return the sweep's memo, and release the previous sweep's."""
    return _Memo()

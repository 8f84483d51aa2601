"""Pillow's process-wide settings, which facelab changes only while it decodes an image."""

import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from PIL import Image

MAX_PIXELS = 250_000_000
_BLOCK_SIZE = 2**26  # glibc keeps smaller blocks for the thread that freed them
# Pillow warns about unusual metadata, and raises for corrupt pixels.
_IGNORE_PILLOW_WARNINGS = ("ignore", None, Warning, re.compile(r"PIL\."), 0)

_lock = threading.Lock()
_restore_stack = ExitStack()
_active_count = 0


@contextmanager
def configure_pillow() -> Iterator[None]:
    """Apply facelab's pixel limit, block size and warning filter until the last thread leaves the block."""
    global _active_count
    with _lock:
        if _active_count == 0:
            _restore_stack.enter_context(_override_settings())
        _active_count += 1
    try:
        yield
    finally:
        with _lock:
            _active_count -= 1
            if _active_count == 0:
                _restore_stack.close()


@contextmanager
def _override_settings() -> Iterator[None]:
    max_pixels, block_size = Image.MAX_IMAGE_PIXELS, Image.core.get_block_size()
    # `warnings.catch_warnings` would also discard the filters that other threads add meanwhile.
    filters: Any = warnings.filters
    filters.insert(0, _IGNORE_PILLOW_WARNINGS)
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    Image.core.set_block_size(_BLOCK_SIZE)
    try:
        yield
    finally:
        Image.MAX_IMAGE_PIXELS = max_pixels
        Image.core.set_block_size(block_size)
        with suppress(ValueError):  # the host has reset its filters
            filters.remove(_IGNORE_PILLOW_WARNINGS)

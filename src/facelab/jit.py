"""The Numba decorator for facelab's kernels."""

from collections.abc import Callable
from typing import Any

import numba


def compile_kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a `numba.njit(**options)` decorator that releases the GIL and caches the machine code.

    Where Numba finds no writable cache directory, as in a read-only container, each process
    compiles the kernel again.
    """

    def decorate_function(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(function, nogil=True, cache=True, **options)
        except RuntimeError:  # Numba has no narrower exception for "no locator available"
            return numba.njit(function, nogil=True, **options)

    return decorate_function

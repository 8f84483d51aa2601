"""Asking the CUDA driver for a GPU, which takes a fraction of the time that importing torch does."""

import ctypes
import sys
from functools import cache

_CUDA_SUCCESS = 0


@cache
def has_cuda_device() -> bool:
    """Return whether the driver is installed and this process may use one of its devices."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return driver.cuInit(0) == _CUDA_SUCCESS

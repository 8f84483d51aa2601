"""Telling Lightning's checkpoints from exported generators, which also end in .ckpt, without torch."""

import zipfile
from pathlib import Path


def is_lightning_checkpoint(path: Path) -> bool:
    """Return whether `path` is a ZIP file in the layout of `torch.save`."""
    try:
        with zipfile.ZipFile(path) as archive:
            return any(name.endswith("/data.pkl") for name in archive.namelist())
    except zipfile.BadZipFile, OSError, NotImplementedError, ValueError:
        return False

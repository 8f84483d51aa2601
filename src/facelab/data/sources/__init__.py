"""Sources of labeled faces."""

from facelab.data.sources.bundled import ORL

__all__ = ["ORL"]

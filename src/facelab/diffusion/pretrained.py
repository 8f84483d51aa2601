"""The prior that ships with facelab. `make prior` trains it, and packs it with this module."""

import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from facelab.diffusion.generator import Generator

PRIOR_PATH = Path(__file__).with_name("weights") / "prior.ckpt"


@cache
def load_shipped_prior() -> Generator:
    return Generator.load(PRIOR_PATH)


def pack_prior(prior: Generator) -> Generator:
    """Return `prior` without any image or guide network, with float16 weights and int8 templates."""
    assert prior.templates is not None
    weights = {
        name: array.astype(np.float16)
        for name, array in prior.weights.items()
        if not name.startswith("guide.")
    }
    templates = prior.templates * (np.iinfo(np.int8).max / np.abs(prior.templates).max(axis=1, keepdims=True))
    return replace(
        prior,
        weights=weights,
        templates=templates.round().astype(np.int8),
        seen_thumbnails=None,
        seen_faces=None,
    )


if __name__ == "__main__":
    pack_prior(Generator.load(Path(sys.argv[1]))).save(PRIOR_PATH)
    PRIOR_PATH.chmod(0o644)

"""`fit` on all of LFW from an empty cache, and grouping 100,000 embeddings.

python -m benchmarks.scale
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import measure_time, run_in_new_process

FACE_COUNT, IDENTITY_COUNT, FACES_PER_IMAGE = 100_000, 20_000, 2


def time_fit():
    from facelab.data.sources.lfw import get_lfw_root

    with tempfile.TemporaryDirectory() as directory:
        command = [Path(sys.executable).with_name("facelab"), "fit", get_lfw_root(), "-o", f"{directory}/lfw"]
        environment = os.environ | {"FACELAB_CACHE": directory}
        return measure_time(lambda: subprocess.check_output(command, text=True, env=environment))


def time_grouping():
    """Use synthetic embeddings with the mean impostor and genuine cosines of SFace."""
    from facelab.data.embeddings import Embeddings
    from facelab.features import SFace
    from facelab.features.base import normalize_rows
    from facelab.recognition.grouping import cluster_identities

    rng, impostor, genuine = (
        np.random.default_rng(0),
        SFace.score_model.impostor_mean,
        SFace.score_model.genuine_median,
    )
    labels = (IDENTITY_COUNT * rng.random(FACE_COUNT) ** 3).astype(int)
    mean, centers, noise = (
        normalize_rows(rng.standard_normal((count, 128), np.float32))
        for count in (1, IDENTITY_COUNT, FACE_COUNT)
    )
    vectors = (
        impostor**0.5 * mean + (genuine - impostor) ** 0.5 * centers[labels] + (1 - genuine) ** 0.5 * noise
    )
    embeddings = Embeddings(normalize_rows(vectors), np.ones(FACE_COUNT, np.float32))
    image_indices = np.arange(FACE_COUNT) // FACES_PER_IMAGE
    seconds, numbers = measure_time(lambda: cluster_identities(embeddings, SFace(), image_indices))
    return (
        seconds,
        f"{numbers.max():,} groups, of {(np.bincount(labels) > 1).sum():,} identities with several faces",
    )


if __name__ == "__main__":
    for function in (time_fit, time_grouping):
        seconds, summary, memory = run_in_new_process(function)
        print(f"{function.__name__}: {seconds:.0f} s, {memory:.2f} GB. {summary}")

"""From 1,000 images of LFW's 7 identities to their names, from the shell, start-up included."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, measure_time

PROBE_COUNT, SHOT_COUNT = 1000, 5


def time_identification(enroll, predict_command):
    """Return the seconds of `predict_command` and its accuracy. Enrollment is not timed."""
    from facelab.data.sources.lfw import LFW, get_lfw_root
    from facelab.data.splits.partition import sample_shot_mask
    from facelab.vision.alignment import Crop

    faces = LFW().load(Crop())
    gallery_mask = sample_shot_mask(faces, SHOT_COUNT, 0)
    probes = [get_lfw_root() / name for name in faces.names[~gallery_mask][:PROBE_COUNT]]
    with tempfile.TemporaryDirectory() as temporary_directory:
        gallery_directory, model_file = (Path(temporary_directory, name) for name in ("gallery", "model.npz"))
        for name in faces.names[gallery_mask]:
            (gallery_directory / name).parent.mkdir(parents=True, exist_ok=True)
            (gallery_directory / name).symlink_to(get_lfw_root() / name)
        enroll(gallery_directory, model_file)
        command = [*predict_command, model_file, *probes]
        seconds, output = measure_time(lambda: subprocess.check_output(command, text=True), repeats=2)
    primary_names = dict(line.split("\t")[:2] for line in reversed(output.splitlines()))
    return seconds, np.mean([primary_names[str(path)] == path.parent.name for path in probes])


def time_facelab():
    from facelab import Recognizer

    # The peers have no threshold either.
    command = [Path(sys.executable).with_name("facelab"), "predict", "--threshold=0"]
    return time_identification(lambda directory, file: Recognizer().fit(directory).save(file), command)


def time_peer(peer_name):
    from benchmarks import naming_peers

    command = [sys.executable, "-m", naming_peers.__name__, peer_name]
    return time_identification(partial(naming_peers.enroll, peer_name), command)


def compare_accuracies(accuracy, peer_accuracy):
    return accuracy >= peer_accuracy - 0.01, f"accuracy {accuracy:.1%} against {peer_accuracy:.1%}"


PEERS = {"OpenCV": partial(time_peer, "opencv"), "dlib": partial(time_peer, "dlib")}
ROWS = {"naming": Row(time_facelab, PEERS, compare_accuracies)}

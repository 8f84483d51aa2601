"""Every command, without a network, and with a new or a read-only home directory."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, TINY_OVERRIDES, copy_identities, get_data_overrides

from facelab.arguments import create_parser

pytestmark = pytest.mark.processes

UNSHARE = ["unshare", "--map-root-user", "--net", "--mount"]
MOUNT_READ_ONLY = (
    'for path in "$HOME" "$SOURCE"; do mount --bind -o ro "$path" "$path" || exit; done; exec "$@"'
)
# With telemetry on, ONNX Runtime first connects about 10 seconds after it starts.
START_TIMER_STEP = "import time; deadline = time.monotonic() + 15"
WAIT_STEP = "time.sleep(max(0, deadline - time.monotonic()))"
API_STEP = "import facelab; facelab.Recognizer().fit('gallery').predict('gallery')"
COMMANDS = [
    ["fit", "gallery", "-o", "team.facelab"],
    ["add", "team.facelab", "Ada", "new"],
    ["predict", "team.facelab", "gallery", "--draw", "marked", "--xmp"],
    ["remove", "team.facelab", "Ada"],
    ["info", "team.facelab"],
    ["verify", "new", "new"],
    ["find", "new", "--in", "gallery"],
    ["group", "gallery", "-o", "sorted"],
    ["embed", "gallery", "-o", "faces.npz"],
    ["train", *get_data_overrides("photos"), *TINY_OVERRIDES, "hydra.run.dir=trained"],
    ["sample", "trained/generator.ckpt", "-o", "samples", "-n", "1"],
    [
        "evaluate",
        "-m",
        *get_data_overrides("photos"),
        *TINY_OVERRIDES,
        "extractor=hog",
        "augment=true,false",
        "hydra.sweep.dir=sweep",
    ],
    ["report", "sweep"],
    ["cache"],
]


@pytest.fixture
def run_isolated(caltech_paths, image_directory, tmp_path):
    """Return a function that runs steps in one process, and returns their attempt counts and stderr."""
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"], check=False).returncode:
        pytest.skip("namespaces are not permitted")
    copy_identities(tmp_path / "gallery", {"allen": caltech_paths["allen"][:3]})
    copy_identities(tmp_path / "new", {"carmen": caltech_paths["carmen"][:1]})
    for name in ("home", "tmp"):
        (tmp_path / name).mkdir()
    # No opt-out is inherited: facelab must set its own.
    environment = {name: os.environ[name] for name in ("PATH", "FACELAB_DATA", "WANDB_MODE")}
    environment |= {"HOME": tmp_path / "home", "TMPDIR": tmp_path / "tmp", "SOURCE": ROOT / "src"}
    environment |= {"OMP_NUM_THREADS": "1"}

    def run_steps(steps, wrapper=()):
        command = [*UNSHARE, *wrapper, sys.executable, ROOT / "tests/run_isolated.py", json.dumps(steps)]
        process = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600
        )
        assert process.returncode == 0, process.stderr
        return json.loads((tmp_path / "attempts.json").read_bytes()), process.stderr

    return run_steps


def test_commands_attempt_no_connection_and_leave_only_the_cache(run_isolated, tmp_path):
    (subparsers,) = (action for action in create_parser()._actions if action.dest == "command")
    assert {command[0] for command in COMMANDS} == set(subparsers.choices)

    # The API goes first, so that it gains nothing from the command line's setup.
    attempt_counts, _ = run_isolated([API_STEP, START_TIMER_STEP, *COMMANDS, WAIT_STEP])
    assert attempt_counts == {"control": 1, "steps": 0}
    home_paths = {path.relative_to(tmp_path / "home") for path in (tmp_path / "home").rglob("*")}
    assert {path for path in home_paths if not path.is_relative_to(".cache/facelab")} == {Path(".cache")}


def test_commands_run_with_read_only_install_and_home(run_isolated, tmp_path):
    _, messages = run_isolated([API_STEP, *COMMANDS], wrapper=["sh", "-c", MOUNT_READ_ONLY, "sh"])
    assert not list((tmp_path / "home").iterdir())
    assert list(tmp_path.glob("tmp/facelab-*/generator/*/entry.npz"))
    assert not any(word in messages.lower() for word in ("read-only", "traceback", "matplotlib", "failed")), (
        messages
    )

import io
import os
import shutil
import subprocess
import sys
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from omegaconf import OmegaConf, grammar_parser

settings.register_profile(
    "quick",
    max_examples=30,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers share the cores
    os.environ.setdefault("OMP_NUM_THREADS", "1")

# The modules that call each function.
PLOTTING_FUNCTIONS = {
    "plot_assessment": ("reporting.report", "workflows.commands.train"),
    "plot_job": ("reporting.report", "reporting.summary"),
    "plot_losses": ("workflows.commands.train",),
    "plot_pairs": ("reporting.report", "reporting.summary"),
    "plot_sweep": ("reporting.summary",),
}


def pytest_addoption(parser):
    parser.addoption(
        "--kills", type=int, default=2, help="number of signals that the fault injection test sends"
    )


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """Point the cache and W&B's directories to a temporary directory, and set W&B offline."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FACELAB_CACHE", str(home / "cache"))
        patch.setenv("FACELAB_DATA", str(Path(os.environ.get("FACELAB_DATA", home / "data")).absolute()))
        patch.setenv("WANDB_MODE", "offline")
        for name in ("WANDB_DATA_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR"):
            patch.setenv(name, str(home / "wandb"))
        yield


@pytest.fixture(scope="session", autouse=True)
def cache_config_parsing():
    """Parse each YAML text and interpolation once, since Hydra composes about a thousand configs."""
    original_load = OmegaConf.load
    parse_yaml = cache(lambda text: original_load(io.StringIO(text)))

    def load_config(file):
        return deepcopy(parse_yaml(file.read())) if hasattr(file, "read") else original_load(file)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(OmegaConf, "load", staticmethod(load_config))
        for module in ("base", "_utils"):
            patch.setattr(f"omegaconf.{module}.parse", cache(grammar_parser.parse))
        yield


@pytest.fixture(autouse=True)
def stderr_logging():
    from facelab.console import log_to_stderr

    with log_to_stderr():
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FACELAB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def short_cnn_epochs(monkeypatch):
    """Lower the CNN's steps per epoch to 2, since `Recognizer.fit` trains it six times."""
    monkeypatch.setattr("facelab.features.cnn.CNN.min_steps_per_epoch", 2)


@pytest.fixture(autouse=True)
def stub_figures(request, monkeypatch):
    """Replace the plotting functions, which take most of a small job's time, with stubs.

    `@pytest.mark.figures` keeps all of them, and `@pytest.mark.figures("plot_sweep")` the named ones.
    """
    marker = request.node.get_closest_marker("figures")
    if marker:  # else it could reuse another test's job, which has no figures
        request.getfixturevalue("empty_cache")
    kept_names = (marker.args or PLOTTING_FUNCTIONS) if marker else ()
    for name, modules in PLOTTING_FUNCTIONS.items():
        if name not in kept_names:
            for module in modules:
                monkeypatch.setattr(f"facelab.{module}.{name}", lambda *_, **__: [])


@pytest.fixture
def empty_data_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("FACELAB_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


def _get_data_path_or_skip(*paths):
    """Return the first of `paths` below FACELAB_DATA, or skip the test if any of them is missing."""
    absolute_paths = [Path(os.environ["FACELAB_DATA"], path) for path in paths]
    if not all(path.exists() for path in absolute_paths):
        pytest.skip(f"FACELAB_DATA has no {' and '.join(paths)}")
    return absolute_paths[0]


@pytest.fixture(scope="session")
def lfw():
    return _get_data_path_or_skip("lfw_home/lfw_funneled", "models/face_detection_yunet_2023mar.onnx")


@pytest.fixture(scope="session")
def sface_model():
    return _get_data_path_or_skip("models/face_recognition_sface_2021dec_int8bq.onnx")


@pytest.fixture(scope="session")
def caltech():
    return _get_data_path_or_skip(
        "caltech",
        "models/face_detection_yunet_2023mar.onnx",
        "models/dlib_face_recognition_resnet_model_v1.dat",
        "models/face_recognition_sface_2021dec_int8bq.onnx",
    )


@pytest.fixture(scope="session")
def caltech_paths(caltech):
    """The image paths of each Caltech identity that has at least 15."""
    all_paths = {directory.name: sorted(directory.iterdir()) for directory in sorted(caltech.iterdir())}
    return {identity: paths for identity, paths in all_paths.items() if len(paths) >= 15}


@pytest.fixture(scope="session")
def orl():
    from facelab.data.sources.bundled import ORL
    from facelab.vision.alignment import Crop

    return ORL().load(Crop())


@pytest.fixture(scope="session")
def orl_subset(orl):
    """The 60 faces of ORL's first 6 identities."""
    return orl[:60]


@pytest.fixture
def image_directory(tmp_path):
    """`tmp_path/photos`, with 8 ORL images of each of `helpers.IDENTITIES`."""
    from helpers import write_identities

    return write_identities(tmp_path / "photos")


@dataclass
class CommandOutcome:
    exit_code: int
    out: str
    err: str

    @property
    def error_line(self):
        """The only line on stderr of a command that failed."""
        assert self.exit_code != 0
        (line,) = self.err.strip().splitlines()
        return line


@pytest.fixture
def facelab(tmp_path, monkeypatch, capsys):
    """Return a function that runs the command line in this process, with `tmp_path` as working directory."""
    from facelab.cli import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WANDB_MODE", "disabled")

    def run_command(*arguments, succeeds=True):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["facelab", *map(str, arguments)])
        exit_code = 0
        try:
            main()
        except SystemExit as system_exit:
            exit_code = system_exit.code or 0
        if isinstance(exit_code, str):
            print(exit_code, file=sys.stderr)
            exit_code = 1
        outcome = CommandOutcome(exit_code, *capsys.readouterr())
        assert (exit_code == 0) == succeeds, outcome
        return outcome

    return run_command


@pytest.fixture
def run_exiftool():
    if not shutil.which("exiftool"):
        pytest.skip("exiftool is not installed")

    def run_command(*arguments):
        command = ["exiftool", *map(str, arguments)]
        return subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout

    return run_command

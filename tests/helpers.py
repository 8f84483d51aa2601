"""Small inputs for tests, and readers for the commands' outputs."""

import csv
import json
import os
import shutil
import struct
import subprocess
import sys
from functools import cache
from pathlib import Path

from PIL import Image

from facelab.data.sources.bundled import ORL
from facelab.diffusion.config import GeneratorConfig, SamplingConfig
from facelab.diffusion.training import GeneratorTraining
from facelab.training.config import TrainerConfig
from facelab.training.devices import DeviceConfig
from facelab.vision.alignment import Crop

ROOT = Path(__file__).parents[1]
IDENTITIES = ("Ada", "Ben", "Cyd", "Dee")
TINY_TRAINING_CONFIG = {"epochs": 2, "min_steps_per_epoch": 3, "batch_size": 8, "size": [16, 16]}
TINY_NETWORK_CONFIG = {"features": 8, "multipliers": [1, 2]}
# One synthetic image for each training image, and a grid of 4 candidates.
SMALL_JOB_OVERRIDES = ["augmentation.min_per_person=0", "augmentation.amount=1", "grid=small"]
# The same, with the generator of `create_tiny_config`.
TINY_OVERRIDES = [
    *(f"diffusion.{key}={value}".replace(" ", "") for key, value in TINY_TRAINING_CONFIG.items()),
    *(f"diffusion.network.{key}={value}".replace(" ", "") for key, value in TINY_NETWORK_CONFIG.items()),
    *SMALL_JOB_OVERRIDES,
]

# W&B's offline log has LevelDB's format: blocks of fragments, which together form the records.
_LOG_HEADER_SIZE = 7
_LOG_BLOCK_SIZE = 32768
_FRAGMENT_HEADER = struct.Struct("<IHB")  # checksum, length, type
_FINAL_FRAGMENT_TYPES = (1, 4)  # FULL and LAST


def create_tiny_config(**changes):
    """Return the config of a generator that trains for 6 steps on 16×16 images."""
    network = GeneratorConfig().network | TINY_NETWORK_CONFIG
    return GeneratorConfig(**TINY_TRAINING_CONFIG | {"network": network} | changes)


def train_tiny_generator(faces, seed=0, callbacks=(), **changes):
    """Train a generator of `create_tiny_config(**changes)` on the CPU, or load it from the cache."""
    trainer = TrainerConfig(DeviceConfig("cpu"), create_callbacks=lambda: list(callbacks))
    training = GeneratorTraining(create_tiny_config(**changes), faces, seed, trainer)
    return training.get_generator(SamplingConfig(autoguidance=1))


@cache
def load_orl_images():
    """Return ORL as uint8, shape (40 identities, 10 images, 112, 92)."""
    return ORL().load(Crop(size=(112, 92))).images.reshape(40, 10, 112, 92)


def write_identities(directory, names=IDENTITIES, image_count=8, first_index=0):
    """Write ORL's identities from `first_index` on as `directory/NAME/INDEX.png`, and return `directory`."""
    for name, images in zip(names, load_orl_images()[first_index:], strict=False):
        (directory / name).mkdir(parents=True)
        for index, image in enumerate(images[:image_count]):
            Image.fromarray(image).save(directory / name / f"{index}.png")
    return directory


def copy_identities(directory, paths_by_identity):
    """Copy each identity's files to `directory/IDENTITY`, and return `directory`."""
    for identity, paths in paths_by_identity.items():
        (directory / identity).mkdir(parents=True, exist_ok=True)
        for path in paths:
            shutil.copyfile(path, directory / identity / path.name)
    return directory


def get_data_overrides(directory):
    """Return the overrides that select `directory` as the dataset, without auxiliary data."""
    return ["data=folder", f'data.root="{directory}"', "auxiliary=null"]


def predict_names(recognizer, images, **options):
    """Return the predicted name of each image's primary face."""
    return [matches[0].name for matches in recognizer.stream(images, **options)]


def build_script_command(name, *arguments):
    """Return the command line that runs `name`.py in the repository's root."""
    return [sys.executable, str(ROOT / f"{name}.py"), *map(str, arguments)]


def run_script(name, *arguments, **options):
    """Run `name`.py with the `subprocess.run` keywords in `options`, and assert that it succeeds."""
    command = build_script_command(name, *arguments)
    process = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert process.returncode == 0, process.stderr
    return process


def create_workspace(directory):
    """Create `directory`, and return `subprocess` keywords that run in it with its own FACELAB_CACHE."""
    directory.mkdir(exist_ok=True)
    return {"cwd": directory, "env": os.environ | {"FACELAB_CACHE": str(directory / "cache")}}


def read_csv(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_result(job_directory):
    return json.loads(Path(job_directory, "result.json").read_bytes())


def read_wandb_records(run_directory):
    """Return the protobuf records in the log of an offline W&B run."""
    from wandb.proto.wandb_internal_pb2 import Record

    (path,) = Path(run_directory).glob("run-*.wandb")
    content, offset = path.read_bytes(), _LOG_HEADER_SIZE
    records, record_bytes = [], b""
    while offset < len(content):
        if (remaining_size := -offset % _LOG_BLOCK_SIZE) < _FRAGMENT_HEADER.size:
            offset += remaining_size  # padding at the end of a block
        _, length, fragment_type = _FRAGMENT_HEADER.unpack_from(content, offset)
        offset += _FRAGMENT_HEADER.size
        record_bytes += content[offset : offset + length]
        offset += length
        if fragment_type in _FINAL_FRAGMENT_TYPES:
            records.append(Record.FromString(record_bytes))
            record_bytes = b""
    return records

"""`facelab fit` and `predict` from the shell with each extractor, on LFW's 250×250 images.

python -m benchmarks.commands [EXTRACTOR ...]
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import measure_time
from facelab.data.sources.lfw import MIN_BENCHMARK_IMAGES, get_lfw_root

EXTRACTORS = ("sface", "dlib", "fusion", "hog", "lbp", "pca", "cnn", "resnet")
IDENTITY_COUNT, SHOT_COUNT = 12, 5


def time_command(*arguments):
    command = [Path(sys.executable).with_name("facelab"), *arguments]
    return measure_time(lambda: subprocess.run(command, capture_output=True, check=True))[0]


def write_gallery(directory):
    albums = [sorted(path.iterdir()) for path in sorted(get_lfw_root().glob("*/"))]
    for paths in [paths for paths in albums if len(paths) >= MIN_BENCHMARK_IMAGES][:IDENTITY_COUNT]:
        (directory / paths[0].parent.name).mkdir(parents=True)
        for path in paths[:SHOT_COUNT]:
            shutil.copy(path, directory / path.parent.name)


def main(directory, extractors):
    write_gallery(directory / "gallery")
    probes, recognizer_file = sorted((get_lfw_root() / "George_W_Bush").iterdir()), directory / "team.facelab"
    print(f"--help: {time_command('--help'):.2f} s")
    for extractor in extractors:
        fit_seconds = time_command(
            "fit", directory / "gallery", "-o", recognizer_file, "--extractor", extractor
        )
        first_seconds = time_command("predict", recognizer_file, probes[0])
        seconds_per_image = (time_command("predict", recognizer_file, *probes) - first_seconds) / (
            len(probes) - 1
        )
        print(
            f"{extractor}: fit {fit_seconds:.1f} s, one image {first_seconds:.1f} s, "
            f"each further one {1000 * seconds_per_image:.1f} ms"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory), sys.argv[1:] or EXTRACTORS)

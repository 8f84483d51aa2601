"""Face detection on synthetic scans of four prints in four orientations, and its cost on ordinary images.

python -m benchmarks.scanned_pages CALTECH_DIRECTORY [SEED]
"""

import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from facelab.data.sources.lfw import MIN_BENCHMARK_IMAGES, get_lfw_root
from facelab.vision.decoding import convert_to_image, read_image
from facelab.vision.detection import detect_faces
from facelab.vision.geometry import transform_points

PAGE_COUNT = 20
ORDINARY_IMAGE_COUNT = 300
MAX_LANDMARK_ERROR = 0.15  # fraction of the face's width


class Layout(NamedTuple):
    print_length: int  # the longer side in pixels
    page_length: int = 1200
    background: str = "white"
    max_skew: float = 0  # degrees
    quarter_turns: tuple[int, ...] = (0, 1, 2, 3)


LAYOUTS = {
    "prints of 500 px": Layout(500),
    "prints of 250 px": Layout(250),
    "prints of 120 px": Layout(120),
    "skewed prints of 300 px on black": Layout(300, background="black", max_skew=10),
    "prints of 250 px without gaps": Layout(250, page_length=500),
    "one sideways print of 250 px": Layout(250, quarter_turns=(0, 0, 0, 1)),
    "the same without gaps": Layout(250, page_length=500, quarter_turns=(0, 0, 0, 1)),
}


def create_page(paths, layout, rng):
    """Return a page with a print in each quadrant, and the landmarks (5, 2) of each print's faces on it."""
    page = Image.new("RGB", (layout.page_length,) * 2, layout.background)
    expected_landmarks = []
    for quadrant, (path, quarter_turns) in enumerate(
        zip(paths, rng.permutation(layout.quarter_turns), strict=True)
    ):
        image = Image.open(path).convert("RGBA")
        scale = layout.print_length / max(image.size)
        degrees = 90 * quarter_turns + rng.uniform(-layout.max_skew, layout.max_skew)
        scaled = image.resize([round(scale * length) for length in image.size])
        rotated = scaled.rotate(degrees, Image.Resampling.BICUBIC, expand=True)
        center = (np.array(divmod(quadrant, 2)) + 0.5) * layout.page_length / 2
        page.paste(rotated, (center - np.array(rotated.size) / 2).round().astype(int).tolist(), rotated)
        cosine, sine = scale * np.cos(np.deg2rad(degrees)), scale * np.sin(np.deg2rad(degrees))
        transform = np.array([[cosine, sine, center[0]], [-sine, cosine, center[1]]])
        faces = detect_faces(read_image(path))
        expected_landmarks.append(
            [transform_points(face.landmarks - np.array(image.size) / 2, transform) for face in faces]
        )
    return page, expected_landmarks


def is_match(face, landmarks):
    return np.abs(face.landmarks - landmarks).mean() < MAX_LANDMARK_ERROR * min(face.box[2:])


def measure_pages(title, paths, layout, rng):
    """Print how many primary faces are found in the right orientation, and how many detections are false."""
    found_counts, false_count = [], 0
    for _ in range(PAGE_COUNT):
        page, expected_landmarks = create_page(rng.choice(paths, 4, replace=False), layout, rng)
        faces = detect_faces(convert_to_image(page))
        found_counts.append(
            sum(any(is_match(face, group[0]) for face in faces) for group in expected_landmarks)
        )
        all_landmarks = [landmarks for group in expected_landmarks for landmarks in group]
        false_count += sum(
            not any(is_match(face, landmarks) for landmarks in all_landmarks) for face in faces
        )
    print(
        f"{title}: {sum(found_counts)} of {4 * PAGE_COUNT} faces, {found_counts.count(4)} of {PAGE_COUNT} "
        f"complete pages, {false_count} other detections",
        flush=True,
    )


def measure_ordinary_images(title, paths):
    images = list(map(read_image, paths))
    detect_faces(images[0])  # loads the detector
    start_time = time.process_time()
    face_count = sum(len(detect_faces(image)) for image in images)
    milliseconds = 1000 * (time.process_time() - start_time) / len(images)
    print(f"{title}: {face_count} faces in {len(images)} images, {milliseconds:.2f} ms of CPU time each")


if __name__ == "__main__":
    rng = np.random.default_rng(int(sys.argv[2]) if sys.argv[2:] else 0)
    lfw_identities = [sorted(directory.iterdir()) for directory in sorted(get_lfw_root().iterdir())]
    datasets = {
        "Caltech": sorted(Path(sys.argv[1]).glob("*/*.jpg")),
        "LFW": [path for paths in lfw_identities if len(paths) >= MIN_BENCHMARK_IMAGES for path in paths],
    }
    for name, paths in datasets.items():
        measure_ordinary_images(name, rng.choice(paths, ORDINARY_IMAGE_COUNT, replace=False))
        for layout_name, layout in LAYOUTS.items():
            measure_pages(f"{name}, {layout_name}", paths, layout, rng)

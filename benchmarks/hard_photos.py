"""Ten Caltech identities, enrolled from five images each, in other images that are degraded.

python -m benchmarks.hard_photos CALTECH_DIRECTORY [sface|dlib]
"""

import io
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from benchmarks.populations import CALTECH_RELATIVE
from facelab import Recognizer
from facelab.recognition.networks import DEFAULT_NETWORK, get_face_network
from facelab.vision.decoding import convert_to_image
from facelab.vision.detection import detect_faces
from facelab.vision.geometry import LANDMARK_TEMPLATE, estimate_similarity_transform, transform_points

ENROLLED_COUNT, GALLERY_IMAGES, PROBE_IMAGES = 10, slice(5), slice(10, 14)
# Polygons in the frame of the landmark template.
MASK = [[14, 68], [56, 60], [98, 68], [90, 104], [56, 122], [22, 104]]
LEFT_HALF_OF_SUNGLASSES = [[56, 44], [18, 42], [21, 60], [30, 65], [47, 64], [54, 50], [56, 50]]
SUNGLASSES = LEFT_HALF_OF_SUNGLASSES + [[112 - x, y] for x, y in reversed(LEFT_HALF_OF_SUNGLASSES)]


def occlude_face(image, polygon, color):
    face, image = detect_faces(convert_to_image(image))[0], image.copy()
    points = transform_points(
        np.array(polygon), estimate_similarity_transform(LANDMARK_TEMPLATE, face.landmarks)
    )
    ImageDraw.Draw(image).polygon(points.ravel().tolist(), color)
    return image


DEGRADATIONS = {
    "unchanged": lambda image: image,
    "tilted by 30°": lambda image: image.rotate(30, Image.Resampling.BICUBIC, expand=True),
    "upside down": lambda image: image.rotate(180),
    "a tenth of the light": lambda image: image.point(lambda value: round(value / 10)),
    "a twentieth": lambda image: image.point(lambda value: round(value / 20)),
    "behind a mask": lambda image: occlude_face(image, MASK, "#a8c8e0"),
    "behind sunglasses": lambda image: occlude_face(image, SUNGLASSES, "#0e0c0c"),
}


def compress_image(image):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=92)
    return Image.open(file)


def main(caltech_directory, extractor=DEFAULT_NETWORK):
    directories = [
        path for path in sorted(Path(caltech_directory).iterdir()) if path.name != CALTECH_RELATIVE
    ]
    albums = [paths for path in directories if len(paths := sorted(path.iterdir())) >= PROBE_IMAGES.stop]
    with tempfile.TemporaryDirectory() as gallery_directory:
        for paths in albums[:ENROLLED_COUNT]:
            (identity_directory := Path(gallery_directory, paths[0].parent.name)).mkdir()
            for path in paths[GALLERY_IMAGES]:
                shutil.copy(path, identity_directory)
        recognizer = Recognizer(get_face_network(extractor)).fit(gallery_directory)
    probes = [path for paths in albums for path in paths[PROBE_IMAGES]]
    labels = np.array([path.parent.name for path in probes])
    genuine_count = np.isin(labels, recognizer.people).sum()
    for title, degrade in DEGRADATIONS.items():
        results = recognizer.stream([compress_image(degrade(Image.open(path))) for path in probes])
        names = np.array([matches[0].name for matches in results])
        wrong_count = np.sum((names != labels) & np.isin(names, recognizer.people))
        print(
            f"{title}: {np.sum(names == labels)} of {genuine_count} identified; "
            f"{wrong_count} wrong names, among those and {len(probes) - genuine_count} impostors"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])

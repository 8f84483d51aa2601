"""The errors of the near-duplicate check: edited copies that it misses, and other images that it flags.

python -m benchmarks.near_duplicates CALTECH_DIRECTORY
"""

import io
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from facelab.data.duplicates.perceptual_hash import compute_perceptual_hash
from facelab.data.duplicates.search import Signatures, find_near_duplicates
from facelab.data.ingest.scanner import NEAR_DUPLICATE_SIGNATURES, Scanner
from facelab.data.sources.lfw import get_lfw_root, is_impostor
from facelab.vision.alignment import Crop
from facelab.vision.decoding import convert_to_image

SCANNER = Scanner(Crop("aligned"), signature_columns=NEAR_DUPLICATE_SIGNATURES)
MIN_IMAGES, EDITED_IMAGES = 5, 5  # of each identity


def crop_image(image):
    return image.crop(tuple(np.multiply((0.1, 0.05, 0.85, 0.92), image.size * 2).round()))


EDITS = {
    "mirrored": ImageOps.mirror,
    "cropped": crop_image,
    "both, at 2/3 size": lambda image: ImageOps.scale(ImageOps.mirror(crop_image(image)), 2 / 3),
}


def scan_as_jpeg(image):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=75)
    return SCANNER.scan_image(convert_to_image(Image.open(file)))


def match_references(query_rows, reference_rows):
    """Return whether the query matches any reference, for each kind of stored signature."""
    query, references = SCANNER.build_table(query_rows[:1]), SCANNER.build_table(reference_rows)
    portraits = [np.stack([row["portraits"] for row in query_rows])]
    queries = Signatures(query["hashes"], query["thumbnails"], query["images"], SCANNER.crop, portraits)
    hashes, thumbnails = references["hashes"], references["thumbnails"]
    perceptual_hashes = np.stack(list(map(compute_perceptual_hash, references["portraits"])))
    stored = {
        "faces": Signatures(hashes, thumbnails, references["images"], SCANNER.crop),
        "thumbnails": Signatures(hashes, thumbnails),
        "perceptual hashes": Signatures(hashes, perceptual_hashes=perceptual_hashes),
    }
    return {kind: len(find_near_duplicates(queries, signatures)) > 0 for kind, signatures in stored.items()}


def measure_errors(title, directories):
    match_counts, trial_counts = Counter(), Counter()
    for paths in (sorted(directory.iterdir()) for directory in directories):
        if len(paths) < MIN_IMAGES:
            continue
        images = [Image.open(path) for path in paths]
        scans = [SCANNER.scan_image(convert_to_image(image)) for image in images]
        references = [rows[0] for rows in scans]
        for index, image in enumerate(images):
            trials = {"another image": (scans[index], references[:index] + references[index + 1 :])}
            for name, edit in EDITS.items() if index < EDITED_IMAGES else ():
                trials[name] = scan_as_jpeg(edit(image)), references
            for name, trial in trials.items():
                for kind, is_match in match_references(*trial).items():
                    match_counts[kind, name] += is_match
                    trial_counts[kind, name] += 1
    for (kind, name), trial_count in sorted(trial_counts.items()):
        print(f"{title}, by {kind}: {name} matched {match_counts[kind, name]} of {trial_count}")


if __name__ == "__main__":
    measure_errors("Caltech", sorted(Path(sys.argv[1]).iterdir()))
    impostors = [path for path in sorted(get_lfw_root().iterdir()) if is_impostor(path.name)]
    measure_errors("LFW", [path for path in impostors if len(list(path.iterdir())) < 20])

"""What `fit`, `verify` and `group` give by default, on identities that were not used to choose defaults.

python -m benchmarks.identification CALTECH_DIRECTORY [sface|dlib]
"""

import logging
import sys
from pathlib import Path

import numpy as np

from benchmarks import populations
from facelab.data.sources.lfw import get_lfw_root
from facelab.data.sources.pairs import LFWPairs
from facelab.recognition.networks import DEFAULT_NETWORK, get_face_network

LFW_GALLERY_SIZES = [(20, 1), (20, 2), (20, 5), (150, 1)]  # identities, and images of each
CALTECH_GALLERY_SIZES = [(12, 2), (12, 5)]
BLUR_SIGMA = 5  # pixels, in LFW's 250×250 images


def measure_pair_accuracy(lfw, network):
    """Return the percentage of LFW's pairs that `verify` decides correctly."""
    pairs = LFWPairs().load_pairs().pairs
    index_by_name = {name: index for index, name in enumerate(lfw.names.tolist())}
    first, second = np.array([index_by_name[name] for name in pairs.image_names.tolist()])[pairs.indices].T
    scores = populations.score_pairs(lfw.embeddings, first, second, network)
    return 100 * np.mean(populations.get_accepted_mask(scores, network) == pairs.is_genuine)


def main(caltech_directory, extractor=DEFAULT_NETWORK):
    logging.getLogger("facelab").setLevel(logging.ERROR)
    network = get_face_network(extractor)
    all_lfw = populations.embed_directory(get_lfw_root(), network)
    lfw = all_lfw[~populations.get_auxiliary_mask(all_lfw)]
    caltech = populations.embed_directory(Path(caltech_directory), network)
    caltech = caltech[caltech.people != populations.CALTECH_RELATIVE]
    for title, faces, sizes in (("LFW", lfw, LFW_GALLERY_SIZES), ("Caltech", caltech, CALTECH_GALLERY_SIZES)):
        for identity_count, shot_count in sizes:
            tpir, fpir = populations.measure_identification(faces, network, identity_count, shot_count)
            print(f"{title}, {identity_count} identities with {shot_count}: TPIR {tpir:.1f}, FPIR {fpir:.2f}")
    print(f"verify: accuracy {measure_pair_accuracy(all_lfw, network):.2f} on LFW's pairs")
    archives = [populations.sample_archive(lfw, seed) for seed in range(populations.DRAW_COUNT)]
    print(f"group: F1 {np.mean([populations.measure_grouping(faces, network)[0] for faces in archives]):.3f}")
    blurred_names = populations.select_images(lfw, 400, 2).names.tolist()
    populations.print_population_table(
        {
            "LFW": lfw,
            "East Asian names": populations.select_east_asian_names(all_lfw),
            "ORL": populations.embed_orl(network),
            "Caltech": caltech,
            "blurred LFW": populations.embed_blurred_lfw("blurred", blurred_names, BLUR_SIGMA, network),
        },
        network,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])

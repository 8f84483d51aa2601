"""Whether the prior copies its training images, and its defaults against alternatives.

    python -m benchmarks.prior [CHECKPOINT]

The defaults are compared on LFW's 55 auxiliary identities with 12 or more images, which `make prior` omits.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from facelab.augmentation.base import Resources
from facelab.augmentation.diffusion import Diffusion
from facelab.augmentation.geometric import Geometric
from facelab.classifiers.lssvm.estimator import LSSVM
from facelab.data.duplicates.registration import convert_to_portraits, match_portraits
from facelab.data.sources.lfw import LFWExternal
from facelab.data.splits.partition import sample_shot_mask
from facelab.diffusion.generator import Generator
from facelab.diffusion.pretrained import load_shipped_prior
from facelab.diffusion.request import SampleRequest
from facelab.evaluation.quality import find_nearest_neighbors
from facelab.features import HOG, LBP, Eigenfaces
from facelab.features.base import normalize_rows
from facelab.recognition.pipeline import Pipeline, fit_pipeline
from facelab.vision.alignment import Crop

SHOTS, SEEDS = (1, 5), (0,)
MIN_VALIDATION_IMAGES = 12
COPY_CHECK_COUNT = 300
VARIANTS = {  # the augmenter, and the changes to the sampling config
    "geometric": (Geometric(), {}),
    "prior": (Diffusion(), {}),
    "fraction=0.08": (Diffusion(fraction=0.08), {}),
    "fraction=0.5": (Diffusion(fraction=0.5), {}),
    "guidance=2.5": (Diffusion(), {"guidance": 2.5}),
}


def load_validation_faces():
    faces = LFWExternal().load(Crop("aligned"))
    return faces[np.bincount(faces.labels)[faces.labels] >= MIN_VALIDATION_IMAGES]


def compute_accuracies(augmenter, generator, faces, shots, seed):
    """Return the accuracy of HOG, LBP and PCA on the images that `shots` leaves out of training."""
    train_mask = sample_shot_mask(faces, shots, seed)
    train, validation = faces[train_mask], faces[~train_mask]
    resources, accuracies = Resources(seed, generator=generator, generator_faces=train), []
    for embedder in (HOG(), LBP(), Eigenfaces()):
        model = fit_pipeline(
            Pipeline(embedder, LSSVM(C=10, gamma="distance", class_weight="balanced"), augmenter),
            train,
            resources,
        ).model
        predictions = model.find_best_matches(model.embedder.transform(validation.images))[0]
        accuracies.append(np.mean(predictions == validation.people))
    return accuracies


def check_for_copies(prior):
    """Print how near the samples of its own training identities are to the training images."""
    auxiliary = LFWExternal().load(Crop("aligned"))
    train_mask = np.isin(auxiliary.hashes, prior.seen_hashes)
    rng, train = np.random.default_rng(0), auxiliary.images[train_mask]
    labels = rng.choice(len(prior.people), COPY_CHECK_COUNT, replace=False)
    samples = prior.sample(
        SampleRequest(labels, embeddings=normalize_rows(prior.templates[labels].astype(np.float32)))
    )
    unseen = rng.permutation(auxiliary.images[~train_mask])[:COPY_CHECK_COUNT]
    train_portraits, train_features = convert_to_portraits(train), HOG().transform(train)
    for title, images in (("samples", samples), ("unseen real images", unseen)):
        copy_count = len(
            {query for query, *_ in match_portraits(convert_to_portraits(images), train_portraits)}
        )
        distances = find_nearest_neighbors(HOG().transform(images), train_features)[1]
        print(
            f"{title}: {copy_count} of {len(images)} are near-duplicates; HOG distance to the nearest "
            f"training image: minimum {distances.min():.2f}, median {np.median(distances):.2f}"
        )


if __name__ == "__main__":
    prior = Generator.load(Path(sys.argv[1])) if sys.argv[1:] else load_shipped_prior()
    faces = load_validation_faces()
    assert not set(faces.classes) & set(prior.people), "the prior was trained on the validation identities"
    check_for_copies(prior)
    for shots in SHOTS:
        for name, (augmenter, sampling) in VARIANTS.items():
            generator = replace(prior, sampling=replace(prior.sampling, **sampling))
            scores = [compute_accuracies(augmenter, generator, faces, shots, seed) for seed in SEEDS]
            hog, lbp, pca = np.mean(scores, axis=0)
            print(f"{shots} shots, {name}: HOG {hog:.1%}, LBP {lbp:.1%}, PCA {pca:.1%}", flush=True)

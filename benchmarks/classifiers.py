"""The comparison behind the default classifier, on validation folds of LFW's training images.

python -m benchmarks.classifiers

Each fold is scored with the grid point that is best on the other four, so a larger grid has no unfair
advantage. Seconds are the CPU time of one search, without the final fit, as a mean over extractors and seeds.
"""

import time
from typing import NamedTuple

import numpy as np
from hydra import compose, initialize_config_module
from hydra.utils import instantiate
from omegaconf import OmegaConf

from facelab import SVMGridSearch
from facelab.augmentation.base import Augmenter, Resources
from facelab.augmentation.geometric import Geometric, NoAugmentation
from facelab.data.dataset import Dataset
from facelab.data.sources.lfw import LFW
from facelab.data.splits.partition import assign_folds, build_folds
from facelab.features import HOG, LBP, Eigenfaces
from facelab.recognition.training_set import TrainingSet

FOLD_COUNT = 5
OVERRIDES = {
    "one-vs-one, grid=paper": ["classifier.multiclass=ovo", "grid=paper"],
    "one-vs-rest": ["classifier.multiclass=ovr"],
    "lssvm": ["classifier=lssvm"],
}


class Condition(NamedTuple):
    min_faces: int
    shots: int | None
    augmenter: Augmenter
    seed_count: int


CONDITIONS = {
    "62 identities, 5 shots": Condition(20, 5, NoAugmentation(), 3),
    "7 identities, all images": Condition(70, None, NoAugmentation(), 3),
    "62 identities, all images": Condition(20, None, NoAugmentation(), 1),
    "7 identities, all images, geometric": Condition(70, None, Geometric(), 1),
    "62 identities, 5 shots, geometric": Condition(20, 5, Geometric(), 1),
}


def create_search(overrides, folds, transformer):
    """Return the search of `evaluate` under `overrides`, without its final fit."""
    with initialize_config_module("facelab.conf", version_base="1.3"):
        config = OmegaConf.to_container(compose("config", overrides).classifier, resolve=True)
    grid = config.pop("grid")
    return SVMGridSearch(grid, folds, estimator=instantiate(config), transformer=transformer, refit=False)


def compute_nested_accuracy(search):
    scores = np.array([search.cv_results_[f"split{index}_test_score"] for index in range(FOLD_COUNT)])
    best_indices = (scores.sum(axis=0) - scores).argmax(axis=1)
    return scores[np.arange(FOLD_COUNT), best_indices].mean()


def measure_classifiers(condition, seed):
    """Return accuracy and CPU seconds, with shape (3 extractors, len(OVERRIDES), 2)."""
    train = Dataset(LFW(condition.min_faces), seed, shots=condition.shots).split().train
    rows = TrainingSet.from_faces(train, condition.augmenter.make(train, Resources(seed)))
    folds = build_folds(assign_folds(train, FOLD_COUNT, seed), rows.origins[len(train) :])
    measurements = []
    for extractor in (HOG(), LBP(), Eigenfaces()):
        X, transformer = (
            (rows.images, extractor) if extractor.learns else (extractor.transform(rows.images), None)
        )
        for overrides in OVERRIDES.values():
            search, start_time = create_search(overrides, folds, transformer), time.process_time()
            search.fit(X, rows.people)
            measurements.append((compute_nested_accuracy(search), time.process_time() - start_time))
    return np.reshape(measurements, (-1, len(OVERRIDES), 2))


if __name__ == "__main__":
    measure_classifiers(Condition(70, 5, NoAugmentation(), 1), 0)  # compiles the solvers
    print(f"| HOG / LBP / PCA (%), CPU time | {' | '.join(OVERRIDES)} |")
    for name, condition in CONDITIONS.items():
        means = np.mean(
            [measure_classifiers(condition, seed) for seed in range(condition.seed_count)], axis=0
        )
        cells = [
            f"{' / '.join(f'{100 * accuracy:.1f}' for accuracy in accuracies)}, {seconds.mean():.1f} s"
            for accuracies, seconds in means.transpose(1, 2, 0)
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)

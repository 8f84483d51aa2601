"""What a leak does to Daly et al.'s experiment. This is not how facelab evaluates.

    python -m benchmarks.pooling

A generator is trained on all of LFW-7, and its samples are pooled with the real images before the split.
"""

import numpy as np
from sklearn.model_selection import train_test_split

from benchmarks.presets import load_preset
from benchmarks.search import GRID
from facelab import SVMGridSearch
from facelab.data.sources.lfw import LFW
from facelab.diffusion.request import SampleRequest
from facelab.diffusion.training import GeneratorTraining
from facelab.features import HOG, LBP, Eigenfaces
from facelab.vision.alignment import Crop
from facelab.vision.geometry import resize_images

SAMPLE_COUNT = 644  # half as many as there are real images, as in `experiment=daly2025`


def main():
    config, sampling = load_preset("paper")
    real = LFW().load(Crop("fixed", (50, 37)))
    labels = np.resize(real.labels, SAMPLE_COUNT)
    samples = GeneratorTraining(config, real, 42).get_generator(sampling).sample(SampleRequest(labels, 42))
    X, y = np.concatenate([real.images, resize_images(samples, real.crop.size)]), np.r_[real.labels, labels]
    train, test = train_test_split(np.arange(len(y)), test_size=0.25, random_state=42)
    is_real = test < len(real)
    for extractor in (HOG(), Eigenfaces(), LBP()):
        is_correct = (
            SVMGridSearch(GRID, transformer=extractor).fit(X[train], y[train]).predict(X[test]) == y[test]
        )
        real_accuracy, synthetic_accuracy = is_correct[is_real].mean(), is_correct[~is_real].mean()
        print(
            f"{extractor}: {is_correct.mean():.1%} (real {real_accuracy:.1%}, synthetic "
            f"{synthetic_accuracy:.1%})"
        )


if __name__ == "__main__":
    main()

"""How `fit_pipeline` treats synthetic rows in folds and fits."""

from dataclasses import replace

import numpy as np
import pytest

from facelab.augmentation.base import Resources
from facelab.augmentation.geometric import Flip, Geometric
from facelab.classifiers.svm.estimator import SVM
from facelab.features import HOG, Eigenfaces, Fusion
from facelab.recognition.pipeline import Pipeline, SearchConfig, fit_pipeline


class SymmetricHOG(HOG):
    def transform(self, X):
        return super().transform(X) + super().transform(X[:, :, ::-1])


def test_synthetic_copies_do_not_inflate_fold_scores_of_random_labels(orl_subset):
    shuffled = orl_subset[np.random.default_rng(0).permutation(60)]
    shuffled.people[:] = orl_subset.people
    result = fit_pipeline(
        Pipeline(SymmetricHOG(), SVM(), Flip()), shuffled, Resources(), search=SearchConfig({"C": [100]})
    )
    assert result.search.best_score_ < 0.4  # a copy left in the training rows would make it 1


def test_synthetic_copies_do_not_change_discriminant_penalty(orl_subset):
    shuffled = orl_subset[np.random.default_rng(0).permutation(60)]
    shuffled.people[:] = orl_subset.people
    pipelines = [
        Pipeline(Fusion([0.001, 10]), SVM(), augmenter)
        for augmenter in (Flip(), Geometric(amount=1, min_per_person=0))
    ]
    for pipeline in pipelines:
        assert fit_pipeline(pipeline, shuffled, Resources()).model.matcher.projection.alpha_ == 10


@pytest.mark.parametrize("search", [None, SearchConfig({"C": [10]})])
def test_synthetic_only_pipeline_fits_no_real_image(orl_subset, search):
    mirrored = replace(orl_subset, images=orl_subset.images[:, :, ::-1])
    actual = fit_pipeline(
        Pipeline(Eigenfaces(8), SVM(C=10), Flip(keep_real=False)), orl_subset, Resources(), search=search
    ).model
    expected = fit_pipeline(Pipeline(Eigenfaces(8), SVM(C=10)), mirrored, Resources()).model
    np.testing.assert_allclose(
        *(
            model.matcher.compute_scores(model.embedder.transform(orl_subset.images))
            for model in (actual, expected)
        ),
        atol=1e-3,
    )


def test_synthetic_rows_count_by_their_weight(orl_subset):
    def fit_and_score(*augmenter):
        model = fit_pipeline(
            Pipeline(HOG(), SVM(gamma=0.05, tol=1e-6, break_ties=True), *augmenter),
            orl_subset[::2],
            Resources(),
        ).model
        return model.matcher.compute_scores(model.embedder.transform(orl_subset.images[1::2]))

    real_only, low_weight, full_weight = (
        fit_and_score(),
        fit_and_score(Flip(weight=1e-6)),
        fit_and_score(Flip()),
    )
    assert np.median(np.abs(low_weight - real_only)) < 1e-4 < np.median(np.abs(full_weight - real_only))

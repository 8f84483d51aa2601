import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.feature import hog, local_binary_pattern
from skimage.filters import gabor
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge, RidgeCV

from facelab.features import HOG, LBP, Eigenfaces, Gabor
from facelab.features.discriminant import solve_ridge
from facelab.features.fusion import MirroredDescriptors
from facelab.vision.geometry import resize_images

image_sizes = st.tuples(st.integers(27, 70), st.integers(27, 70))
cell_sizes = st.tuples(st.integers(1, 9), st.integers(1, 9))


def create_test_images(orl_subset, size):
    noise = np.random.default_rng(0).integers(0, 256, (1, *size), np.uint8)
    return np.concatenate([resize_images(orl_subset.images[:2], size), noise, np.full_like(noise, 200)])


@given(image_sizes, st.integers(1, 20), cell_sizes, st.tuples(st.integers(1, 3), st.integers(1, 3)))
def test_hog_matches_skimage(orl_subset, size, orientations, cell, block):
    images = create_test_images(orl_subset, size)
    expected = [hog(image, orientations, cell, block) for image in images]
    np.testing.assert_allclose(HOG(orientations, cell, block).transform(images), expected, atol=1e-5)


@given(
    image_sizes,
    st.sampled_from([4, 8, 12, 16]),
    st.sampled_from([1, 1.5, 2, 3]),
    cell_sizes,
    st.sampled_from(["uniform", "nri_uniform"]),
)
def test_lbp_matches_skimage(orl_subset, size, points, radius, cell, method):
    images, extractor = create_test_images(orl_subset, size), LBP(points, radius, cell, method)
    codes = np.array([local_binary_pattern(image, points, radius, method) for image in images]).astype(int)
    np.testing.assert_array_equal(extractor.compute_codes(images), codes)
    bin_count = points + 2 if method == "uniform" else points * (points - 1) + 3
    last_cell = codes[0, : size[0] // cell[0] * cell[0], : size[1] // cell[1] * cell[1]][
        -cell[0] :, -cell[1] :
    ]
    expected = np.sqrt(np.bincount(last_cell.ravel(), minlength=bin_count) / last_cell.size)
    np.testing.assert_allclose(extractor.transform(images)[0, -bin_count:], expected, atol=1e-6)


def test_gabor_approximates_skimage_filters(orl_subset):
    image = np.log(orl_subset.images[0] + 0.15 * orl_subset.images[0].mean() + 1)
    options = {"sigma_x": 0.57 * 7, "sigma_y": 0.57 * 7, "n_stds": 4}
    energy = np.array(
        [np.hypot(*gabor(image - image.mean(), 1 / 7, k * np.pi / 8, **options)) for k in range(8)]
    )
    pooled = energy.reshape(8, 16, 4, 12, 4).mean(axis=(2, 4))[:, 3:-3, 3:-3]
    actual = np.square(Gabor(7).transform(orl_subset.images[:1])).reshape(8, 16, 12)[:, 3:-3, 3:-3]
    np.testing.assert_allclose(actual / actual.sum(axis=0), pooled / pooled.sum(axis=0), atol=0.02)


@pytest.mark.parametrize(("size", "components"), [((64, 48), 20), ((10, 8), 20), ((64, 48), 0.9)])
@pytest.mark.parametrize("whiten", [True, False])
def test_eigenfaces_matches_sklearn_pca(orl, size, components, whiten):
    images = resize_images(orl.images[:120], size)
    flat = images.reshape(120, -1) / 255
    expected = PCA(components, whiten=whiten, svd_solver="full").fit(flat[:100]).transform(flat[100:])
    np.testing.assert_allclose(
        Eigenfaces(components, whiten).fit(images[:100]).transform(images[100:]), expected, atol=5e-3
    )


@pytest.mark.parametrize("distinct_count", [1200, 12])
def test_eigenfaces_lanczos_solver_matches_sklearn_pca(orl, distinct_count):
    crops = np.concatenate([orl.images[:, start : start + 40, 8:34] for start in (0, 8, 16)])
    images = crops[np.arange(1200) % distinct_count]
    rank = min(30, distinct_count - 1)
    expected = PCA(rank, whiten=True, svd_solver="full").fit_transform(images.reshape(1200, -1) / 255)
    np.testing.assert_allclose(Eigenfaces(30).fit_transform(images), expected, atol=5e-3)


def test_eigenfaces_caps_component_count_at_rank(orl_subset):
    assert Eigenfaces(150).fit_transform(np.repeat(orl_subset.images[:5], 3, axis=0)).shape == (15, 4)


def test_solve_ridge_matches_sklearn_weights_and_alpha(orl_subset):
    X, targets, alphas = (
        HOG().transform(orl_subset.images),
        orl_subset.people[:, None] == orl_subset.classes,
        [0.01, 0.3, 10],
    )
    weights, bias, alpha = solve_ridge(X, targets, alphas)
    variance = X.var(axis=0).sum()
    assert alpha == pytest.approx(
        RidgeCV(np.multiply(alphas, variance)).fit(X, 1.0 * targets).alpha_ / variance
    )
    np.testing.assert_allclose(
        X @ weights + bias, Ridge(alpha * variance).fit(X, 1.0 * targets).predict(X), atol=1e-4
    )


def test_mirrored_descriptors_are_invariant_to_mirroring(orl_subset):
    images = resize_images(orl_subset.images[:3], (112, 84))
    np.testing.assert_array_equal(*(MirroredDescriptors().transform(x) for x in (images, images[:, :, ::-1])))

from dataclasses import replace

import numpy as np
import pytest
from helpers import train_tiny_generator
from hypothesis import given
from hypothesis import strategies as st

from facelab.augmentation.base import GeneratedSamples, Resources
from facelab.augmentation.borrowing import apply_donor_variation
from facelab.augmentation.diffusion import Diffusion, get_samples
from facelab.augmentation.donors import Donors
from facelab.augmentation.geometric import Flip, Geometric, NoAugmentation
from facelab.augmentation.identity_filter import filter_by_identity
from facelab.augmentation.warping import sample_affine_maps
from facelab.data.dataset import Split
from facelab.data.sources.bundled import ORL
from facelab.data.synthetic import SyntheticFaces
from facelab.diffusion.config import SamplingConfig
from facelab.evaluation.variation import measure_light_direction
from facelab.experiments.assessment import assess_generator
from facelab.vision.alignment import Crop

SMALL_AMOUNT = {"amount": 2, "min_per_person": 0}
AUGMENTERS = [
    Flip(),
    Geometric(**SMALL_AMOUNT),
    Donors(**SMALL_AMOUNT),
    *(Diffusion(use=use, **SMALL_AMOUNT) for use in ("samples", "redraw", "borrow")),
]


@pytest.mark.parametrize("crop", [Crop(), Crop(size=(40, 32), color=True)], ids=["gray", "color"])
@pytest.mark.parametrize(
    "augmenter", AUGMENTERS, ids=lambda augmenter: getattr(augmenter, "use", augmenter.kind)
)
def test_augmenter_contract(augmenter, crop):
    train = ORL().load(crop)[:30]
    before, resources = train.images.copy(), Resources()
    if "generator" in augmenter.needs:
        resources = Resources(generator=train_tiny_generator(train), generator_faces=train)
    augmenter = replace(augmenter, weight=0.5, keep_real=False)
    synthetic = augmenter.make(train, resources)
    assert (synthetic.images.dtype, synthetic.images.shape[1:], synthetic.weight, synthetic.keep_real) == (
        np.uint8,
        crop.shape,
        0.5,
        False,
    )
    np.testing.assert_array_equal(synthetic.people, train.people[synthetic.origins])
    np.testing.assert_array_equal(train.images, before)
    means = np.stack([train.images[train.people == identity].mean(axis=0) for identity in train.classes])
    closest = [
        np.square(means + means[:, :, ::-1] - 2.0 * image).reshape(3, -1).sum(axis=1).argmin()
        for image in synthetic.images
    ]
    assert (
        set(synthetic.people) == set(train.people)
        and np.mean(train.classes[closest] == synthetic.people) > 0.7
    )
    repeated, reseeded = (augmenter.make(train, replace(resources, seed=seed)).images for seed in (0, 1))
    np.testing.assert_array_equal(repeated, synthetic.images)
    assert np.array_equal(reseeded, repeated) == isinstance(augmenter, Flip)


def test_no_augmentation_keeps_real_images(orl_subset):
    synthetic = NoAugmentation(keep_real=False).make(orl_subset, Resources())
    assert not len(synthetic) and synthetic.keep_real


@given(st.floats(0.5, 9), st.integers(0, 40), st.integers(0, 99))
def test_origins_match_amount_and_rotate_through_images(orl_subset, amount, minimum, seed):
    origins = Geometric(amount=amount, min_per_person=minimum, balance=0).assign_origins(
        orl_subset[:23], seed
    )[0]
    assert abs(len(origins) - max(amount * 23, minimum * 3)) <= 1.5
    assert np.ptp(np.bincount(origins, minlength=23)[:10]) <= 1


def test_min_per_person_is_capped_but_amount_is_not(orl_subset):
    assert len(Geometric(amount=1, min_per_person=10_000).assign_origins(orl_subset, 0)[0]) == 7500
    assert len(Geometric(amount=200, min_per_person=0).assign_origins(orl_subset, 0)[0]) == 12_000


def test_balance_distributes_images_equally(orl_subset):
    origins = Geometric(amount=3, min_per_person=0, balance=1).assign_origins(orl_subset[:23], 0)[0]
    assert np.bincount(orl_subset.labels[origins]).tolist() == [23, 23, 23]


@pytest.mark.parametrize("method", [Flip(), Geometric(amount=3, min_per_person=0, strength=0.1)])
def test_origins_identify_the_source_images(orl_subset, method):
    synthetic = method.make(orl_subset, Resources())
    candidates = np.concatenate([orl_subset.images, orl_subset.images[:, :, ::-1]]).astype(int)
    closest = np.array([np.abs(candidates - image).sum(axis=(1, 2)).argmin() for image in synthetic.images])
    np.testing.assert_array_equal(closest % 60, synthetic.origins)
    assert (closest >= 60).mean() > 0.5


def test_identity_filter_replaces_rejected_images(orl_subset):
    train, held_out = orl_subset[::2], orl_subset[1::2]
    images = np.concatenate([held_out.images[:15], np.roll(held_out.images, 5, axis=0)[15:]])
    synthetic = SyntheticFaces(images, train.people, np.arange(30))
    filtered = filter_by_identity(synthetic, train)
    assert filtered.origins.tolist() == list(range(30)) and filtered.filter_pass_rate == 0.5
    images[1] = images[20]
    assert filter_by_identity(synthetic, train).origins[:5].tolist() == [0, 0, 2, 3, 4]


@pytest.mark.parametrize(
    "augmenter",
    [
        Donors(**SMALL_AMOUNT),
        Diffusion(**SMALL_AMOUNT),
        Diffusion(fraction=0.3, base="donors", **SMALL_AMOUNT),
    ],
)
def test_filtered_methods_add_as_many_images_as_the_control(orl_subset, augmenter):
    resources = Resources(generator=train_tiny_generator(orl_subset), generator_faces=orl_subset)
    synthetic, control = (
        augmentation.make(orl_subset, resources) for augmentation in (augmenter, Geometric(**SMALL_AMOUNT))
    )
    assert sorted(synthetic.people) == sorted(control.people) and 0 < synthetic.filter_pass_rate <= 1


def test_fraction_leaves_the_other_images_to_the_base_method(orl_subset):
    resources = Resources(generator=train_tiny_generator(orl_subset), generator_faces=orl_subset)
    synthetic, control = (
        augmentation.make(orl_subset, resources)
        for augmentation in (Diffusion(fraction=0.25, **SMALL_AMOUNT), Geometric(**SMALL_AMOUNT))
    )
    control_images = {image.tobytes() for image in control.images}
    is_generated = np.array([image.tobytes() not in control_images for image in synthetic.images])
    assert np.unique(synthetic.people[is_generated], return_counts=True)[1].tolist() == [5] * 6


def test_unwarped_samples_equal_generator_output(orl_subset):
    resources = Resources(generator=train_tiny_generator(orl_subset), generator_faces=orl_subset)
    method = Diffusion(strength=0, **SMALL_AMOUNT)
    samples = orl_subset.crop.convert_images(get_samples(resources, method.assign_origins(orl_subset, 0)[0]))
    synthetic = method.make(orl_subset, resources).images
    assert len(synthetic) and {image.tobytes() for image in synthetic} <= {
        image.tobytes() for image in samples
    }


def test_borrowing_transfers_lighting_and_pose_but_not_identity(orl_subset):
    face, other, ramp = orl_subset.images[0], orl_subset.images[10], np.linspace(0.5, 1, 48)
    identity_maps = list(sample_affine_maps(2, face.shape, 0, 0))
    relit = apply_donor_variation(face, np.uint8([other * ramp, other * ramp[::-1]]), identity_maps)
    assert measure_light_direction(relit)[0] > measure_light_direction(relit)[1] + 0.15
    shifted = np.array([np.roll(face, step, axis=1) for step in (2, -2)])
    distances = np.abs(
        apply_donor_variation(face, shifted, identity_maps)[:, None] - shifted.astype(int)
    ).mean(axis=(2, 3))
    assert distances.argmin(axis=1).tolist() == [0, 1]
    assert np.corrcoef(relit.mean(axis=0).ravel(), [face.ravel(), other.ravel()])[0, 1:].argmax() == 0


def test_assessment_detects_copies_and_noise(orl_subset):
    split = Split(orl_subset[::2], orl_subset[1::2])

    def measure_quality(images):
        faces = SyntheticFaces(images, split.train.people, np.arange(30), keep_real=False)

        return assess_generator(GeneratedSamples("", {}, faces), split).summary.quality

    copy_quality = measure_quality(split.train.images)
    noise_quality = measure_quality(
        np.random.default_rng(0).integers(0, 256, split.train.images.shape, np.uint8)
    )
    assert copy_quality["identity"] == 1 and copy_quality["novelty"] < 0.01
    assert (
        copy_quality["accuracy_hog"]
        == copy_quality["real_accuracy_hog"]
        > 0.9
        > 0.5
        > noise_quality["accuracy_hog"]
    )
    assert noise_quality["identity"] < 0.4 and noise_quality["kid"] > copy_quality["kid"] + 0.1


def test_samples_are_cached_by_sampler_and_seed(orl_subset, empty_cache):
    generator = train_tiny_generator(orl_subset)
    requests = [("dpmpp", 0), ("dpmpp", 0), ("ddpm", 0), ("dpmpp", 1)]
    images = [
        get_samples(
            Resources(
                seed, generator=replace(generator, sampling=SamplingConfig(name)), generator_faces=orl_subset
            ),
            np.arange(9),
        )
        for name, seed in requests
    ]
    assert [np.array_equal(images[0], other) for other in images[1:]] == [True, False, False]
    assert len(list(empty_cache.glob("samples/*"))) == 3

"""The shipped prior, and the generators that derive from it."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import TINY_NETWORK_CONFIG, copy_identities, read_result
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from facelab.augmentation.base import Resources
from facelab.augmentation.diffusion import Diffusion
from facelab.augmentation.geometric import Geometric
from facelab.data.sources.directory import DirectorySource
from facelab.data.sources.lfw import is_impostor
from facelab.diffusion.compatibility import find_shared_identities
from facelab.diffusion.embeddings import create_request, embed_faces
from facelab.diffusion.generator import Generator
from facelab.diffusion.new_identities import MAX_COSINE, sample_identity_embeddings
from facelab.diffusion.pretrained import PRIOR_PATH, load_shipped_prior
from facelab.features.base import normalize_rows

pytestmark = pytest.mark.usefixtures("sface_model")

FEW_SAMPLES = ["augmentation.min_per_person=3", "augmentation.amount=1", "diffusion.sampling.steps=2"]


@pytest.fixture(scope="module")
def prior():
    return load_shipped_prior()


@pytest.fixture
def job(tmp_path, caltech_paths):
    """The overrides of a one-shot job on three Caltech identities."""
    directory = copy_identities(
        tmp_path / "data", {name: caltech_paths[name][:4] for name in list(caltech_paths)[:3]}
    )
    return [
        "data=folder",
        f'data.root="{directory}"',
        "data.shots=1",
        "augment=true",
        "assess=false",
        *FEW_SAMPLES,
    ]


def test_shipped_prior_is_small_and_holds_no_image(prior):
    assert PRIOR_PATH.stat().st_size <= 5_000_000
    assert prior.seen_thumbnails is None and prior.seen_faces is None
    assert not any(array.dtype == np.uint8 for array in prior.to_archive().arrays.values())


def test_shipped_prior_saw_no_benchmark_identity_or_impostor(prior, lfw):
    assert len(prior.people) > 4000 and not any(map(is_impostor, prior.people))
    assert max(len(list((lfw / name).iterdir())) for name in prior.people) < 12


def test_prior_samples_unseen_identities(prior, orl):
    faces = replace(orl[:80:10], crop=prior.crop)
    origins = np.arange(16) % 8
    samples = prior.sample(create_request(prior, faces, origins, seed=0))
    sample_embeddings = embed_faces(replace(faces[origins], images=samples))
    predictions = (sample_embeddings @ embed_faces(faces).T).argmax(axis=1)
    assert np.mean(predictions == origins) >= 0.5  # chance is 1 in 8


@pytest.mark.parametrize(("base", "fraction"), [("geometric", 0.25), ("donors", 0.5)])
def test_fraction_keeps_the_controls_image_count(prior, orl, base, fraction):
    train = orl[:30:10]
    generator = replace(prior, sampling=replace(prior.sampling, use_network=False))
    resources = Resources(generator=generator, generator_faces=train, auxiliary=orl[100:130])
    augmenter = Diffusion(min_per_person=8, fraction=fraction, base=base)
    mixed, control = augmenter.make(train, resources), Geometric(min_per_person=8).make(train, resources)
    np.testing.assert_array_equal(np.sort(mixed.people), control.people)
    assert len(augmenter.get_generated_samples(train, resources).faces.images) == 24 * fraction


@pytest.mark.parametrize("preset", ["prior", "gaussian"])
def test_evaluate_uses_shipped_prior_without_lfw(facelab, job, prior, tmp_path, preset):
    outcome = facelab("evaluate", *job, f"diffusion={preset}", "auxiliary=null", "hydra.run.dir=out")
    result = read_result(tmp_path / "out")
    assert result["method"] == preset and result["n_synthetic"] == 9
    assert result["generator"]["id"] == prior.id and "SFace" in outcome.out


def test_finetuning_starts_from_shipped_weights(facelab, job, prior, tmp_path):
    steps = ["diffusion.epochs=1", "diffusion.min_steps_per_epoch=2", "diffusion.batch_size=2"]
    facelab("train", *job, "diffusion=finetune", *steps, "hydra.run.dir=out")
    finetuned = Generator.load(tmp_path / "out/generator.ckpt")
    names = [name for name in prior.weights if name.startswith("network.")]
    before, after = (np.concatenate([g.weights[name].ravel() for name in names]) for g in (prior, finetuned))
    assert len(finetuned.people) == 3 and 0.99 < np.corrcoef(before, after)[0, 1] < 1 - 1e-6


def test_shared_identities_are_found_by_name_image_or_face(prior, lfw, tmp_path):
    name = next(name for name in prior.people if len(list((lfw / name).iterdir())) == 11)
    images = sorted((lfw / name).iterdir())
    copy_identities(
        tmp_path, {"same_image": images[:1], prior.people[0]: sorted((lfw / "Tony_Blair").iterdir())[:1]}
    )
    copy_identities(tmp_path, {"unseen": sorted((lfw / "Colin_Powell").iterdir())[:3]})
    (tmp_path / "same_face").mkdir()
    for image in images[1:5]:
        Image.open(image).resize((300, 300)).save(tmp_path / "same_face" / image.name)
    faces = DirectorySource(tmp_path, 1, 1).load(prior.crop)
    assert set(find_shared_identities(prior, faces, {})) == {prior.people[0], "same_image", "same_face"}


def test_overlapping_experiment_is_refused_the_shipped_prior(facelab, job, prior, tmp_path):
    next((tmp_path / "data").iterdir()).rename(tmp_path / "data" / prior.people[0])
    outcome = facelab("evaluate", *job, "diffusion=prior", "auxiliary=null", succeeds=False)
    assert f"it was trained on {prior.people[0]}" in outcome.err


def test_auxiliary_directory_gets_its_own_pretraining(facelab, job, caltech_paths, tmp_path):
    auxiliary = copy_identities(
        tmp_path / "auxiliary", {name: caltech_paths[name][:2] for name in list(caltech_paths)[3:6]}
    )
    network = [
        f"diffusion.network.{key}={value}".replace(" ", "") for key, value in TINY_NETWORK_CONFIG.items()
    ]
    steps = ["diffusion.epochs=1", "diffusion.min_steps_per_epoch=2"]
    facelab(
        "train", *job, "diffusion=prior", f'auxiliary="{auxiliary}"', *network, *steps, "hydra.run.dir=out"
    )
    assert Generator.load(tmp_path / "out/generator.ckpt").people == list(caltech_paths)[3:6]


@settings(max_examples=3)
@given(count=st.integers(1, 300), seed=st.integers(0, 1000))
def test_new_identities_are_apart_from_all_others(prior, count, seed):
    embeddings = sample_identity_embeddings(prior, count, seed)
    cosines = embeddings @ np.concatenate([embeddings, normalize_rows(prior.templates.astype(float))]).T
    np.testing.assert_allclose(cosines.diagonal(), np.ones(count), atol=1e-5)
    np.fill_diagonal(cosines, 0)
    assert cosines.max() < MAX_COSINE + 1e-5


def test_sample_identities_writes_an_auxiliary_directory(facelab, job, tmp_path):
    facelab("sample", "--identities", 3, "-n", 2, "-o", "new")
    assert [len(list(path.iterdir())) for path in (tmp_path / "new").iterdir() if path.is_dir()] == [2] * 3
    outcome = facelab("evaluate", *job, "augmentation=donors", "auxiliary=new", "hydra.run.dir=out")
    assert "no auxiliary data" not in outcome.err and read_result(tmp_path / "out")["n_synthetic"] == 9


def test_sample_from_images_writes_that_identity(facelab, caltech_paths, tmp_path):
    facelab(
        "sample", "--from", *next(iter(caltech_paths.values()))[:2], "--person", "Ada", "-n", 2, "-o", "out"
    )
    assert [Image.open(path).size for path in (tmp_path / "out/Ada").iterdir()] == [(48, 64)] * 2


def test_sample_from_image_without_face_is_an_error(facelab, caltech, tmp_path):
    Image.new("RGB", (300, 300), "gray").save(tmp_path / "wall.png")
    outcome = facelab("sample", "--from", "wall.png", "-o", "out", succeeds=False)
    assert "face" in outcome.err.splitlines()[-1] and not (tmp_path / "out").exists()

"""Nothing that learns may see an image outside the training set, however it was edited."""

from dataclasses import replace

import pytest
from helpers import (
    SMALL_JOB_OVERRIDES,
    copy_identities,
    get_data_overrides,
    train_tiny_generator,
    write_identities,
)
from PIL import Image, ImageOps

from facelab import FacelabError
from facelab.data.dataset import Dataset
from facelab.data.sources.directory import DirectorySource
from facelab.data.sources.external import load_auxiliary_faces, load_impostor_faces
from facelab.data.sources.lfw import LFWExternal, get_lfw_root, load_lfw_faces
from facelab.diffusion.compatibility import require_no_leak
from facelab.diffusion.generator import Generator
from facelab.vision.alignment import Crop

EDITS = {
    "mirrored": ImageOps.mirror,
    "cropped": lambda image: ImageOps.crop(image, 6),
    "both": lambda image: ImageOps.mirror(image.crop((8, 4, image.width - 3, image.height - 9))),
}
parametrize_edits = pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)


@parametrize_edits
def test_generator_rejects_edited_test_images_only(image_directory, tmp_path, edit):
    train_tiny_generator(Dataset(DirectorySource(image_directory)).split().train).save(tmp_path / "generator")
    generator = Generator.load(tmp_path / "generator")
    for path in list(image_directory.glob("*/*")):
        edit(Image.open(path)).save(path)
    train, test = Dataset(DirectorySource(image_directory)).split()
    require_no_leak(generator, train, {"test images": test})
    train, test = Dataset(DirectorySource(image_directory), seed=1).split()
    with pytest.raises(FacelabError, match="of the test images"):
        require_no_leak(generator, train, {"test images": test})


def test_generator_without_stored_faces_rejects_mirrored_test_images(image_directory):
    train, test = Dataset(DirectorySource(image_directory)).split()
    generator = replace(train_tiny_generator(train), seen_faces=None)
    for path in list(image_directory.glob("*/*")):
        ImageOps.mirror(Image.open(path)).save(path)
    train, test = Dataset(DirectorySource(image_directory)).split()
    require_no_leak(generator, train, {"test images": test})
    with pytest.raises(FacelabError, match="24 of the test images"):
        require_no_leak(generator, test, {"test images": train})


def test_images_excluded_by_shots_are_held_out(facelab, image_directory):
    train_tiny_generator(Dataset(DirectorySource(image_directory), shots=5).split().train).save(
        image_directory.with_name("five.ckpt")
    )
    common = ["evaluate", *get_data_overrides(image_directory), "tune=false", "augment=true"]
    facelab(*common, *SMALL_JOB_OVERRIDES, "generator=five.ckpt", "data.shots=6", "export=faces")
    for source in (["generator=five.ckpt"], ["augmentation=folder", "augmentation.root=faces/train"]):
        assert "that data.shots" in facelab(*common, *source, "data.shots=2", succeeds=False).error_line


@parametrize_edits
@pytest.mark.parametrize("load", [load_auxiliary_faces, load_impostor_faces])
def test_external_identity_with_edited_test_image_is_dropped(image_directory, tmp_path, load, edit):
    train, test = Dataset(DirectorySource(image_directory)).split()
    external_directory = write_identities(
        tmp_path / "others", ["Eve", "Flo", "Gus"], first_index=4, image_count=3
    )
    edit(Image.open(image_directory / test.names[0])).save(external_directory / "Gus/edited.png")
    assert load(external_directory, train, test).classes.tolist() == ["Eve", "Flo"]


@pytest.mark.parametrize("load", [load_auxiliary_faces, load_impostor_faces])
def test_lfw_identity_with_cropped_copy_in_user_data_is_dropped(lfw, tmp_path, monkeypatch, load):
    identities = ["Abdullah_Gul", "Adrien_Brody", "Al_Gore", "Al_Sharpton", "Alan_Greenspan"]
    paths = {identity: sorted((get_lfw_root() / identity).iterdir())[:2] for identity in identities}
    names = [f"{identity}/{path.name}" for identity in identities[2:] for path in paths[identity]]
    monkeypatch.setattr(LFWExternal, "load", lambda _, crop: load_lfw_faces(names, crop, names))
    directory = copy_identities(tmp_path / "own", {"Ada": paths[identities[0]], "Ben": paths[identities[1]]})
    Image.open(paths["Al_Gore"][0]).crop((30, 20, 230, 235)).save(directory / "Ada/cropped.jpg")
    assert load("lfw", DirectorySource(directory).load(Crop())).classes.tolist() == identities[3:]


def test_auxiliary_identity_with_edited_aligned_test_image_is_dropped(caltech_paths, tmp_path):
    names = list(caltech_paths)
    image_directory = copy_identities(
        tmp_path / "photos", {name: caltech_paths[name][:4] for name in names[:2]}
    )
    external_directory = copy_identities(
        tmp_path / "others", {name: caltech_paths[name][:2] for name in names[2:5]}
    )
    train, test = Dataset(DirectorySource(image_directory)).split()
    edited = ImageOps.mirror(Image.open(image_directory / test.names[0]).crop((70, 5, 420, 290)))
    edited.save(external_directory / names[4] / "edited.jpg")
    assert load_auxiliary_faces(external_directory, train, test).classes.tolist() == names[2:4]

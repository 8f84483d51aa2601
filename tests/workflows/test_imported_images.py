"""`export=`, and another generator's images through `augmentation=folder`."""

from pathlib import Path

import pytest
from helpers import copy_identities, get_data_overrides, read_csv, read_result
from PIL import Image, ImageEnhance, ImageOps

GEOMETRIC_OVERRIDES = [
    "augment=true",
    "augmentation=geometric",
    "augmentation.min_per_person=0",
    "grid=small",
]
EDITS = {
    "renamed": lambda image: image,
    "mirrored": ImageOps.mirror,
    "cropped": lambda image: ImageOps.crop(image, 3),
    "brightened": lambda image: ImageEnhance.Brightness(image).enhance(1.25),
}


def get_import_overrides(directory):
    return ["augment=true", "augmentation=folder", f"augmentation.root={directory}", "grid=small"]


def test_export_and_import_round_trip_keeps_folds_and_results(facelab, image_directory):
    common = ["evaluate", *get_data_overrides(image_directory)]
    for _ in range(2):  # an export replaces an earlier one
        facelab(*common, *GEOMETRIC_OVERRIDES, "export=faces", "hydra.run.dir=original")
    manifest = read_csv("faces/manifest.csv")
    assert sorted(Path("faces", row["image"]) for row in manifest) == sorted(Path("faces").glob("*/*/*"))
    test_names = [row["photo"] for row in manifest if row["split"] == "test"]
    assert test_names == [row["image"] for row in read_csv("original/predictions.csv")]

    output = facelab(*common, *get_import_overrides("faces/synthetic"), "hydra.run.dir=imported").out
    expected, actual = read_result("original"), read_result("imported")
    for key in ("n_synthetic", "accuracy", "validation_accuracy"):
        assert actual[key] == expected[key]
    quality = actual["generator"]["quality"]
    assert quality["identity"] > 0.9 and "augmentation=folder,geometric" in output
    assert quality["copies"] > 0.8 and quality["real_copies"] < 0.2

    Path("faces/train/Ada/user.jpg").write_text("a user's file")
    assert "user.jpg" in facelab(*common, "export=faces", succeeds=False).error_line


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_import_rejects_edited_test_image_but_not_training_image(facelab, image_directory, edit):
    common = [
        "evaluate",
        *get_data_overrides(image_directory),
        "tune=false",
        "assess=false",
        "recognizer=false",
    ]
    facelab(*common, "export=faces")
    for path in Path("faces/train").glob("*/*"):
        edit(Image.open(path)).save(path)
    facelab(*common, *get_import_overrides("faces/train"))
    edit(Image.open(min(Path("faces/test/Ben").iterdir()))).save("faces/train/Ben/leak.png")
    outcome = facelab(*common, *get_import_overrides("faces/train"), succeeds=False)
    assert "Ben/leak.png is Ben/" in outcome.error_line


def test_imported_duplicates_do_not_inflate_validation_accuracy(facelab, orl):
    for index, image in enumerate(orl.images[::10]):  # 40 identities under 2 labels, so chance is 0.5
        directory = Path("mixed", "AB"[index % 2])
        directory.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(directory / f"{index}.png")
    facelab(
        "evaluate",
        *get_data_overrides("mixed"),
        *GEOMETRIC_OVERRIDES,
        "augmentation.amount=4",
        "export=faces",
    )
    facelab(
        "evaluate",
        *get_data_overrides("mixed"),
        *get_import_overrides("faces/synthetic"),
        "hydra.run.dir=out",
    )
    assert read_result("out")["validation_accuracy"] < 0.75


def test_imported_uncropped_images_are_assessed_and_checked_for_leaks(facelab, caltech_paths, tmp_path):
    identities = ("allen", "carmen")
    real_directory = copy_identities(
        tmp_path / "real", {name: caltech_paths[name][:12] for name in identities}
    )
    copy_identities(tmp_path / "synthetic", {name: caltech_paths[name][12:] for name in identities})
    command = ["evaluate", *get_data_overrides(real_directory), *get_import_overrides("synthetic")]
    facelab(*command, "hydra.run.dir=out")
    quality = read_result("out")["generator"]["quality"]
    assert (quality["n_dlib"], quality["accuracy_hog"]) == (6, 1)
    assert quality["fd_dlib"] < 3 * quality["real_fd_dlib"]

    test_image = Image.open(real_directory / read_csv("out/predictions.csv")[0]["image"])
    ImageOps.mirror(ImageOps.crop(test_image, 12)).save("synthetic/allen/leak.jpg")
    assert "1 of the test images" in facelab(*command, succeeds=False).error_line

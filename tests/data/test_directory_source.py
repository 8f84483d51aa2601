import errno
import shutil

import pytest
from helpers import IDENTITIES, write_identities
from PIL import Image, ImageEnhance, ImageOps

from facelab import FacelabError
from facelab.data.dataset import Dataset
from facelab.data.ingest import scanner
from facelab.data.sources.directory import DirectorySource
from facelab.vision.alignment import Crop


def test_load_ignores_hidden_files_and_reports_unusable_ones(image_directory, capsys):
    expected = DirectorySource(image_directory).load(Crop())
    (image_directory / ".git").mkdir()
    (image_directory / "Ada" / ".DS_Store").write_bytes(b"x")
    (image_directory / "Ada" / "notes.txt").write_text("hello")
    (image_directory / "Ben" / "truncated.png").write_bytes(
        (image_directory / "Ben" / "0.png").read_bytes()[:500]
    )
    (image_directory / "Ben" / "2019").mkdir()
    (image_directory / "Ben" / "7.png").rename(image_directory / "Ben" / "2019" / "7.png")
    faces = DirectorySource(image_directory).load(Crop())
    assert sorted(zip(faces.people, faces.hashes, strict=True)) == sorted(
        zip(expected.people, expected.hashes, strict=True)
    )
    messages = capsys.readouterr().err
    assert "Ada/notes.txt" in messages and "Ben/truncated.png" in messages and "DS_Store" not in messages


def test_load_decodes_only_changed_files(image_directory, monkeypatch):
    before, decoded_paths = DirectorySource(image_directory).load(Crop()), []
    monkeypatch.setattr(
        scanner,
        "map_frames",
        lambda function, path, original_function=scanner.map_frames: (
            decoded_paths.append(path) or original_function(function, path)
        ),
    )
    changed_path = image_directory / "Ada" / "3.png"
    Image.open(changed_path).rotate(20).save(changed_path)
    after = DirectorySource(image_directory).load(Crop())
    assert decoded_paths == [changed_path]
    assert after.names[after.hashes != before.hashes].tolist() == ["Ada/3.png"]


@pytest.mark.parametrize("seed", range(5))
def test_split_keeps_reencoded_copies_together(image_directory, seed):
    for path in list(image_directory.glob("*/*.png")):
        Image.open(path).resize((69, 84)).save(path.with_suffix(".jpg"), quality=70)
    train, test = Dataset(DirectorySource(image_directory), seed).split()
    assert len(test) == 16
    assert not {name[:-4] for name in train.names} & {name[:-4] for name in test.names}


def test_load_reports_and_skips_image_with_two_labels(image_directory, capsys):
    shutil.copy(image_directory / "Ada" / "0.png", image_directory / "Ben" / "oops.png")
    assert len(DirectorySource(image_directory).load(Crop())) == 31
    assert "Ada/0.png, Ben/oops.png" in capsys.readouterr().err


def test_load_reports_identity_with_one_image(image_directory, capsys):
    for path in sorted((image_directory / "Dee").iterdir())[1:]:
        path.unlink()
    assert DirectorySource(image_directory).load(Crop()).classes.tolist() == list(IDENTITIES[:3])
    assert "Dee (1)" in capsys.readouterr().err


def test_load_rejects_flat_or_empty_directory_with_layout_hint(image_directory, tmp_path):
    (tmp_path / "empty").mkdir()
    for directory in (image_directory / "Ada", tmp_path / "empty"):
        with pytest.raises(FacelabError, match=r"photos/Ada/1\.jpg"):
            DirectorySource(directory).load(Crop())


@pytest.mark.parametrize(
    "text",
    [
        "image,split\nAda/0.png,train\nBen/0.png,train\nBen/1.png,test\n",
        "\ufeffSplit;Image;\r\nTrain ;Ada\\0.png;\r\ntrain;C:\\photos\\Ben\\0.png;x\r\n;;\r\nTEST;Ben/1.png;",
    ],
)
def test_split_file_accepts_spreadsheet_dialects(image_directory, tmp_path, text):
    (tmp_path / "split.csv").write_bytes(text.encode())
    train, test = Dataset(DirectorySource(image_directory), split_file=tmp_path / "split.csv").split()
    assert (train.names.tolist(), test.names.tolist()) == (["Ada/0.png", "Ben/0.png"], ["Ben/1.png"])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("Ada/0.png,test", "both train and test"),
        ("1.png,test", "could be"),
        ("Ada/1.png,dev", "train or test"),
        ("Cyd/1.png,test", "no training image"),
        ("Ada/copy.png,test", "copies"),
    ],
)
def test_split_file_with_ambiguity_or_leak_is_rejected(image_directory, tmp_path, row, cause):
    shutil.copy(image_directory / "Ada" / "0.png", image_directory / "Ada" / "copy.png")
    (tmp_path / "split.csv").write_text(f"image,split\nAda/0.png,train\nBen/0.png,train\n{row}\n")
    with pytest.raises(FacelabError, match=cause):
        Dataset(DirectorySource(image_directory), split_file=tmp_path / "split.csv").split()


@pytest.mark.parametrize(
    ("spellings", "name"),
    [
        (("Eve", "eve"), "Eve"),
        (("Eve ", "Eve"), "Eve"),
        (("Zoe\u0308", "Zo\xeb"), "Zo\xeb"),
        (("Eve_Li", "Eve  Li", "Eve Li"), "Eve Li"),
    ],
)
def test_load_merges_spellings_of_one_name(image_directory, capsys, spellings, name):
    for index, path in enumerate(sorted((image_directory / "Dee").iterdir())):
        (image_directory / spellings[index % len(spellings)]).mkdir(exist_ok=True)
        path.rename(image_directory / spellings[index % len(spellings)] / path.name)
    assert DirectorySource(image_directory).load(Crop()).count_images_by_identity() == dict.fromkeys(
        [*IDENTITIES[:3], name], 8
    )
    assert f"as one identity, {name}" in capsys.readouterr().err


def test_load_ignores_recycle_bins_and_reports_link_cycles(image_directory, capsys):
    write_identities(
        image_directory, ["#recycle", "$RECYCLE.BIN", "Network Trash Folder", "Ada/@eaDir"], first_index=10
    )
    for directory in (image_directory, image_directory / "Ben"):
        (directory / "loop").symlink_to("loop")
    assert DirectorySource(image_directory).load(Crop()).count_images_by_identity() == dict.fromkeys(
        IDENTITIES, 8
    )
    assert "Ben/loop" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("train", "test"), [("train/{}", "test/{}"), ("Training Set/{}", "val/{}"), ("{}/train", "{}/Testing")]
)
def test_split_follows_train_and_test_directories(image_directory, tmp_path, train, test):
    for path in list(image_directory.glob("*/*")):
        directory = tmp_path / "split" / (train if path.stem < "5" else test).format(path.parent.name)
        directory.mkdir(parents=True, exist_ok=True)
        path.rename(directory / path.name)
    assert DirectorySource(tmp_path / "split").load(Crop()).count_images_by_identity() == dict.fromkeys(
        IDENTITIES, 8
    )
    splits = Dataset(DirectorySource(tmp_path / "split")).split()
    assert [{name[-5] for name in split.names} for split in splits] == [set("01234"), set("567")]


def test_load_treats_val_and_dev_as_identities(tmp_path):
    assert DirectorySource(write_identities(tmp_path, ["Dev", "Val"])).load(Crop()).classes.tolist() == [
        "Dev",
        "Val",
    ]


EDITS = {
    "cropped": lambda image: ImageOps.crop(image, image.width // 16),
    "mirrored": ImageOps.mirror,
    "retouched": lambda image: ImageEnhance.Contrast(image).enhance(0.7).point(lambda value: value**1.04),
    "all": lambda image: ImageOps.scale(ImageOps.mirror(ImageOps.crop(image, image.width // 20)), 0.8),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("source", ["cropped faces", "uncropped images"])
def test_load_groups_edited_copies_but_not_images_of_one_session(image_directory, request, source, edit):
    if source == "uncropped images":
        caltech, image_directory = request.getfixturevalue("caltech"), image_directory.with_name("uncropped")
        for identity in ("gloria", "judy"):  # each has nearly equal images
            shutil.copytree(caltech / identity, image_directory / identity)
    originals = sorted(image_directory.glob("*/*"))
    for path in originals[::4]:
        EDITS[edit](Image.open(path)).save(path.with_name(f"{path.stem} edit.jpg"), quality=90)
    faces = DirectorySource(image_directory).load(Crop())
    stems = [name.rsplit(".")[0].removesuffix(" edit") for name in faces.names]
    assert len(set(faces.groups)) == len(set(zip(stems, faces.groups, strict=True))) == len(originals)


def test_load_resumes_after_interruption(image_directory, monkeypatch):
    decoded_paths, original_function = [], scanner.map_frames

    def map_frames(function, path):
        if path == image_directory / "Dee/0.png" and path not in decoded_paths:
            decoded_paths.append(path)
            raise KeyboardInterrupt
        decoded_paths.append(path)
        return original_function(function, path)

    monkeypatch.setattr(scanner, "map_frames", map_frames)
    with pytest.raises(KeyboardInterrupt):
        DirectorySource(image_directory).load(Crop())
    assert (
        len(DirectorySource(image_directory).load(Crop())) == 32
        and decoded_paths.count(image_directory / "Cyd/7.png") == 1
    )


def test_load_retries_file_after_io_error(image_directory, monkeypatch):
    def open_with_io_error(path, open=Image.open, **options):
        if path == image_directory / "Ada/0.png":
            raise OSError(errno.EIO, "Input/output error")
        return open(path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Image, "open", open_with_io_error)
        assert len(DirectorySource(image_directory).load(Crop("none"))) == 31
    assert len(DirectorySource(image_directory).load(Crop("none"))) == 32

import io
import os
import pickle
from contextlib import suppress

import numpy as np
import pytest
from helpers import load_orl_images
from hypothesis import given
from hypothesis import strategies as st
from pair_files import list_pairs, write_pair_csv, write_pair_images
from PIL import Image

from facelab import FacelabError
from facelab.data.sources.insightface import read_bin_file
from facelab.data.sources.pair_lists import assign_blocks, read_csv_list, read_lfw_list
from facelab.data.sources.pairs import FilePairs
from facelab.vision.alignment import Crop

CSV_ROWS = "a/1,a/2,1\nb/1,b/2,1\na/1,b/1,0\na/2,b/2,0\n"
LABELS = [True, False] * 10


def encode_image(pixels):
    buffer = io.BytesIO()
    Image.fromarray(pixels).resize((112, 112)).save(buffer, "png")
    return buffer.getvalue()


@pytest.fixture(scope="module")
def encoded_images():
    """40 images, of which the last repeats the first."""
    return [encode_image(load_orl_images()[index % 39, 0]) for index in range(40)]


def scan_pairs(path, crop):
    pair_set = FilePairs(path).load_pairs()
    return pair_set.scan_images(pair_set.create_scanner(crop, crop.method))


@pytest.mark.parametrize(
    "text",
    [
        f"image_a,image_b,same\n{CSV_ROWS}",
        "\ufeffMy pairs\r\n\r\nSame;Image A;image-b;\r\nTRUE;a\\1;./a/2\r\n1,0;b/1;b/2;x\r\n;;\r\n"
        "no;a/1; b/1\r\n0.0;a/2;b/2\r\nFour pairs",
        "image_a,image_b,same\na/1,a/2,1E+00\nb/1,b/2,1.000e+00\na/1,b/1,0E+00\na/2,b/2,0.000e+00",
    ],
)
def test_read_csv_list_accepts_spreadsheet_dialects(tmp_path, text):
    (tmp_path / "pairs.csv").write_bytes(text.encode())
    pairs = read_csv_list(tmp_path / "pairs.csv")
    assert pairs.image_names.tolist() == ["a/1", "a/2", "b/1", "b/2"]
    assert pairs.indices.tolist() == [[0, 1], [2, 3], [0, 2], [1, 3]]
    assert (pairs.is_genuine.tolist(), pairs.folds.tolist()) == ([True, True, False, False], [0, 1, 0, 1])
    assert pairs.identities.tolist() == list("aabb") and pairs.groups is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"image_a,image_b,label\n{CSV_ROWS}", "image_a, image_b and same"),
        (f"image_a,image_b,same,same\n{CSV_ROWS}", "more than one column same"),
        (f"image_a,image_b,same\n{CSV_ROWS}a/1,b/2,-1", "line 6: same must be 1 or 0, not '-1'"),
        (f"image_a,image_b,same\n{CSV_ROWS}a/1,b/2,", "line 6: same must be 1 or 0"),
        (f"image_a,image_b,same\n{CSV_ROWS}a/1,,0", "line 6: the image_b column is empty"),
        (f"image_a,image_b,same\n{CSV_ROWS}a/2,a/1,0", "line 6: an earlier line"),
        (f"image_a,image_b,same\n{CSV_ROWS}a/2,a/2,0", "line 6: an impostor pair"),
        (f"image_a,image_b,same,fold\n{CSV_ROWS}a/1,b/2,0,1", "line 2: the fold column is empty"),
        ("image_a,image_b,same,fold\n" + CSV_ROWS.replace("\n", ",1\n"), "only one fold"),
        ("image_a,image_b,same\na/1,a/2,1", "1 genuine and 0 impostor"),
        ("2 1\nAda 1 2\nAda 1 Ben 1", "announces 4"),
        ("Ada 1 2\nAda 1 Ben 1\nAda one two", "line 3: expected NAME I J"),
        (f"image_a,image_b,same\n{CSV_ROWS}", "lacks 4 images"),
    ],
)
def test_invalid_pair_list_is_rejected_with_its_cause(tmp_path, text, cause):
    (tmp_path / "pairs.txt").write_text(text)
    with pytest.raises(FacelabError, match=cause):
        FilePairs(tmp_path / "pairs.txt").load_pairs()


def test_csv_of_lfw_pairs_without_folds_gets_the_official_ones(lfw, tmp_path):
    official = read_lfw_list(lfw.with_name("pairs.txt"))
    rows = zip(*official.image_names[official.indices].T, official.is_genuine.astype(int), strict=True)
    pairs = read_csv_list(write_pair_csv(tmp_path / "pairs.csv", rows, 3))
    assert np.array_equal(pairs.folds, np.arange(6000) // 600) and np.array_equal(pairs.folds, official.folds)
    assert np.array_equal(pairs.indices, official.indices) and len(set(pairs.identities)) == 4281
    assert len(read_lfw_list(lfw.with_name("pairsDevTest.txt"))) == 1000


@given(st.lists(st.booleans(), max_size=60), st.integers(2, 10))
def test_assign_blocks_balances_both_labels(labels, block_count):
    is_genuine = np.array(labels, bool)
    blocks = assign_blocks(is_genuine, block_count)
    for mask in (is_genuine, ~is_genuine):
        assert np.ptp(np.bincount(blocks[mask], minlength=block_count)) <= 1


def test_unreadable_image_of_a_pair_is_an_error(tmp_path):
    path = write_pair_csv(write_pair_images(tmp_path / "images") / "pairs.csv", list_pairs())
    (tmp_path / "images/p1/1.png").write_text("no image")
    with pytest.raises(FacelabError, match=r"cannot be used.*p1/1\.png"):
        scan_pairs(path, Crop())


@pytest.mark.parametrize("protocol", [0, 2, 4, 5])
@pytest.mark.parametrize("uses_numpy", [False, True])
def test_read_bin_file_accepts_each_pickle_protocol(tmp_path, encoded_images, protocol, uses_numpy):
    content = encoded_images, LABELS
    if uses_numpy:
        arrays = [np.frombuffer(image, np.uint8)[:, None].copy() for image in encoded_images]
        content = arrays, np.array(LABELS) if protocol == 4 else list(np.array(LABELS))
    (tmp_path / "set.bin").write_bytes(pickle.dumps(content, protocol))
    pairs, images = read_bin_file(tmp_path / "set.bin")
    assert [images[index] for index in pairs.indices.ravel()] == encoded_images and len(images) == 39
    assert pairs.is_genuine.tolist() == LABELS and pairs.folds.tolist() == list(np.arange(20) // 2)


def test_read_bin_file_accepts_python_2_strings(tmp_path, encoded_images):
    strings = b"".join(b"T" + len(image).to_bytes(4, "little") + image for image in encoded_images)
    (tmp_path / "set.bin").write_bytes(b"\x80\x02](" + strings + b"e](" + b"\x88\x89" * 10 + b"e\x86.")
    assert read_bin_file(tmp_path / "set.bin")[1] == encoded_images[:39]


def test_bin_images_are_cropped_without_the_detector(tmp_path, encoded_images, empty_data_directory):
    (tmp_path / "set.bin").write_bytes(pickle.dumps((encoded_images, LABELS)))
    faces = scan_pairs(tmp_path / "set.bin", Crop(size=(112, 84)))["images"]
    assert np.array_equal(faces[3], np.asarray(Image.open(io.BytesIO(encoded_images[3])))[:, 14:98])


def test_read_bin_file_runs_no_code(tmp_path):
    class CreatesDirectory:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "created"),)

    (tmp_path / "set.bin").write_bytes(pickle.dumps(([CreatesDirectory()], [])))
    with pytest.raises(FacelabError, match=r"mkdir', which is not run"):
        read_bin_file(tmp_path / "set.bin")
    assert not (tmp_path / "created").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty file"),
        (pickle.dumps({"images": []}), "opcode EMPTY_DICT"),
        (pickle.dumps(([b"a"] * 3, [True])), "3 images for 1 labels"),
        (pickle.dumps(([b"a"] * 2, [0.5])), "opcode BINFLOAT"),
        (pickle.dumps(([b"a"] * 2, [7])), "not boolean"),
        (pickle.dumps(([b"a"] * 100_002, [True] * 50_001)), "limit of 50,000 pairs"),
        (pickle.dumps(([b"a", b"b"] * 20, LABELS)), "not a JPEG"),
        (pickle.dumps(([b"a" * 99] * 2, [True]))[:60], "InsightFace's format"),
        (b"B\xff\xff\xff\xff.", "expected 4294967295 bytes"),
        (b"]r\xff\xff\xff\xff.", "LONG_BINPUT is out of range"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_bin_file_is_rejected_with_its_cause(tmp_path, content, cause):
    (tmp_path / "set.bin").write_bytes(content)
    with pytest.raises(FacelabError, match=cause):
        scan_pairs(tmp_path / "set.bin", Crop())


def test_huge_bin_file_is_rejected_unread(facelab, tmp_path):
    with (tmp_path / "set.bin").open("wb") as file:
        file.truncate(2 * 10**9 + 1)
    assert (
        "the limit is"
        in facelab("evaluate", "data=pairs", "data.pairs_file=set.bin", succeeds=False).error_line
    )


@given(
    st.sampled_from([2, 4, 5]),
    st.lists(st.tuples(st.integers(0, 500), st.integers(0, 255)), min_size=1, max_size=3),
)
def test_modified_bin_file_raises_no_other_error(tmp_path, protocol, changes):
    content = bytearray(
        pickle.dumps(([np.full(3, index, np.uint8) for index in range(8)], LABELS[:4]), protocol)
    )
    for position, value in changes:
        content[position % len(content)] = value
    (tmp_path / "set.bin").write_bytes(content)
    with suppress(FacelabError):
        assert len(read_bin_file(tmp_path / "set.bin")[0]) == 4

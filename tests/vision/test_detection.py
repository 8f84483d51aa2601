import cv2
import numpy as np
import pytest
from PIL import Image

from facelab.storage.pretrained import YUNET
from facelab.vision.decoding import convert_to_image, read_image
from facelab.vision.detection import detect_faces
from facelab.vision.page_layout import count_prints
from facelab.vision.pyramid import scan_level
from facelab.vision.yunet import run_yunet


def test_run_yunet_matches_opencv(caltech_paths):
    pixels = read_image(caltech_paths["allen"][0]).pixels[:288, :448]
    detector = cv2.FaceDetectorYN.create(str(YUNET.get_path()), "", (448, 288), 0.5)
    _, expected = detector.detect(pixels[..., ::-1].copy())
    np.testing.assert_allclose(run_yunet(pixels), expected, atol=0.01)


def test_detect_faces_landmarks_do_not_depend_on_image_size(caltech_paths, tmp_path):
    Image.open(caltech_paths["allen"][0]).resize((448 * 10, 296 * 10)).save(tmp_path / "large.jpg")
    large_image = read_image(tmp_path / "large.jpg")
    expected = detect_faces(read_image(caltech_paths["allen"][0]))[0].landmarks
    assert np.abs(detect_faces(large_image)[0].landmarks * large_image.reduction / 10 - expected).max() < 4


def test_detect_faces_returns_primary_face_first(caltech_paths):
    scene = Image.new("RGB", (700, 296))
    scene.paste(Image.open(caltech_paths["carmen"][0]).reduce(2))
    scene.paste(Image.open(caltech_paths["allen"][0]), (224, 0))
    assert [face.box.x > 224 for face in detect_faces(convert_to_image(scene))] == [True, False]


def create_page(prints, page_length, background="white"):
    """Return a page with the four `prints` centered in its quadrants, row by row."""
    page = Image.new("RGB", (page_length, page_length), background)
    for quadrant, image in enumerate(prints):
        center = (np.array(divmod(quadrant, 2))[::-1] + 0.5) * page_length / 2
        page.paste(image, (center - np.array(image.size) / 2).astype(int).tolist())
    return page


def get_quadrant_and_rotation(face, page_length):
    """Return the quadrant of `face`, and its counterclockwise quarter turns by the line between its eyes."""
    column, row = (2 * face.box.center // page_length).astype(int)
    eye_x, eye_y = face.landmarks[1] - face.landmarks[0]
    return 2 * row + column, round(np.arctan2(-eye_y, eye_x) / (np.pi / 2)) % 4


@pytest.mark.parametrize(
    ("print_length", "page_length", "background", "quarter_turns"),
    [
        (500, 1200, "white", (0, 1, 2, 3)),
        (90, 900, "black", (3, 2, 0, 1)),
        (90, 900, "white", (0, 0, 1, 0)),
        (250, 500, "white", (2, 0, 3, 1)),  # without gaps
        (250, 500, "white", (0, 0, 0, 0)),
    ],
)
def test_detect_faces_finds_each_print_once_in_its_rotation(
    caltech_paths, print_length, page_length, background, quarter_turns
):
    prints = [
        Image.open(paths[0]).crop((76, 0, 372, 296)).resize((print_length, print_length)).rotate(90 * turns)
        for paths, turns in zip(caltech_paths.values(), quarter_turns, strict=False)
    ]
    faces = detect_faces(convert_to_image(create_page(prints, page_length, background)))
    assert sorted(get_quadrant_and_rotation(face, page_length) for face in faces) == list(
        enumerate(quarter_turns)
    )


def test_detect_faces_scans_upright_image_in_one_rotation(caltech_paths, monkeypatch):
    rotations = []

    def record_scan(pixels, level, quarter_turns, min_score):
        rotations.append(quarter_turns)
        return scan_level(pixels, level, quarter_turns, min_score)

    monkeypatch.setattr("facelab.vision.detection.scan_level", record_scan)
    assert len(detect_faces(read_image(caltech_paths["allen"][0]))) == 1
    assert set(rotations) == {0}


def test_count_prints_counts_only_separate_rectangles():
    page = np.full((600, 800, 3), 240, np.uint8)
    assert count_prints(page) == 0
    cv2.circle(page, (650, 450), 80, (90, 60, 30), cv2.FILLED)
    cv2.rectangle(page, (0, 0), (300, 200), (90, 60, 30), cv2.FILLED)
    skewed_corners = cv2.boxPoints(((300, 420), (240, 160), 20)).astype(np.int32)
    cv2.fillConvexPoly(page, skewed_corners, (20, 20, 20))
    assert count_prints(page) == 2
    assert count_prints(np.random.default_rng(0).integers(256, size=page.shape, dtype=np.uint8)) == 0

"""Pretrained and user-supplied face networks."""

import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from helpers import copy_identities, get_data_overrides, load_orl_images, predict_names, read_result

from facelab import FacelabError, Recognizer
from facelab.features import ONNX, Dlib, SFace, sface_torch
from facelab.features.base import normalize_rows
from facelab.storage.pretrained import DLIB, SFACE
from facelab.vision.geometry import resize_images


def create_color_faces(size):
    return resize_images((load_orl_images()[:3, 0, ..., None] * [1, 0.8, 0.6]).astype(np.uint8), size)


def test_dlib_equals_reference_implementation(caltech):
    network = pytest.importorskip("dlib").face_recognition_model_v1(str(DLIB.get_path()))
    images = create_color_faces((150, 150))
    plain, mirrored = (
        np.array([network.compute_face_descriptor(image.copy()) for image in views])
        for views in (images, images[:, :, ::-1])
    )
    np.testing.assert_allclose(Dlib(mirror=False).transform(images), normalize_rows(plain), atol=1e-5)
    np.testing.assert_allclose(Dlib().transform(images), normalize_rows(plain + mirrored), atol=1e-5)


def test_sface_equals_its_makers_graph(caltech):
    """The maker's file takes pixels from 0 to 255, and lists its weights as inputs."""
    images = create_color_faces((112, 112))
    for mirror in (False, True):
        expected = ONNX(SFACE.get_path(), mirror=mirror).transform(images)
        np.testing.assert_allclose(SFace(mirror).transform(images), expected, atol=1e-5)


def test_sface_int8_is_close_to_float32_in_any_batch(caltech):
    images = create_color_faces((112, 112))
    images = np.concatenate([images, np.zeros_like(images[:1]), 255 * (images[:1] % 2)])
    exact, quantized = (SFace(False, precision).embed_faces(images) for precision in ("float32", "int8"))
    cosines = np.einsum("ij,ij->i", exact.vectors, quantized.vectors)
    assert cosines[:3].min() > 0.995 and cosines.min() > 0.97  # the last two are black, and noise
    np.testing.assert_allclose(quantized.qualities, exact.qualities, atol=0.03)
    np.testing.assert_allclose(
        SFace(False, "int8").transform(images[2:3])[0], quantized.vectors[2], atol=1e-5
    )


@pytest.mark.parametrize("mirror", [False, True])
def test_sface_on_torch_equals_onnxruntime(caltech, mirror):
    images = create_color_faces((112, 112))
    embeddings = sface_torch.compute_raw_embeddings(images, mirror, torch.device("cpu"))
    np.testing.assert_allclose(embeddings, SFace(mirror).compute_raw_embeddings(images), atol=1e-4)


@pytest.mark.processes
def test_sface_without_gpu_does_not_import_torch(caltech):
    program = (
        "import sys, numpy; from facelab.features import SFace; from facelab.training.devices import *\n"
        "SFace(devices=DeviceConfig()).transform(numpy.zeros((1, 112, 112, 3), 'uint8'))\n"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, check=True)


def export_network(module, path):
    with warnings.catch_warnings(action="ignore"):  # the tracing exporter is deprecated, but needs no extra
        torch.onnx.export(module.eval(), (torch.zeros(1, 3, 64, 56),), path, dynamo=False)


@pytest.fixture
def network(tmp_path):
    torch.manual_seed(0)
    layers = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 8, 8), torch.nn.GroupNorm(4, 4), torch.nn.Flatten())
    export_network(layers, tmp_path / "net.onnx")
    return layers


class NormalizingNetwork(torch.nn.Module):
    def __init__(self, normalize):
        super().__init__()
        self.normalize, self.convolution = normalize, torch.nn.Conv2d(3, 4, 8, 8)

    def forward(self, images):
        return self.convolution(self.normalize(images)).tanh().flatten(1)


@pytest.mark.parametrize(
    ("normalize", "expected_range"),
    [
        (lambda x: x, (-1, 1)),
        (lambda x: (x - 127.5) * 0.0078125, (0, 255)),
        (lambda x: x / 255, (0, 255)),
        (lambda x: x - torch.tensor([123.0, 117.0, 104.0])[:, None, None], (0, 255)),
        (lambda x: (x[:, [2, 1, 0]] / 255 - 0.5) / 0.5, (0, 255)),
        (lambda x: (x - torch.tensor([0.485, 0.456, 0.406])[:, None, None]) / 0.225, (0, 1)),
    ],
    ids=["none", "mxnet", "scaling", "centering", "bgr", "imagenet"],
)
def test_onnx_infers_input_range_from_graph(tmp_path, normalize, expected_range):
    module, images = NormalizingNetwork(normalize), create_color_faces((64, 56))
    export_network(module, tmp_path / "net.onnx")
    inputs = torch.tensor(np.interp(images, (0, 255), expected_range)).float().permute(0, 3, 1, 2)
    embeddings = ONNX(tmp_path / "net.onnx", mirror=False).transform(images)
    np.testing.assert_allclose(embeddings, normalize_rows(module(inputs).detach().numpy()), atol=1e-4)


def test_onnx_input_follows_parameters(network, tmp_path):
    images, mean, scale = create_color_faces((64, 56)), [10, 120, 200], [30, 60, 250]
    inputs = torch.tensor((images[..., ::-1] - np.array(mean)) / scale).float().permute(0, 3, 1, 2)
    embeddings = ONNX(tmp_path / "net.onnx", [64, 56], mean, scale, "bgr", mirror=False).transform(images)
    np.testing.assert_allclose(embeddings, normalize_rows(network(inputs).detach().numpy()), atol=1e-5)
    with pytest.raises(FacelabError, match=r"takes the shape \(1, 3, 112, 112\)"):
        ONNX(tmp_path / "net.onnx", 112).fit()


def test_onnx_works_in_fit_and_evaluate(network, facelab, caltech_paths, tmp_path):
    image_directory = copy_identities(
        tmp_path / "people", {name: caltech_paths[name][:6] for name in ("allen", "carmen")}
    )
    overrides = ["extractor=onnx", "extractor.path=net.onnx", "classifier=gallery"]
    facelab("evaluate", *get_data_overrides(image_directory), *overrides, "hydra.run.dir=out")
    assert read_result("out")["accuracy"] == 1
    facelab("fit", image_directory, "-o", "team", "--extractor", "onnx", "--network", "net.onnx")
    Path("net.onnx").unlink()
    facelab("add", "team", "judy", *caltech_paths["judy"][:3])
    recognizer = Recognizer.load("team")
    recognizer.threshold = 0  # this network is untrained
    assert predict_names(recognizer, [caltech_paths[name][0] for name in ("allen", "judy")]) == [
        "allen",
        "judy",
    ]
    assert b"net.onnx" not in Path("team").read_bytes()


def test_external_weights_are_stored_and_fingerprinted(network, caltech_paths, tmp_path):
    image_directory = copy_identities(
        tmp_path / "people", {name: caltech_paths[name][:2] for name in ("allen", "carmen")}
    )
    path, weights_path, fingerprints = tmp_path / "split.onnx", tmp_path / "split.onnx.data", set()
    for sign in (1, -1):
        model = onnx.load(tmp_path / "net.onnx")
        kernel = max(model.graph.initializer, key=lambda tensor: len(tensor.raw_data))
        kernel.raw_data = (sign * onnx.numpy_helper.to_array(kernel)).tobytes()
        weights_path.unlink(missing_ok=True)
        onnx.save(model, path, save_as_external_data=True, location=weights_path.name)
        fingerprints.add(ONNX(path, [64, 56]).fingerprint)
    assert len(fingerprints) == 2

    recognizer = Recognizer(ONNX(path, [64, 56])).fit(image_directory)
    recognizer.save(tmp_path / "team")
    weights_path.unlink()
    assert Recognizer.load(tmp_path / "team").predict(image_directory) == recognizer.predict(image_directory)
    with pytest.raises(FacelabError, match=r"split\.onnx\.data"):
        ONNX(path, [64, 56]).fit()


class UncalibratedDlib(Dlib):
    """Like a user's network, it has no score model. All its cosines lie between 0.7 and 1."""

    score_model = None


@pytest.mark.parametrize(("identity_count", "image_count"), [(1, 3), (2, 1), (6, 3)])
def test_narrow_cosine_range_gets_usable_threshold(caltech_paths, tmp_path, identity_count, image_count):
    enrolled, impostors = list(caltech_paths)[:identity_count], list(caltech_paths)[-8:]
    copy_identities(tmp_path, {name: caltech_paths[name][:image_count] for name in enrolled})
    recognizer = Recognizer(UncalibratedDlib()).fit(tmp_path)
    assert predict_names(recognizer, [caltech_paths[name][4] for name in enrolled]) == enrolled
    assert predict_names(recognizer, [caltech_paths[name][0] for name in impostors]).count("unknown") >= 7

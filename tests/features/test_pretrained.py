import json
import shutil

import numpy as np
import pytest
import torch
from helpers import get_data_overrides, read_result

from facelab import FacelabError
from facelab.features import Pretrained
from facelab.training.devices import DeviceConfig
from facelab.vision.geometry import resize_images

transformers = pytest.importorskip("transformers")
timm = pytest.importorskip("timm")

CPU = DeviceConfig("cpu", precision="32-true")


@pytest.fixture(scope="module")
def faces(orl_subset):
    return np.repeat(resize_images(orl_subset.images[:20:10], (224, 224))[..., None], 3, axis=3) // np.uint8(
        [1, 2, 3]
    )


@pytest.fixture(scope="module")
def tiny_classifier(tmp_path_factory):
    """The directory of a ViT with a classification head, whose checkpoint has no pooler."""
    directory = tmp_path_factory.mktemp("vit")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    model = transformers.ViTForImageClassification(
        transformers.ViTConfig(image_size=32, patch_size=8, **sizes)
    )
    model.save_pretrained(directory)
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(directory)
    return directory


def download_or_skip(name):
    extractor = Pretrained(name, mirror=False, devices=CPU)
    try:
        extractor.check_ready()
    except FacelabError as error:
        pytest.skip(str(error))
    return extractor


def normalize_for_imagenet(faces):
    return (
        torch.tensor((faces / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225))
        .permute(0, 3, 1, 2)
        .float()
    )


@torch.no_grad()
def test_dinov2_features_equal_transformers(faces):
    extractor = download_or_skip("facebook/dinov2-small")
    reference = transformers.Dinov2Model.from_pretrained(extractor._resolve_directory().path).eval()
    expected = reference(normalize_for_imagenet(faces)).pooler_output
    np.testing.assert_allclose(extractor.compute_raw_embeddings(faces), expected, atol=2e-3)


@torch.no_grad()
def test_resnet_features_equal_timm(faces):
    extractor = download_or_skip("timm/resnet18.a1_in1k")
    reference = timm.create_model(
        "resnet18", checkpoint_path=extractor._resolve_directory().path / "model.safetensors"
    )
    reference.reset_classifier(0)
    expected = reference.eval()(normalize_for_imagenet(faces))
    np.testing.assert_allclose(extractor.compute_raw_embeddings(faces), expected, atol=2e-3)


@torch.no_grad()
def test_model_without_pooler_gives_its_class_token(tiny_classifier, faces):
    faces = resize_images(faces, (32, 32))
    reference = transformers.ViTForImageClassification.from_pretrained(tiny_classifier).eval().vit
    expected = reference(torch.tensor(faces / 127.5 - 1).permute(0, 3, 1, 2).float()).last_hidden_state[:, 0]
    extractor = Pretrained(tiny_classifier, mirror=False, devices=CPU)
    np.testing.assert_allclose(extractor.compute_raw_embeddings(faces), expected, atol=1e-4)
    assert extractor.transform(faces[:0]).shape == (0, 16)


def test_evaluate_embeds_with_a_local_model(facelab, image_directory, tiny_classifier):
    facelab(
        "evaluate",
        *get_data_overrides(image_directory),
        "extractor=pretrained",
        f'extractor.name="{tiny_classifier}"',
        "hydra.run.dir=out",
    )
    assert read_result("out")["accuracy"] > 0.5


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (
            {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}},
            "custom code",
        ),
        ({"attn_implementation": "someone/kernel"}, "sets attn_implementation"),
        ({"transformers_weights": "weights.bin"}, "sets transformers_weights"),
        ({"num_hidden_layers": 2}, "its files lack"),
        (None, "pickle"),
    ],
)
def test_model_with_code_pickle_or_missing_weights_is_rejected(
    tiny_classifier, faces, tmp_path, changes, cause
):
    directory = shutil.copytree(tiny_classifier, tmp_path / "model")
    (directory / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    if changes:
        config = json.loads((directory / "config.json").read_text())
        (directory / "config.json").write_text(json.dumps(config | changes))
    else:
        (directory / "model.safetensors").rename(directory / "pytorch_model.bin")
    with pytest.raises(FacelabError, match=cause):
        Pretrained(directory).transform(faces)
    assert not (tmp_path / "ran").exists()


def test_fingerprint_follows_the_files_and_not_the_name(tiny_classifier, tmp_path):
    directory = shutil.copytree(tiny_classifier, tmp_path / "model")
    assert Pretrained(directory).fingerprint == Pretrained(tiny_classifier).fingerprint
    with (directory / "model.safetensors").open("ab") as file:
        file.write(b"\0")
    assert Pretrained(directory).fingerprint != Pretrained(tiny_classifier).fingerprint


def test_mistyped_directory_and_missing_library_are_reported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    for name in ("models/private", "./private", "private"):
        with pytest.raises(FacelabError, match="there is no directory"):
            Pretrained(name).check_ready()
    monkeypatch.setattr("facelab.features.pretrained.find_spec", lambda name: None)
    with pytest.raises(FacelabError, match="-m pip install transformers timm"):
        Pretrained("facebook/dinov2-small").check_ready()

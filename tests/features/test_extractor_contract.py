"""The contract of all extractors."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from facelab import FacelabError, Recognizer
from facelab.classifiers.svm.estimator import SVM
from facelab.data.sources.bundled import ORL
from facelab.features import CNN, HOG, LBP, Dlib, Eigenfaces, Fusion, Gabor, ResNet, SFace
from facelab.storage.fingerprint import compute_file_checksum
from facelab.storage.pretrained import RESNET
from facelab.vision.alignment import Crop

EXTRACTORS = [HOG(), LBP(), Gabor(), Eigenfaces(8), Fusion(), CNN(epochs=2), ResNet(), Dlib(), SFace()]

pytestmark = pytest.mark.usefixtures("short_cnn_epochs")


@pytest.fixture(params=EXTRACTORS, ids=lambda extractor: type(extractor).__name__)
def extractor(request, monkeypatch):
    if isinstance(request.param, Dlib | SFace):
        request.getfixturevalue("caltech")  # skips without the model files
    else:
        data_directory = request.getfixturevalue("empty_data_directory")
    if isinstance(request.param, ResNet):  # random weights replace the download
        monkeypatch.setitem(ResNet.view, "size", (64, 64))  # for speed
        torch.manual_seed(0)
        weights_path = data_directory / "models" / RESNET.name
        weights_path.parent.mkdir(parents=True)
        save_file(ResNet().build_network().state_dict(), weights_path)
        monkeypatch.setattr(
            "facelab.features.resnet.RESNET", replace(RESNET, sha256=compute_file_checksum(weights_path))
        )
    return clone(request.param)


def test_extractor_works_in_pipeline_and_saved_recognizer(extractor, tmp_path):
    faces = ORL().load(replace(extractor.get_crop(Crop()), method="none"))[:30]
    train, test, initial_params = faces[::2], faces[1::2], extractor.get_params()
    pipeline = make_pipeline(extractor, SVC(C=100)).fit(train.images, train.people)
    assert pipeline.score(test.images, test.people) >= 0.8
    assert extractor.get_params() == initial_params
    np.testing.assert_allclose(
        extractor.transform(test.images[3:4])[0], extractor.transform(test.images)[3], atol=0.02
    )
    with pytest.raises(FacelabError, match="uint8"):
        extractor.transform(test.images / 255)

    assert extractor.needs <= initial_params.keys()
    for classifier in [None] if extractor.needs else [None, SVM(C=100)]:
        recognizer = Recognizer(extractor, classifier=classifier).fit(train)
        recognizer.save(tmp_path / "saved")
        models = recognizer.model, Recognizer.load(tmp_path / "saved").model
        np.testing.assert_array_equal(
            *(model.matcher.compute_scores(model.embedder.transform(test.images)) for model in models)
        )


def test_only_cnn_learns_outside_the_folds():
    embedders = [extractor.get_stages().embedder for extractor in EXTRACTORS]
    assert [type(embedder) for embedder in embedders if embedder.learns and not embedder.fitted_in_folds] == [
        CNN
    ]


def test_cnn_pretraining_is_shared_between_seeds_and_changes_embeddings(orl, orl_subset, empty_cache):
    options = {"epochs": 1, "pretrain_epochs": 1, "auxiliary": orl[100:164]}
    variants = [CNN(**options), CNN(seed=1, **options), CNN(pretrain=False, **options)]
    embeddings = [cnn.fit_transform(orl_subset.images[:20], orl_subset.people[:20]) for cnn in variants]
    assert len(list(empty_cache.glob("network/*"))) == 4
    assert not np.allclose(embeddings[0], embeddings[2], atol=0.01)

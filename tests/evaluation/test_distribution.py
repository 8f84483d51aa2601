import numpy as np
import pytest
import torch
from prdc import compute_prdc
from torchmetrics.image.fid import FrechetInceptionDistance

from facelab.evaluation.quality import compute_frechet_distance, compute_precision_recall


def test_frechet_distance_precision_and_recall_equal_reference_libraries():
    rng = np.random.default_rng(0)
    real = rng.normal(size=(90, 6))
    generated = rng.normal(0.4, 1.3, (90, 6)) @ rng.normal(size=(6, 6)) / 2
    features = torch.nn.Identity()
    features.num_features = 6
    reference = FrechetInceptionDistance(features)
    reference.update(torch.tensor(real), real=True)
    reference.update(torch.tensor(generated), real=False)
    assert compute_frechet_distance(generated, real) == pytest.approx(reference.compute().item(), rel=1e-6)
    expected = compute_prdc(real, generated, nearest_k=3)
    assert compute_precision_recall(generated, real) == (expected["precision"], expected["recall"])

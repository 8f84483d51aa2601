"""Selecting the threshold rules of a face network."""

from facelab.features.base import Embedder
from facelab.features.score_model import GaussianScoreModel, LogDistanceScoreModel
from facelab.recognition.open_set.gaussian_thresholds import GaussianThresholds
from facelab.recognition.open_set.log_distance_thresholds import LogDistanceThresholds
from facelab.recognition.open_set.threshold_rules import ThresholdRules


def get_threshold_rules(network: Embedder) -> ThresholdRules:
    """Return the rules that suit the score model of `network`, which must have one."""
    score_model = network.score_model
    if isinstance(score_model, GaussianScoreModel):
        return GaussianThresholds(score_model)
    assert isinstance(score_model, LogDistanceScoreModel)
    return LogDistanceThresholds(score_model)

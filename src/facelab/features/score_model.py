"""The distributions of pretrained face networks' cosines. They hold nothing of any one identity.

`python -m benchmarks.tuning scores` fits them to LFW's auxiliary identities.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class ScoreModel:
    impostor_mean: float  # of the cosine between images of two identities
    genuine_median: float  # of the cosine between two images of one


@dataclass(frozen=True)
class GaussianScoreModel(ScoreModel):
    """An impostor's cosine to a template of k images is normal.

    Its mean is `impostor_mean + averaging_gain · (1 - 1 / k)`.
    """

    impostor_std: float
    averaging_gain: float


@dataclass(frozen=True)
class LogDistanceScoreModel(ScoreModel):
    """For an impostor and a template of k images, ln(1 - cosine) has a normal lower tail.

    Its mean is `location - averaging_gain · (1 - 1 / k)`, and its standard deviation is `scale`.
    """

    location: float
    scale: float
    averaging_gain: float

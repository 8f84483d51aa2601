"""dlib's ResNet (King, 2017), pretrained on about three million faces. It runs without dlib."""

from typing import Any, ClassVar

from facelab.features.dlib_network import EMBEDDING_SIZE, convert_to_onnx
from facelab.features.face_network import FaceNetwork
from facelab.features.score_model import LogDistanceScoreModel
from facelab.storage.onnx_sessions import get_pretrained_session
from facelab.storage.pretrained import DLIB, InputSpec
from facelab.vision.geometry import Box


class Dlib(FaceNetwork):
    """Maps uint8 RGB faces (N, 150, 150, 3) to unit embeddings (N, 128).

    The network is downloaded on first use.

    Args:
        mirror: Whether the raw outputs of each face and its horizontal flip are averaged.
    """

    # The window is where dlib's own alignment puts its chip.
    view: ClassVar[dict[str, Any]] = FaceNetwork.view | {
        "size": DLIB.input.size,
        "window": Box(6.3, 21.6, 99.5, 99.5),
    }
    score_model = LogDistanceScoreModel(
        impostor_mean=0.8385, genuine_median=0.957, location=-1.678, scale=0.3166, averaging_gain=0.1896
    )
    batch_size = 8

    def __init__(self, mirror: bool = True) -> None:
        self.mirror = mirror

    @property
    def input_spec(self) -> InputSpec:
        return DLIB.input

    @property
    def embedding_size(self) -> int:
        return EMBEDDING_SIZE

    def get_session(self) -> Any:
        return get_pretrained_session(DLIB, convert_to_onnx)

"""The pretrained face networks that `fit`, `verify`, `find`, `group` and `embed` select by name."""

from facelab.errors import require, require_choice
from facelab.features.dlib import Dlib
from facelab.features.face_network import FaceNetwork
from facelab.features.sface import SFace

DEFAULT_NETWORK = "sface"


def get_face_network(extractor: str | FaceNetwork) -> FaceNetwork:
    """Return the network named `sface` or `dlib`, or `extractor` itself if it is one of those two classes.

    By name, SFace runs in int8 and without the mirror image: three times as fast, and nearly as accurate.
    """
    if not isinstance(extractor, str):
        require(isinstance(extractor, SFace | Dlib), f"extractor must be sface or dlib, not {extractor!r}")
        return extractor
    require_choice("extractor", extractor, ("sface", "dlib"))
    return Dlib() if extractor == "dlib" else SFace(mirror=False, precision="int8")

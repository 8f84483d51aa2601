"""The schema of a recognizer file's header."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from facelab.errors import require_number
from facelab.vision.alignment import Crop


class EstimatorHeader(Struct):
    class_name: str = field(name="class")
    settings: dict[str, Any]


class RecognizerHeader(Struct, forbid_unknown_fields=True):
    extractor: EstimatorHeader  # as the user configured it
    classifier: EstimatorHeader | None
    augment: Literal["flip", "geometric", "diffusion"] | None
    false_accept_rate: Annotated[float, Meta(gt=0, lt=1)]
    crop: Crop
    embedder: EstimatorHeader  # fitted
    matcher: EstimatorHeader
    threshold: float
    photos: dict[str, list[str]]  # the pixel hashes of each identity's images

    def __post_init__(self) -> None:
        require_number("threshold", self.threshold, -float("inf"))  # which NaN is not

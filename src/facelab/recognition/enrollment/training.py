"""Training a recognizer's model on face images, where a gallery of embeddings is not enough."""

from os import PathLike
from typing import Any

from facelab.augmentation.base import Augmenter
from facelab.augmentation.diffusion import Diffusion
from facelab.augmentation.geometric import Flip, Geometric, NoAugmentation
from facelab.augmentation.resources import ResourceProvider, get_generator_crop
from facelab.data.faces import Faces
from facelab.data.sources.external import parse_external_source
from facelab.features.base import Embedder
from facelab.recognition.open_set.rejection import CalibratedModel, RejectionConfig
from facelab.recognition.pipeline import Pipeline, fit_pipeline
from facelab.recognition.templates import add_template_deficits
from facelab.vision.alignment import Crop

_AUGMENTERS: dict[str | None, type[Augmenter]] = {
    None: NoAugmentation,
    "flip": Flip,
    "geometric": Geometric,
    "diffusion": Diffusion,
}


def create_pipeline(embedder: Embedder, classifier: Any, augment: str | None) -> Pipeline:
    """Return the pipeline of a recognizer's parameters. The augmenter has its defaults."""
    return Pipeline(embedder, classifier, _AUGMENTERS[augment]())


def train_model(
    pipeline: Pipeline,
    faces: Faces,
    base_crop: Crop,
    auxiliary: str | PathLike[str] | None,
    rejection: RejectionConfig,
) -> CalibratedModel:
    """Fit `pipeline` to `faces` and calibrate it. A generator works at the size of `base_crop`."""
    generator_crop = get_generator_crop(base_crop, faces.crop)
    provider = ResourceProvider(auxiliary=parse_external_source(auxiliary, "auxiliary"))
    resources = provider.get_resources(pipeline.needs, faces, {}, lambda: faces.convert_crop(generator_crop))
    calibrated = fit_pipeline(pipeline, faces, resources, rejection).calibrated
    assert calibrated
    if not pipeline.embedder.quality_predicts_errors:
        return calibrated
    embeddings = pipeline.embedder.embed_faces(faces.images)
    return calibrated._replace(model=add_template_deficits(calibrated.model, embeddings, faces.people))

"""Whether a generator that was trained elsewhere may serve an experiment."""

import numpy as np

from facelab.console import format_list
from facelab.data.duplicates.search import HeldOut, Signatures, find_leak
from facelab.data.faces import Faces
from facelab.data.ingest.identity_names import get_name_key
from facelab.diffusion.embeddings import average_by_label, embed_faces
from facelab.diffusion.generator import Generator
from facelab.errors import FacelabError, require
from facelab.features.base import normalize_rows

# Between two identities' mean embeddings. Look-alikes among LFW's identities stay below it.
_SAME_IDENTITY_COSINE = 0.7


def require_compatible(generator: Generator, train: Faces) -> None:
    """Raise unless `generator` can sample the identities of `train`, framed as they are."""
    name, crop = f"generator {generator.id}", generator.crop
    require(
        crop.color == train.crop.color,
        f"{name} needs data.color={str(crop.color).lower()}, and an extractor to match",
    )
    if not generator.config.is_prior:
        missing = sorted(set(train.classes.tolist()) - set(generator.people))
        require(not missing, f"{name} cannot sample {format_list(missing, 3)}")
    if generator.config.conditioning != "reference":
        require(crop.method == train.crop.method, f"{name} needs data.crop={crop.method}")
        require(
            crop.window == train.crop.window,
            f"{name} frames faces for another extractor: train one with this extractor",
        )


def require_no_leak(generator: Generator, train: Faces, held_out: HeldOut) -> None:
    """Raise if `generator` saw a held-out image or a near-duplicate or, if it is a prior, their identity."""
    seen = Signatures(
        np.array(generator.seen_hashes), generator.seen_thumbnails, generator.seen_faces, generator.crop
    )
    if leak := find_leak(seen, train, held_out):
        raise FacelabError(
            f"generator {generator.id} was trained on {leak.image_count} of the {leak.description} "
            f"({format_list(sorted(set(leak.image_names)), 2)}): "
            "use the data config and the seed that it was trained with"
        )
    if generator.config.is_prior and (shared := find_shared_identities(generator, train, held_out)):
        raise FacelabError(
            f"the prior {generator.id} was trained on {format_list(shared, 3)}, whom this experiment tests"
        )


def find_shared_identities(prior: Generator, train: Faces, held_out: HeldOut) -> list[str]:
    """Return the experiment's identities that `prior` was trained on, by name, by image or by face."""
    if prior.templates is None:
        return []
    templates = normalize_rows(average_by_label(embed_faces(train), train.labels))
    cosines = templates @ normalize_rows(prior.templates.astype(np.float32)).T
    shared = set(train.classes[cosines.max(axis=1) > _SAME_IDENTITY_COSINE].tolist())
    name_keys = set(map(get_name_key, prior.people))
    for faces in (train, *held_out.values()):
        shared.update(name for name in faces.classes.tolist() if get_name_key(name) in name_keys)
        shared.update(faces.people[np.isin(faces.hashes, prior.seen_hashes)].tolist())
    return sorted(shared)

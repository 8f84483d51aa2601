"""The cohort: bundled faces that stand in for impostors when a threshold is calibrated."""

from dataclasses import replace
from typing import Any

import numpy as np

from facelab.data.faces import Faces, FaceSet
from facelab.data.sources.bundled import ORL
from facelab.data.splits.partition import exclude_known_identities
from facelab.storage.archive import Archive
from facelab.storage.cache import CacheEntry
from facelab.vision.alignment import Crop

_MIN_SELF_CALIBRATED_IDENTITIES = 3  # with fewer, no enrolled identity can be held out as an impostor


def load_cohort(*known: FaceSet) -> Faces | None:
    """Return half of ORL's images, cropped like the `known` faces, or None if those include ORL's."""
    crop = known[0].crop if known[0].crop.needs_detector else replace(known[0].crop, method="none")
    orl_faces = _load_orl(Crop("none"), step=1)
    # Names like s1 and s2 are too generic to identify anyone.
    unknown_faces = exclude_known_identities(orl_faces, *known, by_name=False, compare_faces=False)
    # A recognizer of some ORL identities may be tested on the others, so those are used only if needed.
    needs_cohort = len(known[0].classes) < _MIN_SELF_CALIBRATED_IDENTITIES
    if len(unknown_faces) < (1 if needs_cohort else len(orl_faces)):
        return None
    cohort = _load_orl(crop, step=2)
    return cohort[np.isin(cohort.people, unknown_faces.classes)]


def _load_orl(crop: Crop, step: int) -> Faces:
    """Return every `step`-th face of ORL, from the cache."""
    entry = CacheEntry.from_inputs("cohort", __name__, crop, step)
    archive = entry.get_or_build(lambda: Archive(arrays=ORL().load(crop, slice(None, None, step)).columns))
    columns: dict[str, Any] = archive.arrays
    return Faces(crop, **columns)

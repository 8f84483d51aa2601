"""A verification experiment: decide for each pair of images whether both show one identity."""

import logging
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import asdict
from sklearn.base import clone

from facelab.classifiers.search.grid import fit_transformer
from facelab.console import format_count, format_list
from facelab.data.faces import Faces
from facelab.data.identity_groups import NO_GROUP, IdentityGroups
from facelab.data.ingest.scan_cache import Table
from facelab.data.ingest.scanner import Scanner
from facelab.data.sources.external import load_auxiliary_faces, load_lfw_auxiliary
from facelab.data.sources.pairs import PairSet, PairSource
from facelab.data.splits.partition import exclude_known_identities
from facelab.errors import FacelabError, require
from facelab.evaluation.verification import (
    VerificationResult,
    compute_pair_group_metrics,
    compute_pair_metrics,
)
from facelab.experiments.pair_scoring import PairScores, ScoringTask, score_by_cosine, score_by_learned_metric
from facelab.experiments.provenance import get_package_versions
from facelab.features.base import Descriptor, Embedder
from facelab.timer import StageTimer
from facelab.vision.alignment import Crop
from facelab.vision.corruption import Corruption, get_reference_crop

logger = logging.getLogger(__name__)

PAIR_COLUMNS = ("image_a", "image_b", "actual", "predicted", "score", "fold", "group")
_IMAGES_PER_BATCH = 1024
_OWN_DIRECTORY_ADVICE = "give auxiliary=DIR, a directory of other identities"


class PairOutcome(NamedTuple):
    result: VerificationResult
    rows: list[tuple[Any, ...]]  # of `PAIR_COLUMNS`


@dataclass(frozen=True)
class VerificationExperiment:
    """Verification with `embedder`. A network that facelab trains sees only the `auxiliary` identities.

    Attributes:
        corruption: Degrades the second image of each tested pair. All learning is from clean images.
        identity_groups: Replaces any groups that the list of pairs has.
    """

    source: PairSource
    embedder: Embedder
    crop: Crop
    auxiliary: Path | str | None = None  # a directory, or "lfw"
    corruption: Corruption = field(default_factory=Corruption)
    identity_groups: IdentityGroups | None = None

    def __post_init__(self) -> None:
        if self.trains_network:
            require(self.auxiliary, f"pairs have no images to train a network on: {_OWN_DIRECTORY_ADVICE}")
            require(
                self.auxiliary != "lfw" or not self.source.has_lfw_identities,
                f"with auxiliary=lfw, the network would see the pairs' identities: {_OWN_DIRECTORY_ADVICE}",
            )

    @property
    def trains_network(self) -> bool:
        return self.embedder.learns and not self.embedder.fitted_in_folds

    def run(self, timer: StageTimer) -> PairOutcome:
        """Score and decide every pair, adding each stage's seconds to `timer`."""
        with timer("data"):
            pairs, groups, has_face = self._pair_set.pairs, self._assign_groups(), self._table["has_face"]
        if not has_face.all():
            logger.warning(
                f"No face is found in {format_count(int((~has_face).sum()), 'image')}, whose pairs count as "
                f"rejected: {format_list(pairs.image_names[~has_face].tolist())}"
            )
        embedder, auxiliary = self._stage, None
        if self.trains_network:
            with timer("data"):
                auxiliary = self._load_auxiliary_faces()
            with timer("training"):
                embedder = clone(embedder).fit_auxiliary(auxiliary)
        with timer("verification"):
            scores, thresholds, metric = self._score_pairs(embedder)
        is_accepted = scores > np.array(thresholds)[pairs.folds]
        result = VerificationResult(
            **asdict(compute_pair_metrics(scores, is_accepted, pairs.is_genuine, pairs.folds)),
            n_pairs=len(pairs),
            n_pairs_without_face=int((~has_face[pairs.indices].all(axis=1)).sum()),
            n_auxiliary=len(auxiliary) if auxiliary else 0,
            metric=metric,
            thresholds=thresholds,
            groups=None
            if groups is None
            else compute_pair_group_metrics(is_accepted, pairs.is_genuine, groups),
            seconds=timer.seconds,
            pretraining_seconds=sum(embedder.get_training_seconds().values()) if auxiliary else None,
            versions=get_package_versions(),
        )
        columns = (
            *pairs.image_names[pairs.indices].T,
            *(pairs.is_genuine.astype(int), is_accepted.astype(int), scores, pairs.folds + 1),
            np.full(len(pairs), NO_GROUP) if groups is None else groups,
        )
        return PairOutcome(result, list(zip(*(column.tolist() for column in columns), strict=True)))

    @cached_property
    def _pair_set(self) -> PairSet:
        return self.source.load_pairs()

    @cached_property
    def _stage(self) -> Embedder:
        """The embedder without any projection onto identities, which would serve only those identities."""
        return self.embedder.get_stages().embedder

    @cached_property
    def _scanner(self) -> Scanner:
        return self._pair_set.create_scanner(self._stage.get_crop(self.crop), self.crop.method)

    @cached_property
    def _table(self) -> Table:
        """A row for each image. A fixed network's embeddings are cached, and held in place of the faces."""
        stage = self._stage
        is_fixed_network = stage.is_face_network or (
            isinstance(stage, Descriptor) and "devices" in stage.needs
        )
        return self._pair_set.scan_images(self._scanner, stage if is_fixed_network else None)

    def _assign_groups(self) -> np.ndarray | None:
        """Return each pair's group (N,). A pair of identities from two groups has none."""
        pairs = self._pair_set.pairs
        if self.identity_groups is None:
            return pairs.groups
        if pairs.identities is None:
            raise FacelabError(
                "data.groups_file needs pairs whose images are in a directory for each identity: "
                "use a group column in a CSV of the pairs"
            )
        self.identity_groups.check_coverage(pairs.identities)
        first, second = self.identity_groups.get_groups(pairs.identities)[pairs.indices].T
        return np.where(first == second, first, NO_GROUP)

    def _load_auxiliary_faces(self) -> Faces:
        """Return the auxiliary identities that share no name and no image with the pairs."""
        pairs, table = self._pair_set.pairs, self._table
        tested = Faces(
            self._scanner.crop,
            people=np.full(len(pairs.image_names), "") if pairs.identities is None else pairs.identities,
            names=pairs.image_names,
            groups=np.arange(len(pairs.image_names)),
            hashes=table["hashes"],
            thumbnails=table["thumbnails"],
            images=table["images"],
        )[table["has_face"]]
        if self.auxiliary == "lfw":  # several public sets have LFW's identities, in other images
            require(
                pairs.identities is not None,
                f"the pairs name no identities, and may have auxiliary=lfw's: {_OWN_DIRECTORY_ADVICE}",
            )
            lfw = load_lfw_auxiliary(tested.crop)
            require(
                len(exclude_known_identities(lfw, tested)) == len(lfw),
                f"with auxiliary=lfw, the network would see the pairs' identities: {_OWN_DIRECTORY_ADVICE}",
            )
            return lfw
        if pairs.identities is None:
            logger.warning(
                f"The pairs name no identities, so {self.auxiliary} is checked only for their images."
            )
        auxiliary = load_auxiliary_faces(self.auxiliary, tested)
        if auxiliary is None:
            raise FacelabError(f"{self.auxiliary} has fewer than two usable identities that the pairs lack")
        return auxiliary

    def _score_pairs(self, embedder: Embedder) -> PairScores:
        pairs, table = self._pair_set.pairs, self._table
        test_indices, probe_indices = pairs.indices, np.zeros(0, int)
        if self.corruption:
            probe_indices, positions = np.unique(pairs.indices[:, 1], return_inverse=True)
            test_indices = np.stack([pairs.indices[:, 0], len(pairs.image_names) + positions], axis=1)
            crop = get_reference_crop(self._scanner.crop)
            references = self._pair_set.scan_images(Scanner(crop, locate=self._scanner.locate))

        def extract_features(image_mask: np.ndarray) -> np.ndarray:
            fitted = embedder
            if "embeddings" in table:
                features = table["embeddings"]
            elif self.trains_network:
                features = embedder.transform(table["images"])
            else:
                train_mask = image_mask if embedder.learns else None
                fitted, features = fit_transformer(
                    embedder, table["images"], pairs.image_names, None, train_mask
                )
            parts = [features]
            for start in range(0, len(probe_indices), _IMAGES_PER_BATCH):
                batch = probe_indices[start : start + _IMAGES_PER_BATCH]
                hashes = [image_hash or "0" for image_hash in references["hashes"][batch].tolist()]
                faces = self.corruption.corrupt_faces(references["images"][batch], hashes, self._scanner.crop)
                parts.append(fitted.transform(faces))
            return np.concatenate(parts) if len(parts) > 1 else features

        task = ScoringTask(pairs, table["has_face"], test_indices)
        if embedder.is_face_network or self.trains_network:
            return score_by_cosine(task, extract_features)
        return score_by_learned_metric(task, extract_features, refits=embedder.learns)

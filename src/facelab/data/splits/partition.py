"""Seeded partitions of faces. The duplicates of an image (`Faces.groups`) always stay together."""

from math import ceil

import numpy as np

from facelab.console import format_list
from facelab.data.duplicates.search import Signatures, find_near_duplicates
from facelab.data.faces import Faces, FaceSet
from facelab.data.ingest.identity_names import get_name_key
from facelab.errors import require

type Fold = tuple[np.ndarray, np.ndarray]  # training indices, validation indices

# The second entropy word of a generator, which makes its stream independent of others with the same seed.
_SHOT_STREAM = 1
_FOLD_STREAM = 2
_NO_FOLD = -1


def sample_test_mask(faces: Faces, test_fraction: float, seed: int, *, stratify: bool = True) -> np.ndarray:
    """Return a bool mask (N,) of the test faces.

    Without `stratify` and duplicates, it selects what `train_test_split` does for the same seed.
    """
    too_few = [identity for identity, count in faces.count_images_by_identity().items() if count < 2]
    require(
        not too_few,
        f"a split needs two distinct images of each identity, and there is one of {format_list(too_few)}",
    )
    order = np.random.RandomState(seed).permutation(len(faces))
    strata = faces.labels if stratify else np.zeros(len(faces), int)
    test_mask = np.zeros(len(faces), bool)
    for stratum, test_count in enumerate(_allocate_test_counts(np.bincount(strata), test_fraction)):
        test_mask[_select_whole_groups(order[strata[order] == stratum], faces.groups, test_count)] = True
    return test_mask


def _allocate_test_counts(stratum_sizes: np.ndarray, test_fraction: float) -> np.ndarray:
    """Return each stratum's test count by the largest remainder method, with an image in both splits."""
    exact_counts = stratum_sizes * test_fraction
    counts = np.floor(exact_counts).astype(int)
    unallocated_count = ceil(stratum_sizes.sum() * test_fraction) - counts.sum()
    counts[np.argsort(counts - exact_counts, kind="stable")[:unallocated_count]] += 1
    return np.clip(counts, 1, stratum_sizes - 1)


def _select_whole_groups(indices: np.ndarray, groups: np.ndarray, max_count: int) -> list[int]:
    """Return the first groups of `indices` that fit in `max_count` or, if none does, the smallest."""
    indices_by_group: dict[int, list[int]] = {}
    for index in indices.tolist():
        indices_by_group.setdefault(groups[index], []).append(index)
    selected: list[int] = []
    for members in indices_by_group.values():
        if len(selected) + len(members) <= max_count:
            selected += members
    return selected or min(indices_by_group.values(), key=len)


def require_valid_split(train: Faces, test: Faces, description: str) -> None:
    """Reject a user's split if `test` has a duplicate of a training image, or an identity without one."""
    duplicates = test.names[np.isin(test.groups, train.groups)].tolist()
    require(not duplicates, f"{description} tests on copies of training images: {format_list(duplicates)}")
    untrained = np.setdiff1d(test.people, train.people).tolist()
    require(not untrained, f"{description} gives no training image of {format_list(untrained)}")


def sample_shot_mask(faces: Faces, shots: int, seed: int) -> np.ndarray:
    """Return a bool mask (N,) of `shots` distinct images per identity. Fewer shots are a subset of more."""
    order = np.random.default_rng([seed, _SHOT_STREAM]).permutation(faces.distinct_indices)
    keep_mask = np.zeros(len(faces), bool)
    for identity in faces.classes:
        keep_mask[order[faces.people[order] == identity][:shots]] = True
    return keep_mask


def assign_folds(faces: FaceSet, fold_count: int, seed: int, *, stratify: bool = True) -> np.ndarray:
    """Return the index (N,) of the fold that validates on each face.

    It is -1 for an identity's only image, which is in every training set. With `stratify`, there are no
    more folds than the largest identity has images.
    """
    _, first_indices, group_indices = np.unique(faces.groups, return_index=True, return_inverse=True)
    group_labels = faces.labels[first_indices]
    image_counts = np.bincount(group_labels)
    order = np.random.default_rng([seed, _FOLD_STREAM]).permutation(len(group_labels))
    order = order[image_counts[group_labels[order]] > 1]
    if stratify:
        order = order[np.argsort(group_labels[order], kind="stable")]
        fold_count = min(fold_count, int(image_counts.max()))
    group_folds = np.full(len(group_labels), _NO_FOLD)
    group_folds[order] = np.arange(len(order)) % fold_count
    return group_folds[group_indices]


def build_folds(fold_indices: np.ndarray, origins: np.ndarray) -> list[Fold]:
    """Return the folds of N real images that are followed by M synthetic ones.

    A synthetic image is never validated on, and leaves the training set together with its origin.

    Args:
        fold_indices: The result (N,) of `assign_folds`.
        origins: For each synthetic image (M,), the index of the real image that it was made from.
    """
    extended_indices = np.concatenate([fold_indices, fold_indices[origins]])
    return [
        (np.flatnonzero(extended_indices != fold), np.flatnonzero(fold_indices == fold))
        for fold in range(fold_indices.max() + 1)
    ]


def exclude_known_identities(
    external: Faces, *known: FaceSet, by_name: bool = True, compare_faces: bool = True
) -> Faces:
    """Return `external` without any identity that shares a name or an image with the `known` faces.

    Without `compare_faces` only thumbnails are compared, which is fast and misses cropped copies.
    """
    shared_mask = np.zeros(len(external), bool)
    for faces in known:
        if by_name:
            shared_mask |= np.isin(_get_name_keys(external), _get_name_keys(faces))
        shared_mask[_find_duplicated_indices(external, faces, compare_faces)] = True
    return external[~np.isin(external.people, external.people[shared_mask])]


def _find_duplicated_indices(external: Faces, known: FaceSet, compare_faces: bool) -> np.ndarray:
    """Return the indices of the `external` images that `known` has too."""
    external_signatures, known_signatures = Signatures.from_faces(external), Signatures.from_faces(known)
    if not compare_faces or (external.is_benchmark and known.is_benchmark):  # neither set was edited
        external_signatures = Signatures(external.hashes, external.thumbnails)
    elif external.is_benchmark:  # the user's images are the copies, and as queries they take less time
        return find_near_duplicates(known_signatures, external_signatures)[:, 1]
    return find_near_duplicates(external_signatures, known_signatures)[:, 0]


def _get_name_keys(faces: FaceSet) -> np.ndarray:
    return np.array([get_name_key(identity) for identity in faces.classes.tolist()], str)[faces.labels]

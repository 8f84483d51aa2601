"""Average-linkage clustering on the cosine, without a matrix of all similarities.

The mean cosine between two clusters is the dot product of their mean embeddings. Merging never brings a
cluster closer to a third, so all reciprocal nearest neighbors can merge at once (Murtagh, 1983).
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

VALUES_PER_BLOCK = 2**23  # of a similarity matrix that are held at once


class Conflicts(NamedTuple):
    """Pairs of faces that are unlikely to show one identity."""

    pairs: np.ndarray  # int (M, 2), in both orders
    penalty: float  # subtracted once from the similarity of two clusters that any pair spans


_NO_CONFLICTS = Conflicts(np.zeros((0, 2), int), 0.0)


def cluster_by_average_linkage(
    embeddings: np.ndarray,
    threshold: float,
    deficits: np.ndarray | None = None,
    conflicts: Conflicts = _NO_CONFLICTS,
) -> np.ndarray:
    """Return a label (N,) for each of `embeddings` (N, D), merging clusters more similar than `threshold`.

    Args:
        deficits: Shape (N,). The product of two faces' deficits is subtracted from their cosine.
    """
    face_count = len(embeddings)
    means = np.c_[embeddings, np.zeros(face_count) if deficits is None else deficits].astype(np.float32)
    sizes, similarities = np.ones(face_count, np.float32), np.zeros(face_count, np.float32)
    parents, neighbors = np.arange(face_count), np.zeros(face_count, int)
    active = outdated = np.arange(face_count)
    while len(active) > 1 and len(outdated):
        neighbors[outdated], similarities[outdated] = _find_neighbors(means, outdated, active, conflicts)
        active = active[similarities[active] > threshold]  # the others are final
        targets = active[(neighbors[neighbors[active]] == active) & (active < neighbors[active])]
        targets = targets[np.isin(neighbors[targets], active)]
        if not len(targets):  # rounding can leave a cycle of equally similar clusters
            targets = active[np.argsort(-similarities[active])[:1]]
        sources = neighbors[targets]
        merged_sizes = sizes[targets] + sizes[sources]
        means[targets] += (sizes[sources] / merged_sizes)[:, None] * (means[sources] - means[targets])
        sizes[targets], parents[sources] = merged_sizes, targets
        conflicts = conflicts._replace(pairs=parents[conflicts.pairs])
        active = np.setdiff1d(active, sources)
        unchanged = np.setdiff1d(active, targets)
        outdated = active[np.isin(active, targets) | ~np.isin(neighbors[active], unchanged)]
    while (parents[parents] != parents).any():
        parents = parents[parents]
    return np.unique(parents, return_inverse=True)[1]


def split_into_blocks(indices: np.ndarray, column_count: int) -> list[np.ndarray]:
    """Split `indices` into nonempty runs whose rows of `column_count` values fit in a block."""
    block_count = min(len(indices), 1 + len(indices) * column_count // VALUES_PER_BLOCK)
    return np.array_split(indices, block_count) if block_count else []


def _find_neighbors(
    means: np.ndarray, queries: np.ndarray, candidates: np.ndarray, conflicts: Conflicts
) -> tuple[np.ndarray, np.ndarray]:
    """Return the most similar other cluster among `candidates` for each of `queries`, and that similarity."""
    candidate_means = means[candidates]
    candidate_means[:, -1] *= -1  # the last column holds the deficits
    columns = np.full(len(means), -1)
    columns[candidates] = np.arange(len(candidates))
    conflict_matrix = None
    if len(pairs := conflicts.pairs[columns[conflicts.pairs[:, 1]] >= 0]):
        entries = np.ones(len(pairs), bool), (pairs[:, 0], columns[pairs[:, 1]])
        conflict_matrix = csr_array(entries, shape=(len(means), len(candidates)))
    neighbors, similarities = [], []
    for indices in split_into_blocks(queries, len(candidates)):
        block, rows = means[indices] @ candidate_means.T, np.arange(len(indices))
        if conflict_matrix is not None:
            block[conflict_matrix[indices].nonzero()] -= conflicts.penalty
        block[rows, columns[indices]] = -np.inf
        neighbors.append(block.argmax(axis=1))
        similarities.append(block[rows, neighbors[-1]])
    return candidates[np.concatenate(neighbors)], np.concatenate(similarities)

"""Building a face network's gallery from embeddings and their qualities."""

from dataclasses import replace

import numpy as np

from facelab.data.embeddings import Embeddings
from facelab.features.base import Embedder, normalize_rows
from facelab.recognition.clustering import cluster_by_average_linkage
from facelab.recognition.matchers import Gallery
from facelab.recognition.model import Model
from facelab.recognition.quality import compute_deficits, compute_template_weights, get_poor_mask
from facelab.recognition.similarity import group_indices_by_label
from facelab.vision.alignment import Crop


def build_gallery_model(
    crop: Crop,
    embedder: Embedder,
    embeddings: Embeddings,
    identities: np.ndarray,
    template_indices: np.ndarray | None = None,
) -> Model:
    """Return a model without a threshold, whose templates are quality-weighted means of `embeddings`.

    Args:
        identities: Shape (N,).
        template_indices: int (N,), from `assign_templates`. None gives each identity one template.
    """
    weights = compute_template_weights(embedder, embeddings.qualities)
    gallery = Gallery().fit(embeddings.vectors, identities, weights, template_indices)
    return add_template_deficits(Model(crop, embedder, gallery), embeddings, identities)


def add_template_deficits(model: Model, embeddings: Embeddings, identities: np.ndarray) -> Model:
    """Return `model` with the deficit of each identity's template, given its images' `embeddings`."""
    weights = compute_template_weights(model.embedder, embeddings.qualities)
    deficits = compute_deficits(model.embedder, embeddings.qualities)
    if not deficits.any():
        return model
    # A template is a weighted sum divided by its norm, and so is its deficit.
    labels = np.searchsorted(model.people, identities)
    norms = np.linalg.norm(Gallery().fit(embeddings.vectors, identities, weights).sums_, axis=1)
    return replace(
        model, template_deficits=np.bincount(labels, weights * deficits).astype(np.float32) / norms
    )


def assign_templates(embedder: Embedder, embeddings: Embeddings, labels: np.ndarray) -> np.ndarray:
    """Return for each face the index (N,) of its template among its identity's, the largest being 0.

    Images that do not resemble each other, such as an adult's and a child's, would have a mean that matches
    neither. Only trusted labels put such images together.
    """
    template_indices = np.zeros(len(labels), int)
    if not (score_model := embedder.score_model):
        return template_indices
    threshold = (score_model.impostor_mean + score_model.genuine_median) / 2
    poor_mask = get_poor_mask(embedder, embeddings.qualities)
    for indices in group_indices_by_label(labels):
        good_indices = indices[~poor_mask[indices]]
        vectors = embeddings.vectors[good_indices]
        if len(good_indices) < 2 or not (clusters := cluster_by_average_linkage(vectors, threshold)).any():
            continue
        clusters = np.argsort(np.argsort(-np.bincount(clusters), kind="stable"))[clusters]
        templates = normalize_rows(Gallery().fit(vectors, clusters).sums_)
        template_indices[indices] = (embeddings.vectors[indices] @ templates.T).argmax(axis=1)
        template_indices[good_indices] = clusters
    return template_indices

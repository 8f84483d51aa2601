"""Labeled populations of embeddings, and what facelab's defaults give on them. Embeddings are cached."""

from dataclasses import replace
from itertools import groupby

import numpy as np
from PIL import Image, ImageFilter
from sklearn.metrics import pair_confusion_matrix

import facelab
from facelab import Recognizer
from facelab.data.embeddings import Embeddings
from facelab.data.faces import EmbeddedFaces
from facelab.data.sources.bundled import ORL
from facelab.data.sources.lfw import MIN_BENCHMARK_IMAGES, get_lfw_root, is_impostor
from facelab.recognition.enrollment.label_noise import filter_label_noise
from facelab.recognition.grouping import cluster_identities
from facelab.recognition.open_set.network_thresholds import get_threshold_rules
from facelab.recognition.quality import compute_deficits
from facelab.recognition.similarity import group_indices_by_label
from facelab.storage.locations import get_cache_directory
from facelab.vision.alignment import Crop

DRAW_COUNT, MAX_PROBES_PER_IDENTITY = 20, 10
CALTECH_RELATIVE = "julie"  # is left out, since she looks like a relative of `gloria`
# LFW has no labels for origin. These romanized names are a rough, model-labelled proxy.
SURNAMES = (
    "Chen Cho Choi Chung Goh Gong Han Hu Huang Jeong Jiang Kang Li Lin Liu Paek Qian Roh Tang Wang Wen Wu Xu "
    "Yang Yao Yu Zeng Zhang Zhao Zhou Zhu"
)
AMBIGUOUS_SURNAMES = "Kim Lee Park"  # these count only before a hyphenated given name
GIVEN_NAME_PREFIXES = (
    "Heiz Hide Hiro Ichi Juni Kazu Keiz Koi Koj Masa Naoto Nobu Shin Taka Take Toshi Yasu Yoko Yoriko "
    "Yosh Yuk"
)


def embed_directory(directory, network):
    """Return the faces that `predict` would see in a directory with a subdirectory for each identity."""
    faces = facelab.embed(directory, extractor=network)
    embeddings = Embeddings(faces.embeddings, faces.qualities)
    indices_by_name = {
        f"{path.parent.name}/{path.name}": list(indices)
        for path, indices in groupby(range(len(faces.images)), faces.images.__getitem__)
    }
    names = np.array(list(indices_by_name))
    return EmbeddedFaces(
        network.get_crop(Crop()),
        people=np.array([name.partition("/")[0] for name in names]),
        names=names,
        hashes=names,
        thumbnails=np.zeros((len(names), 0), np.uint8),
        groups=np.arange(len(names)),
        embeddings=embeddings[[indices[0] for indices in indices_by_name.values()]],
        secondary_faces={
            name: embeddings[indices[1:]] for name, indices in indices_by_name.items() if indices[1:]
        },
    )


def embed_derived_images(title, names, create_image, network):
    """Save `create_image(name)` for each of `names` in the cache directory, once, and embed them."""
    directory = get_cache_directory() / "benchmarks" / title
    for name in names:
        if not (directory / name).exists():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            create_image(name).save(directory / name, quality=90)
    return embed_directory(directory, network)


def embed_blurred_lfw(title, names, sigma, network):
    blur = ImageFilter.GaussianBlur(sigma)
    return embed_derived_images(
        title, names, lambda name: Image.open(get_lfw_root() / name).filter(blur), network
    )


def embed_orl(network):
    faces = ORL().load(Crop(size=(112, 92)))
    images = dict(zip(np.char.replace(faces.names, ".pgm", ".png").tolist(), faces.images, strict=True))
    return embed_derived_images("orl", images, lambda name: Image.fromarray(images[name]), network)


def get_auxiliary_mask(lfw):
    is_rare = np.bincount(lfw.labels) < MIN_BENCHMARK_IMAGES
    return (is_rare & ~np.array(list(map(is_impostor, lfw.classes.tolist()))))[lfw.labels]


def select_east_asian_names(faces):
    def is_east_asian(identity):
        first_name, _, rest = identity.partition("_")
        return (
            first_name in SURNAMES.split()
            or (first_name in AMBIGUOUS_SURNAMES.split() and "-" in rest)
            or first_name.startswith(tuple(GIVEN_NAME_PREFIXES.split()))
        )

    return faces[np.array(list(map(is_east_asian, faces.people.tolist())))]


def select_images(faces, identity_count, max_image_count):
    """Return the first images of the identities that have the most."""
    indices_by_identity = sorted(group_indices_by_label(faces.labels), key=len, reverse=True)
    return faces[
        np.concatenate([indices[:max_image_count] for indices in indices_by_identity[:identity_count]])
    ]


def sample_gallery(labels, identity_count, shot_count, rng, max_probe_count=None):
    """Return the indices of `shot_count` images each of random identities, and of their other images."""
    selected_labels = rng.permutation(np.flatnonzero(np.bincount(labels) > shot_count))[:identity_count]
    index_lists = [rng.permutation(np.flatnonzero(labels == label)) for label in selected_labels]
    return (
        np.concatenate([indices[:shot_count] for indices in index_lists]),
        np.concatenate([indices[shot_count:][:max_probe_count] for indices in index_lists]),
    )


def measure_identification(faces, network, identity_count, shot_count):
    """Return the mean TPIR and FPIR in percent. An identity that the label check drops counts as missed."""
    labels, rates = faces.labels, []
    for seed in range(DRAW_COUNT):
        rng = np.random.default_rng(seed)
        gallery, probes = sample_gallery(labels, identity_count, shot_count, rng, MAX_PROBES_PER_IDENTITY)
        selection = filter_label_noise(faces[gallery], network, verify=True).selection
        model = Recognizer(network).fit(faces[gallery].select_faces(selection)).model
        names, scores = model.find_best_matches(faces.embeddings.vectors, faces.embeddings.qualities)
        accepted_mask, impostor_mask = scores > model.threshold, ~np.isin(labels, labels[gallery])
        rates.append(
            [(accepted_mask & (names == faces.people))[probes].mean(), accepted_mask[impostor_mask].mean()]
        )
    return 100 * np.mean(rates, axis=0)


def score_pairs(embeddings, first_indices, second_indices, network):
    """Return the score that `verify` gives each pair of faces."""
    vectors, deficits = embeddings.vectors, compute_deficits(network, embeddings.qualities)
    cosines = np.einsum("ij,ij->i", vectors[first_indices], vectors[second_indices])
    return cosines - deficits[first_indices] * deficits[second_indices]


def get_accepted_mask(scores, network):
    return scores > get_threshold_rules(network).get_verification_threshold()


def sample_impostor_scores(faces, network, pair_count=200_000):
    """Return the scores of random pairs of two identities."""
    first, second = np.random.default_rng(0).integers(len(faces), size=(2, pair_count))
    return score_pairs(faces.embeddings, first, second, network)[faces.labels[first] != faces.labels[second]]


def measure_grouping(faces, network):
    """Return `group`'s pairwise F1, and the percentage of faces in a group that is not their identity's."""
    numbers, labels = cluster_identities(faces.embeddings, network), faces.labels
    predicted = np.where(numbers, numbers, -1 - np.arange(len(faces)))
    (_, merged_count), (split_count, correct_count) = pair_confusion_matrix(labels, predicted)
    majority_counts = [np.bincount(labels[numbers == number]).max() for number in range(1, numbers.max() + 1)]
    wrong_count = np.count_nonzero(numbers) - sum(count for count in majority_counts if count > 1)
    return 2 * correct_count / max(
        1, 2 * correct_count + merged_count + split_count
    ), 100 * wrong_count / len(faces)


def sample_archive(faces, seed, frequent_count=100, single_count=1000):
    """Return up to ten images each of the most frequent identities, and one each of random others."""
    rng = np.random.default_rng(seed)
    index_lists = sorted(map(rng.permutation, group_indices_by_label(faces.labels)), key=len, reverse=True)
    singles = rng.permutation([indices[0] for indices in index_lists[frequent_count:]])[:single_count]
    return faces[
        np.concatenate([*(indices[:10] for indices in index_lists[:frequent_count]), singles]).astype(int)
    ]


def simulate_similar_population(faces, seed=0):
    """Return `faces` with embeddings that share a direction and a subspace, each identity to its own degree.

    That raises the mean and the spread of impostor scores, and gives them a heavy tail, as among children.
    """
    rng, vectors = np.random.default_rng(seed), faces.embeddings.vectors
    basis = np.linalg.qr(rng.normal(size=(vectors.shape[1], 15)))[0]
    direction, subspace = basis[:, 0], basis[:, 1:]
    degrees = rng.normal(1, 0.55, len(faces.classes)).clip(0)[faces.labels, None]
    centered = vectors - vectors.mean(axis=0) / 2
    shifted = centered + degrees * (0.55 * centered @ subspace @ subspace.T + 0.4 * direction)
    shifted = (shifted / np.linalg.norm(shifted, axis=1, keepdims=True)).astype(np.float32)
    return replace(faces, embeddings=Embeddings(shifted, faces.embeddings.qualities), secondary_faces={})


def print_population_table(populations, network, identity_count=20):
    print("population | images | identities | TPIR | FPIR | false matches | wrongly grouped | with one each")
    for title, faces in populations.items():
        enrolled_count = min(identity_count, len(faces.classes) // 2)
        tpir, fpir = measure_identification(faces, network, enrolled_count, 1)
        archives = [sample_archive(faces, seed, frequent_count=0) for seed in range(DRAW_COUNT)]
        single_rate = np.mean([measure_grouping(archive, network)[1] for archive in archives])
        false_match_rate = 100 * get_accepted_mask(sample_impostor_scores(faces, network), network).mean()
        print(
            f"{title} | {len(faces):,} | {len(faces.classes):,} | {tpir:.1f} | {fpir:.2f} | "
            f"{false_match_rate:.2f} | {measure_grouping(faces, network)[1]:.1f} | "
            f"{single_rate:.1f}",
            flush=True,
        )

"""The constants that facelab ships, fitted or checked again. Only LFW's auxiliary identities are used.

python -m benchmarks.tuning fusion|scores|populations|threshold|rejector
"""

import logging
import sys

import numpy as np
from scipy.stats import norm

from benchmarks import populations
from benchmarks.populations import sample_gallery
from facelab import Recognizer
from facelab.classifiers.svm.estimator import SVM
from facelab.data.sources.cohort import load_cohort
from facelab.data.sources.lfw import LFWExternal, get_lfw_root
from facelab.features import HOG, LBP, Dlib, Fusion, Gabor, SFace
from facelab.features.fusion import MirroredDescriptors
from facelab.recognition.matchers import Gallery, RidgeMatcher
from facelab.recognition.networks import DEFAULT_NETWORK, get_face_network
from facelab.recognition.similarity import SimilarityStats
from facelab.vision.alignment import Crop

FUSION_CANDIDATES = [
    *(Gabor(wavelength=wavelength, pixels_per_cell=7) for wavelength in (3.5, 5, 7, 10, 14)),
    Gabor(wavelength=5, pixels_per_cell=4),
    *(LBP(radius=radius, pixels_per_cell=cell_size) for radius in (2, 3, 4) for cell_size in (7, 14)),
    *(HOG(pixels_per_cell=cell_size) for cell_size in (7, 14)),
]
GALLERY_SIZES = [(2, 5), (7, 8), (20, 5), (62, 8)]  # identities, and images of each
IMPOSTOR_COUNT, GALLERY_COUNT = 1500, 8
MAX_FALSE_MATCH_RATE = 0.01  # of `verify`, in the most difficult population


def fit_fusion_weights(descriptor_count=10):
    """Print the weights of its descriptors, by gradient descent on a ridge regression's held-out loss."""
    import torch

    faces = LFWExternal().load(Fusion().get_crop(Crop()))
    faces = faces[np.bincount(faces.labels)[faces.labels] >= 6]
    labels, rng, grams = faces.labels, np.random.default_rng(0), []
    for descriptor in FUSION_CANDIDATES:
        features = torch.tensor(MirroredDescriptors([(1, descriptor)]).transform(faces.images))
        features -= features.mean(dim=0)
        grams.append(features @ features.T)
    variances = torch.stack([gram.diagonal().mean() for gram in grams])

    def fit_kernel_weights(indices):
        logits, log_scale = (
            torch.zeros(len(indices), requires_grad=True),
            torch.tensor(3.0, requires_grad=True),
        )
        optimizer = torch.optim.Adam([logits, log_scale], 0.05)
        for _ in range(300):
            train, test = sample_gallery(labels, 60, 5, rng)
            block = np.ix_(np.r_[train, test], train)
            kernels = torch.stack([grams[index][block] / variances[index] for index in indices])
            kernel = torch.einsum("p,pij->ij", logits.softmax(0), kernels)
            classes, train_labels = np.unique(labels[train], return_inverse=True)
            regularized = kernel[: len(train)] + 0.1 * torch.eye(len(train))
            dual_weights = torch.linalg.solve(regularized, torch.eye(len(classes))[train_labels])
            scores = torch.nn.functional.normalize(kernel[len(train) :] @ dual_weights) * log_scale.exp()
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(
                scores, torch.tensor(np.searchsorted(classes, labels[test]))
            ).backward()
            optimizer.step()
        return logits.detach().softmax(0)

    ranking = fit_kernel_weights(range(len(FUSION_CANDIDATES))).argsort(descending=True)
    selected = ranking[:descriptor_count].sort().values
    weights = (fit_kernel_weights(selected) / variances[selected]).sqrt()
    for index, weight in zip(selected, weights / weights.max(), strict=True):
        print(f"({weight:.3f}, {FUSION_CANDIDATES[index]}),")


def fit_score_models():
    """Print the score models. dlib's is fitted to the scores that impostors pass at 1e-2 to 1e-4."""
    for network in (SFace(mirror=False), Dlib()):
        faces = LFWExternal().load(network.get_crop(Crop()))
        vectors, labels, rng = network.transform(faces.images), faces.labels, np.random.default_rng(0)
        stats, scores_by_shots = SimilarityStats.from_embeddings(vectors, labels), {}
        for shot_count in (1, 2, 5):
            indices = sample_gallery(labels, 1000, shot_count, rng)[0]
            gallery = Gallery().fit(vectors[indices], labels[indices])
            scores_by_shots[shot_count] = gallery.compute_scores(vectors)[labels[:, None] != gallery.classes_]
        print(
            f"{network}: impostor_mean={stats.between:.4f}, genuine_median={np.nanmedian(stats.within):.3f}"
        )
        if isinstance(network, SFace):
            gain = (scores_by_shots[5].mean() - scores_by_shots[1].mean()) / (1 - 1 / 5)
            print(f"  impostor_std={scores_by_shots[1].std():.4f}, averaging_gain={gain:.4f}")
            continue
        cases = [(shot_count, rate) for shot_count in scores_by_shots for rate in np.geomspace(1e-2, 1e-4, 5)]
        terms = [[1, -norm.isf(rate), 1 / shot_count - 1] for shot_count, rate in cases]
        targets = [
            np.log(1 - np.quantile(scores_by_shots[shot_count], 1 - rate)) for shot_count, rate in cases
        ]
        print(
            "  location={:.3f}, scale={:.4f}, averaging_gain={:.4f}".format(
                *np.linalg.lstsq(terms, targets)[0]
            )
        )


def check_population_thresholds():
    """Print what SFace's thresholds and quality rules give on shifted auxiliary identities."""
    logging.getLogger("facelab").setLevel(logging.ERROR)
    network = get_face_network(DEFAULT_NETWORK)
    lfw = populations.embed_directory(get_lfw_root(), network)
    auxiliary = lfw[populations.get_auxiliary_mask(lfw)]
    subset = populations.select_images(auxiliary, 200, 3)
    shifted_populations = {
        "auxiliary": subset,
        "East Asian names": populations.select_east_asian_names(auxiliary),
        "simulated similar": populations.simulate_similar_population(subset),
    }
    for sigma in (3, 7):
        title = f"auxiliary blurred by {sigma}"
        shifted_populations[title] = populations.embed_blurred_lfw(
            title, subset.names.tolist(), sigma, network
        )
    populations.print_population_table(shifted_populations, network)
    threshold = max(
        np.quantile(populations.sample_impostor_scores(faces, network), 1 - MAX_FALSE_MATCH_RATE)
        for faces in shifted_populations.values()
    )
    print(f"verification threshold: {threshold:.3f}")


def iterate_galleries(extractor):
    """Yield each gallery size, random pairs of a gallery and its probes, and the impostors."""
    faces, rng = LFWExternal().load(extractor.get_crop(Crop())), np.random.default_rng(0)
    labels = faces.labels
    impostors = faces[np.bincount(labels)[labels] == 1][:IMPOSTOR_COUNT]
    for size in GALLERY_SIZES:
        splits = [sample_gallery(labels, *size, rng) for _ in range(GALLERY_COUNT)]
        yield size, [(faces[train], faces[test]) for train, test in splits], impostors


def compute_tpir(names, scores, probes, threshold):
    return 100 * np.mean((names == probes.people) & (scores > threshold))


def check_left_out_thresholds():
    """Print the TPIR and FPIR at a recognizer's own threshold for 1%, and the TPIR at exactly 1%."""
    for extractor in (HOG(), LBP(), Fusion()):
        embedder = extractor.get_stages().embedder
        for size, splits, impostors in iterate_galleries(extractor):
            impostor_features, rates = embedder.transform(impostors.images), []
            for gallery, probes in splits:
                model = Recognizer(extractor).fit(gallery).model
                matches = model.find_best_matches(embedder.transform(probes.images))
                impostor_scores = model.find_best_matches(impostor_features)[1]
                thresholds = (model.threshold, np.quantile(impostor_scores, 0.99))
                tpir, best_tpir = (compute_tpir(*matches, probes, threshold) for threshold in thresholds)
                rates.append([tpir, 100 * np.mean(impostor_scores > model.threshold), best_tpir])
            print(extractor, size, "TPIR {:.1f}, FPIR {:.1f}; at 1%: {:.1f}".format(*np.mean(rates, axis=0)))


def compare_rejectors():
    """Print the TPIR at an FPIR of 1% by a one-vs-rest SVM's own score, and by the ridge rejector's."""
    for extractor in (HOG(), LBP()):
        for size, splits, impostors in iterate_galleries(extractor):
            cohort_features, rates = extractor.transform(load_cohort(impostors).images), []
            for gallery, probes in splits:
                train = extractor.transform(gallery.images)
                queries = extractor.transform(np.concatenate([probes.images, impostors.images]))
                svm = SVM(C=10, gamma="distance", multiclass="ovr").fit(train, gallery.people)
                svm_scores = svm.compute_class_scores(queries)
                ridge_scores = (
                    RidgeMatcher().fit(train, gallery.people, cohort_features).compute_scores(queries)
                )
                winners, probe_count = svm_scores.argmax(axis=1), len(probes)
                for scores in (svm_scores, ridge_scores):
                    scores = scores[np.arange(len(queries)), winners]
                    threshold = np.quantile(scores[probe_count:], 0.99)
                    names = svm.classes_[winners[:probe_count]]
                    rates.append(compute_tpir(names, scores[:probe_count], probes, threshold))
            print(extractor, size, f"SVM {np.mean(rates[::2]):.1f}, ridge {np.mean(rates[1::2]):.1f}")


if __name__ == "__main__":
    {
        "fusion": fit_fusion_weights,
        "scores": fit_score_models,
        "populations": check_population_thresholds,
        "threshold": check_left_out_thresholds,
        "rejector": compare_rejectors,
    }[sys.argv[1]]()

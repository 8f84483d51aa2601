"""The sample command: a generator's images as files, in a directory for each identity."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facelab.augmentation.base import MAX_SYNTHETIC_IMAGES
from facelab.console import format_count, format_list, print_result
from facelab.data.faces import Faces
from facelab.data.ingest.discovery import normalize_name
from facelab.data.ingest.face_loader import load_identity_faces
from facelab.data.ingest.identity_names import get_directory_names
from facelab.data.ingest.scanner import Scanner
from facelab.data.sources.directory import DirectorySource
from facelab.diffusion.embeddings import create_request
from facelab.diffusion.generator import Generator
from facelab.diffusion.new_identities import sample_identity_embeddings
from facelab.diffusion.pretrained import load_shipped_prior
from facelab.diffusion.request import SampleRequest
from facelab.errors import require, require_count
from facelab.recognition.image_inputs import iterate_paths
from facelab.reporting.figures.job import plot_labeled_rows
from facelab.reporting.image_grid import save_image
from facelab.reporting.output_directory import claim_sample_directory
from facelab.workflows.commands.output import require_outside

_MAX_SHEET_ROWS, _MAX_SHEET_COLUMNS = 70, 12
_IMAGES_PER_REQUEST = 8192  # which bounds the memory
_DEFAULT_NAME = "person"


class _Plan(NamedTuple):
    """The identities' names, and a request with one row for each identity or, with `faces`, their images."""

    names: list[str]
    request: SampleRequest | None = None
    faces: Faces | None = None


def sample(
    checkpoint: Path | None,
    output: Path,
    identity_name: str | None,
    image_count: int,
    seed: int,
    source_directory: Path | None,
    source_images: Sequence[Path],
    identity_count: int | None,
    trusted: Sequence[str],
) -> None:
    """Run `facelab sample`, with the shipped prior unless a `checkpoint` is given."""
    require_count("-n", image_count)
    require_count("--seed", seed, minimum=0)
    names_identities = bool(source_directory or source_images) or identity_count is not None
    require(checkpoint or names_identities, "give a generator.ckpt, --from IMAGE or --identities N")
    require_outside(output, "-o", [source_directory] if source_directory else source_images)
    generator = Generator.load(checkpoint, trusted) if checkpoint else load_shipped_prior()
    require(
        names_identities or not generator.config.is_prior,
        "a prior needs --from IMAGE, --photos DIR or --identities N",
    )
    require(
        generator.config.conditioning != "label" or not names_identities,
        "this generator samples only its own identities: drop --from, --photos and --identities",
    )
    if identity_count is not None:
        plan = _plan_new_identities(generator, identity_count, image_count, seed)
    elif source_images:
        faces = load_identity_faces(
            normalize_name(identity_name or _DEFAULT_NAME),
            list(iterate_paths(source_images)),
            Scanner(generator.crop),
        )
        require(len(faces), "none of the images after --from shows a face")
        plan = _Plan(faces.classes.tolist(), faces=faces)
    elif source_directory:
        faces = DirectorySource(source_directory, 1, 1).load(generator.crop)
        plan = _Plan(faces.classes.tolist(), faces=faces)
    else:
        plan = _Plan(
            generator.people, SampleRequest(np.arange(len(generator.people)), embeddings=generator.templates)
        )
    labels = np.arange(len(plan.names))
    if identity_name:
        require(
            normalize_name(identity_name) in plan.names,
            f"there is no identity {identity_name}: choose from {format_list(plan.names)}",
        )
        labels = np.array([plan.names.index(normalize_name(identity_name))])
    _require_within_limit(len(labels), image_count)
    claim_sample_directory(output)
    _write_samples(generator, plan, labels, image_count, seed, output)
    print_result(
        f"Saved {format_count(len(labels) * image_count, 'image')} and contact_sheet.png in {output}."
    )


def _plan_new_identities(generator: Generator, identity_count: int, image_count: int, seed: int) -> _Plan:
    require_count("--identities", identity_count)
    require(generator.templates is not None, "--identities needs a prior that is conditioned on embeddings")
    _require_within_limit(identity_count, image_count)
    names = [f"synthetic_{seed}_{index:06}" for index in range(1, identity_count + 1)]
    return _Plan(
        names,
        SampleRequest(
            np.arange(identity_count), embeddings=sample_identity_embeddings(generator, identity_count, seed)
        ),
    )


def _require_within_limit(identity_count: int, image_count: int) -> None:
    total = identity_count * image_count
    require(
        total <= MAX_SYNTHETIC_IMAGES,
        f"at most {MAX_SYNTHETIC_IMAGES:,} images can be sampled at once, not {total:,}",
    )


def _write_samples(
    generator: Generator, plan: _Plan, labels: np.ndarray, image_count: int, seed: int, output: Path
) -> None:
    """Sample `image_count` images for each of `labels`, and save them with a contact sheet."""
    directories, sheet = get_directory_names(plan.names), dict[str, np.ndarray]()
    step = max(1, _IMAGES_PER_REQUEST // image_count)
    for start in range(0, len(labels), step):
        batch = labels[start : start + step]
        if plan.request:
            request = plan.request.select_rows(batch.repeat(image_count))
        else:
            assert plan.faces
            face_labels = plan.faces.labels
            origins = np.concatenate(
                [np.resize(np.flatnonzero(face_labels == label), image_count) for label in batch]
            )
            request = create_request(generator, plan.faces, origins, seed)
        samples = generator.sample(request._replace(seed=seed, first_index=start * image_count))
        for label, images in zip(batch, np.split(samples, len(batch)), strict=True):
            name = plan.names[label]
            for stale_path in list((output / directories[name]).glob("generated_[0-9]*.png")):
                stale_path.unlink()  # an earlier run's, which may have had more images
            for number, image in enumerate(images, 1):
                save_image(output / directories[name] / f"generated_{number:04}.png", image)
            if len(sheet) < _MAX_SHEET_ROWS:
                sheet[name] = images[:_MAX_SHEET_COLUMNS]
    plot_labeled_rows(output / "contact_sheet", sheet)

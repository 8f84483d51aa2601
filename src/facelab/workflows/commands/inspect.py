"""The info and cache commands."""

from pathlib import Path
from typing import Any

from facelab.console import format_count, format_list
from facelab.storage.cache import clear_cache, get_cache_usage
from facelab.storage.locations import get_cache_directory
from facelab.workflows.commands.output import is_archive_of_kind, print_record

_MAX_LISTED_NAMES = 200


def info(file: Path, as_json: bool) -> None:
    """Print what the recognizer or generator in `file` holds."""
    is_generator = is_archive_of_kind("generator", file)
    properties = _describe_generator(file) if is_generator else _describe_recognizer(file)
    lines = (f"{key.replace('_', ' ')}: {_format_property(value)}" for key, value in properties.items())
    print_record(as_json, properties, *lines)


def cache(clear: bool, as_json: bool) -> None:
    """Print the cache's size by kind of entry. With `clear`, also empty it."""
    usage = clear_cache() if clear else get_cache_usage()
    total_bytes = sum(byte_count for _, byte_count in usage.values())
    kinds = {kind: {"entries": entries, "bytes": byte_count} for kind, (entries, byte_count) in usage.items()}
    print_record(
        as_json,
        {"folder": str(get_cache_directory()), "bytes": total_bytes, "cleared": clear, "kinds": kinds},
        *(
            f"{byte_count / 1e6:10,.1f} MB  {kind} ({format_count(entry_count, 'entry', 'entries')})"
            for kind, (entry_count, byte_count) in usage.items()
        ),
        f"{'Removed ' if clear else ''}{total_bytes / 1e6:,.1f} MB in {get_cache_directory()}",
    )


def _describe_recognizer(file: Path) -> dict[str, Any]:
    from facelab.recognition.recognizer import Recognizer
    from facelab.recognition.serialization.estimators import get_estimator_identifier

    recognizer = Recognizer.load(file)
    return {
        "kind": "recognizer",
        "extractor": get_estimator_identifier(recognizer.extractor),
        "crop": recognizer.model.crop.method,
        "people": recognizer.people,
        "photos": {identity: len(hashes) for identity, hashes in recognizer.image_hashes_.items()},
        "false_accept_rate": recognizer.false_accept_rate,
        "threshold": recognizer.threshold,
        "updatable": recognizer.enrolled_ is not None,
    }


def _describe_generator(file: Path) -> dict[str, Any]:
    from facelab.diffusion.generator import Generator

    generator = Generator.read(file)
    return {
        "kind": "generator",
        "id": generator.id,
        "people": generator.people,
        "photos": len(generator.seen_hashes),
        "prior": generator.config.is_prior,
        "crop": generator.crop.method,
        "size": list(generator.crop.size),
        "color": generator.crop.color,
        "epochs": generator.config.epochs,
        "seed": generator.seed,
        "loss": generator.losses[-1],
    }


def _format_property(value: Any) -> str:
    match value:
        case dict():  # counts by identity
            return f"{sum(value.values()):,}" if value else "not recorded"
        case list():
            return format_list(list(map(str, value)), _MAX_LISTED_NAMES) or "none"
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:.3g}"
    return str(value)

"""The augmentation methods: their labels, and the controls that each is compared with."""

from typing import NamedTuple

from facelab.evaluation.results import IdentificationResult

REAL_ONLY, GEOMETRIC, DONORS, GAUSSIAN = "none", "geometric", "donors", "gaussian"


class Method(NamedTuple):
    label: str
    control: str | None = GEOMETRIC  # a job's `base` replaces it
    uses_sface: bool = False  # it is conditioned on SFace embeddings


METHODS = {  # by `IdentificationResult.method`
    REAL_ONLY: Method("real only", None),
    "flip": Method("horizontal flips", REAL_ONLY),
    GEOMETRIC: Method("geometric augmentation", REAL_ONLY),
    DONORS: Method("real donors"),
    "folder": Method("imported images"),
    "samples": Method("DDPM samples"),
    "redraw": Method("SDEdit samples"),
    "borrow": Method("DDPM donors", DONORS),
    GAUSSIAN: Method("Gaussian samples", uses_sface=True),
    "prior": Method("pretrained DDPM", uses_sface=True),
    "finetune": Method("fine-tuned DDPM", uses_sface=True),
}


def get_method(name: str) -> Method:
    """Return the built-in method `name`, or one for a user's augmenter of that kind."""
    return METHODS.get(name, Method(name))


def get_base(result: IdentificationResult) -> str:
    """Return the augmentation that a job combines with its generator's samples."""
    return result.base or GEOMETRIC


def get_primary_control(result: IdentificationResult) -> str | None:
    """Return the method that a job must beat to be credited with a gain. A real-only job has none."""
    control = get_method(result.method).control
    return get_base(result) if control == GEOMETRIC and result.base != result.method else control


def list_controls(result: IdentificationResult) -> list[str]:
    """Return the primary control, and for a DDPM that SFace conditions also the Gaussian model alone."""
    primary_control = get_primary_control(result)
    controls = [primary_control] if primary_control else []
    if get_method(result.method).uses_sface and result.method != GAUSSIAN:
        controls.append(GAUSSIAN)
    return controls


def format_method_label(method: str, base: str = GEOMETRIC, keep_real: bool = True) -> str:
    """Return a label such as "DDPM samples + donors". The default base is not named."""
    label = get_method(method).label
    if base not in (GEOMETRIC, method):
        label += f" + {base}"
    return label if keep_real else f"{label} (synthetic only)"

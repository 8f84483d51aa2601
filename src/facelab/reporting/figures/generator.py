"""The figures of a generator."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from facelab.experiments import example_images
from facelab.reporting.figures.canvas import BLUE, ORANGE, Margins, create_axes
from facelab.reporting.figures.job import plot_labeled_rows
from facelab.storage.archive import Archive

_SAMPLE_CAPTIONS = {
    example_images.GENERATOR_SAMPLES: "generated",
    example_images.NEAREST_TRAINING_IMAGES: "nearest training image",
}
_VARIATION_LABELS = {  # by key of `measure_variation`
    "yaw": "yaw (degrees)",
    "light": "light direction (−1 left, 1 right)",
    "mouth": "mouth width (inter-ocular distances)",
}
_BIN_COUNT = 24


def plot_assessment(directory: Path, examples: Archive, with_pdf: bool = True) -> list[Path]:
    """Plot a generator's samples and their variation, if `examples` has them, and return the PNGs' paths."""
    paths = []
    rows = {
        caption: examples.arrays[key] for key, caption in _SAMPLE_CAPTIONS.items() if key in examples.arrays
    }
    if rows:
        plot_labeled_rows(directory / "samples", rows, with_pdf)
        paths.append(directory / "samples.png")
    real = examples.get_arrays(example_images.REAL_VARIATION_PREFIX)
    synthetic = examples.get_arrays(example_images.SYNTHETIC_VARIATION_PREFIX)
    if keys := [key for key in _VARIATION_LABELS if key in real and key in synthetic]:
        _plot_variation(directory / "variation", {key: (real[key], synthetic[key]) for key in keys}, with_pdf)
        paths.append(directory / "variation.png")
    return paths


def plot_losses(path: Path, losses: Sequence[float]) -> None:
    """Plot the training loss of each epoch."""
    with create_axes(path, (4, 2.2)) as (axes,):
        axes.plot(np.arange(1, len(losses) + 1), losses, marker=".", color=BLUE)
        axes.set(xlabel="epoch", ylabel="training loss", ylim=(0, None))


def _plot_variation(
    path: Path, measurements: dict[str, tuple[np.ndarray, np.ndarray]], with_pdf: bool
) -> None:
    """Plot histograms of each measurement's values for real and for generated images."""
    with create_axes(
        path,
        (2.2, 1.6),
        column_count=len(measurements),
        margins=Margins(left=0.5, right=0.2, top=0.45),
        gap=(0.5, 0),
        with_pdf=with_pdf,
    ) as panels:
        for axes, (key, (real, synthetic)) in zip(panels, measurements.items(), strict=True):
            edges = np.histogram_bin_edges(np.concatenate([real, synthetic]), _BIN_COUNT)
            series = (("real", real, BLUE, "solid"), ("generated", synthetic, ORANGE, "dashed"))
            for name, values, color, line_style in series:
                percentages = 100 * np.histogram(values, edges)[0] / len(values)
                label = f"{name}, σ = {values.std():.3g}"
                axes.stairs(percentages, edges, color=color, linestyle=line_style, linewidth=1.3, label=label)
            axes.set_xlabel(_VARIATION_LABELS[key])
            axes.locator_params(nbins=4)
            axes.legend(loc="lower left", bbox_to_anchor=(0, 0.98))
        panels[0].set_ylabel("images (%)")

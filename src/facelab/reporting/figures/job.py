"""The figures of one identification job, plotted from the files in its directory."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib import colormaps

from facelab.evaluation.curves import compute_identity_curves
from facelab.evaluation.predictions import Predictions
from facelab.evaluation.results import OpenSetMetrics
from facelab.experiments import example_images
from facelab.reporting.figures.canvas import (
    BLUE,
    DPI,
    GRAY,
    RED,
    add_image,
    add_text,
    create_axes,
    create_figure,
    estimate_label_width,
    truncate_label,
)
from facelab.reporting.image_grid import create_image_grid
from facelab.reporting.job_store import IdentificationJob

_VIEW_CAPTIONS = {
    example_images.TRAINING_VIEW: "training images",
    example_images.SYNTHETIC_VIEW: "added images",
}
_PADDING = 0.05  # inches
_TITLE_HEIGHT = 0.3
_ROW_HEIGHT = 114 / DPI  # an example image and the gap below it, at one pixel per dot
_GALLERY_COLUMN_COUNT = 8
# The most identities for which a confusion matrix has room for names, for names at full size, and for counts.
_MAX_NAMED_IDENTITIES, _MAX_FULL_SIZE_NAMES, _MAX_COUNTED_IDENTITIES = 70, 40, 15
_MIN_DARK_FRACTION = 0.35  # of a row; from there on a cell is too dark for black text


def plot_job(job: IdentificationJob, with_pdf: bool) -> None:
    """Write the job's figures to its directory `figures`."""
    directory, examples = job.get_path("figures"), job.load_examples()
    _plot_confusion_matrix(directory / "confusion", job.predictions, with_pdf)
    _plot_curves(directory / "curves", job.predictions, job.result.strangers, with_pdf)
    _plot_gallery(directory / "gallery", job.predictions, examples.arrays, with_pdf)
    views = examples.get_arrays(example_images.VIEWS_PREFIX)
    rows = {_VIEW_CAPTIONS.get(name, name): images for name, images in views.items()}
    plot_labeled_rows(directory / "extractor", rows, with_pdf)
    if (retained := examples.arrays.get(example_images.RETAINED_VARIANCE)) is not None:
        with create_axes(directory / "variance", with_pdf=with_pdf) as (axes,):
            axes.plot(np.arange(1, len(retained) + 1), 100 * retained, color=BLUE)
            axes.set(xlabel="components", ylabel="retained variance (%)", yticks=[0, 50, 100], ylim=(0, 100))
            axes.locator_params("x", nbins=4, integer=True)


def plot_labeled_rows(path: Path, rows: Mapping[str, np.ndarray], with_pdf: bool = True) -> None:
    """Plot rows of images, each after its caption. A row is uint8, of shape (N, H, W) or (N, H, W, 3)."""
    grid = create_image_grid(list(rows.values()))
    captions = [truncate_label(caption, 28) for caption in rows]
    left, height = estimate_label_width(captions), _ROW_HEIGHT * len(rows)
    width = height * grid.shape[1] / grid.shape[0]
    with create_figure(path, (left + width + _PADDING, height + 2 * _PADDING), with_pdf) as figure:
        add_image(figure, grid, left, _PADDING, (width, height))
        for index, caption in enumerate(captions):
            y = _PADDING + height - (index + 0.5) * _ROW_HEIGHT
            add_text(figure, left - _PADDING, y, caption, ha="right", va="center")


def _plot_confusion_matrix(path: Path, predictions: Predictions, with_pdf: bool) -> None:
    """Plot the confusion matrix, shaded by the square root of each cell's fraction of its row."""
    counts, identity_count = predictions.confusion_matrix, len(predictions.identities)
    fractions = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
    names, font_size, margin = [], 8 if identity_count <= _MAX_FULL_SIZE_NAMES else 6.5, 0.4
    if identity_count <= _MAX_NAMED_IDENTITIES:
        names = [truncate_label(name, 24) for name in predictions.identities]
        margin = estimate_label_width(names) * font_size / 8 + 0.2
    side_length = float(np.clip(0.3 * identity_count, 1.6, 7.5))
    center, end = margin + side_length / 2, margin + side_length
    offsets = (np.arange(identity_count) + 0.5) * side_length / identity_count
    xs, ys = margin + offsets, end - offsets
    with create_figure(path, (end + 0.2, end + _TITLE_HEIGHT), with_pdf) as figure:
        pixels = colormaps["Blues"](np.sqrt(fractions), bytes=True)[..., :3]
        add_image(figure, pixels, margin, margin, (side_length, side_length))
        add_text(figure, center, end + 0.08, "Confusion matrix", ha="center", size=9)
        add_text(figure, center, 0.1, "predicted", ha="center")
        add_text(figure, 0.1, center, "actual", va="center", rotation=90)
        for name, x, y in zip(names, xs, ys, strict=False):
            add_text(figure, margin - _PADDING, y, name, ha="right", va="center", size=font_size)
            add_text(figure, x, margin - _PADDING, name, ha="center", va="top", rotation=90, size=font_size)
        if identity_count <= _MAX_COUNTED_IDENTITIES:
            for row, column in np.argwhere(counts):
                color = "white" if fractions[row, column] > _MIN_DARK_FRACTION else "black"
                add_text(
                    figure,
                    xs[column],
                    ys[row],
                    str(counts[row, column]),
                    ha="center",
                    va="center",
                    color=color,
                )


def _plot_curves(
    path: Path, predictions: Predictions, open_set: OpenSetMetrics | None, with_pdf: bool
) -> None:
    """Plot the one-vs-rest ROC and precision-recall curves and, given `open_set`, the TPIR by FPIR."""
    with create_axes(path, column_count=3 if open_set else 2, with_pdf=with_pdf) as panels:
        for axes, (x, y) in zip(panels, compute_identity_curves(predictions), strict=False):
            # One line, with a NaN after each identity, renders faster than a line for each.
            joined_y = np.pad(y, ((0, 0), (0, 1)), constant_values=np.nan).ravel()
            joined_x = np.tile(np.append(x, 1), len(y))
            axes.plot(100 * joined_x, 100 * joined_y, color=GRAY, linewidth=0.5, label="each identity")
            axes.plot(100 * x, 100 * y.mean(axis=0), color=BLUE, linewidth=1.8, label="mean")
            axes.set_xticks([0, 50, 100])
        panels[0].set(title="ROC", xlabel="false-positive rate (%)", ylabel="true-positive rate (%)")
        panels[0].legend(loc="lower right")
        panels[1].set(title="Precision-recall", xlabel="recall (%)", ylabel="precision (%)")
        if open_set:
            panels[2].semilogx(*100 * np.transpose(open_set.curve), color=BLUE)
            panels[2].set(title="Open-set identification", xlabel="FPIR (%)", ylabel="TPIR (%)")
            panels[2].set_xticks([0.1, 1, 10, 100], ["0.1", "1", "10", "100"])
            panels[2].minorticks_off()
        for axes in panels:
            axes.set(yticks=[0, 50, 100], ylim=(0, 102))


def _plot_gallery(
    path: Path, predictions: Predictions, examples: Mapping[str, np.ndarray], with_pdf: bool
) -> None:
    """Plot the example test images, each above its predicted identity and, if that is wrong, its true one."""
    indices, images = examples[example_images.GALLERY_INDICES], examples[example_images.GALLERY_IMAGES]
    image_height, image_width = images.shape[1:3]
    cell_height, cell_width = round(1.35 * image_height), max(image_width + 2, round(1.3 * image_height))
    rows = [
        images[start : start + _GALLERY_COLUMN_COUNT]
        for start in range(0, len(images), _GALLERY_COLUMN_COUNT)
    ]
    grid = create_image_grid(rows, (cell_height - image_height, cell_width - image_width))
    width, height = grid.shape[1] / DPI, grid.shape[0] / DPI
    top = _PADDING + height
    with create_figure(path, (max(width, 2) + 2 * _PADDING, top + _TITLE_HEIGHT), with_pdf) as figure:
        add_image(figure, grid, _PADDING, _PADDING, (width, height))
        add_text(figure, _PADDING, top + 0.08, "Predictions, errors first", size=9)
        for position, index in enumerate(indices):
            caption, color = truncate_label(predictions.identities[predictions.predicted[index]], 18), "black"
            if not predictions.correct[index]:
                actual = truncate_label(predictions.identities[predictions.actual[index]], 16)
                caption, color = f"{caption}\nis {actual}", RED
            row, column = divmod(position, _GALLERY_COLUMN_COUNT)
            x, y = _PADDING + column * cell_width / DPI, top - (row * cell_height + image_height + 3) / DPI
            add_text(figure, x, y, caption, va="top", size=6, color=color)

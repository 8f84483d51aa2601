"""The style, layout and saving that all figures share.

Sizes are in inches. Margins are explicit, since automatic layout would render each figure twice.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.image import BboxImage
from matplotlib.transforms import Bbox, TransformedBbox
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from facelab.storage.atomic_write import write_atomically

BLUE, ORANGE, GRAY, RED = "#0072b2", "#e69f00", "#999999", "#c62828"
COLUMN_WIDTH, PAGE_WIDTH = 3.45, 7.1  # of a two-column paper
DPI = 150

_CHARACTER_WIDTH = 0.07
_FONTS = ("DejaVu Sans", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei", "Arial Unicode MS")
# Okabe and Ito's palette, for color-blind readers. The lengths are coprime, so combinations do not repeat.
_SERIES_COLORS = ("#000000", ORANGE, "#56b4e9", "#009e73", "#d55e00", BLUE, "#cc79a7")
_SERIES_MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<", ">")
_SERIES_DASHES = ((1, 1), (4, 1.5), (4, 1, 1, 1), (2, 1), (), (7, 1.5), (4, 1, 1, 1, 1, 1), (1, 2.5))


class Margins(NamedTuple):
    left: float = 0.65
    bottom: float = 0.5
    right: float = 0.15
    top: float = 0.3


_DEFAULT_MARGINS = Margins()


@contextmanager
def create_figure(path: Path, size: tuple[float, float], with_pdf: bool = True) -> Iterator[Figure]:
    """Yield an empty figure of `size` (width, height), then save it as `path`.png and `path`.pdf.

    Without `with_pdf`, an earlier PDF is deleted, since it would no longer match the PNG.
    """
    with matplotlib.rc_context(_get_style()), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure(size, dpi=DPI)
        canvas = FigureCanvasAgg(figure)
        yield figure
        canvas.draw()  # `savefig` would also encode an alpha channel
        with write_atomically(path.with_name(f"{path.name}.png")) as temporary_path:
            image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
            metadata = PngInfo()
            metadata.add_text("Software", f"Matplotlib {matplotlib.__version__}")
            image.save(temporary_path, dpi=(DPI, DPI), pnginfo=metadata, compress_level=2)
        pdf_path = path.with_name(f"{path.name}.pdf")
        if with_pdf:
            with write_atomically(pdf_path) as temporary_path:
                figure.savefig(temporary_path)
        else:
            pdf_path.unlink(missing_ok=True)


@contextmanager
def create_axes(
    path: Path,
    panel_size: tuple[float, float] = (2.6, 2.4),
    *,
    row_count: int = 1,
    column_count: int = 1,
    margins: Margins = _DEFAULT_MARGINS,
    gap: tuple[float, float] = (0.7, 0.7),
    with_pdf: bool = True,
) -> Iterator[Sequence[Any]]:
    """Yield a grid of axes, row by row, then save their figure as `create_figure` does.

    Args:
        panel_size: The width and height of each of the axes.
        gap: The horizontal and vertical space between them.
    """
    (panel_width, panel_height), (gap_x, gap_y) = panel_size, gap
    width = margins.left + column_count * (panel_width + gap_x) - gap_x + margins.right
    height = margins.bottom + row_count * (panel_height + gap_y) - gap_y + margins.top
    layout = {
        "left": margins.left / width,
        "right": 1 - margins.right / width,
        "bottom": margins.bottom / height,
        "top": 1 - margins.top / height,
        "wspace": gap_x / panel_width,
        "hspace": gap_y / panel_height,
    }
    with create_figure(path, (width, height), with_pdf) as figure:
        yield figure.subplots(row_count, column_count, squeeze=False, gridspec_kw=layout).ravel().tolist()


def add_image(
    figure: Figure, pixels: np.ndarray, left: float, bottom: float, size: tuple[float, float]
) -> None:
    """Place uint8 `pixels` (H, W) or (H, W, 3) on `figure`, without axes, which are slow to create."""
    box = TransformedBbox(Bbox.from_bounds(left, bottom, *size), figure.dpi_scale_trans)
    artist = BboxImage(box, interpolation="none")
    artist.set_data(np.asarray(Image.fromarray(pixels).convert("RGBA")))
    figure.add_artist(artist)


def add_text(figure: Figure, x: float, y: float, text: str, **options: Any) -> None:
    """Place `text` at a position from the figure's lower left corner."""
    figure.text(x, y, text, transform=figure.dpi_scale_trans, **options)


def get_series_style(index: int) -> dict[str, Any]:
    """Return the color, marker and dashes of a series, as keyword arguments of `plot`."""
    dashes = _SERIES_DASHES[index % len(_SERIES_DASHES)]
    return {
        "color": _SERIES_COLORS[index % len(_SERIES_COLORS)],
        "marker": _SERIES_MARKERS[index % len(_SERIES_MARKERS)],
        "linestyle": (0, dashes) if dashes else "solid",
        "linewidth": 1.1,
        "markersize": 3.5,
    }


def truncate_label(label: str, max_length: int) -> str:
    return label if len(label) <= max_length else label[: max_length - 1] + "…"


def estimate_label_width(labels: Sequence[str]) -> float:
    """Return a width that fits the longest of `labels` at the default font size."""
    return 0.2 + _CHARACTER_WIDTH * max(map(len, labels))


@cache
def _get_style() -> Any:
    installed_fonts = set(fontManager.get_font_names())
    return {
        "font.family": [font for font in _FONTS if font in installed_fonts],
        "font.size": 8,
        "text.parse_math": False,  # a name with two dollar signs is not a formula
        "text.usetex": False,
        "text.hinting": "no_hinting",  # hinting is half of the time to render text
        "figure.autolayout": False,
        "figure.constrained_layout.use": False,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlesize": 9,
        "axes.titley": 1.0,
        "grid.color": "#eeeeee",
        "legend.frameon": False,
        "legend.handlelength": 3,
        "pdf.fonttype": 42,  # TrueType; publishers reject the default, Type 3
    }

"""The style of all figures, and how they are saved."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib import colormaps, style
from matplotlib.figure import Figure

from sinobench.errors import naming
from sinobench.files import replacing
from sinobench.report.terminal import plain
from sinobench.tomography.geometry import Geometry

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
MISSING_COLOUR = "#f4c7a1"
GREYS = colormaps["gray_r"].with_extremes(bad=MISSING_COLOUR)
TOP_PERCENTILE = 99.7  # colour scales end here, so that one hot voxel does not set them
STYLE = {
    "text.parse_math": False,  # names come from users, and may hold a $
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.linewidth": 0.6,
    "figure.titlesize": 11,
    "figure.constrained_layout.w_pad": 0.06,
    "figure.constrained_layout.h_pad": 0.06,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.frameon": False,
    "image.interpolation": "nearest",
    "pdf.fonttype": 42,
    "savefig.dpi": 170,
}


@contextmanager
def saved_figure(path: Path, title: str, width_in: float, height_in: float) -> Iterator[Figure]:
    """Yield a figure to draw on, then save it in the format of the path's suffix."""
    with style.context(["default", STYLE]):
        figure = Figure(figsize=(width_in, height_in), layout="constrained")
        figure.suptitle(wrapped(title, int(11 * width_in)))
        yield figure
        with naming(f"cannot write {path}"), replacing(path) as temporary:
            figure.savefig(temporary)


def wrapped(text: str, width: int) -> str:
    """Wrap a user's text into at most three lines."""
    return textwrap.fill(plain(text).plain, width, max_lines=3, placeholder="…")


def sinogram_extent(geometry: Geometry) -> tuple[float, float, float, float]:
    """Return a sinogram's `extent` for `imshow`: mm across, and degrees down."""
    left, half_view = -(geometry.bins // 2 + 0.5) * geometry.pixel_mm, 90 / geometry.views
    return left, left + geometry.bins * geometry.pixel_mm, 180 - half_view, -half_view

"""A page of studies seen from the front, to check orientation, units and masks by eye."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sinobench.contract.volume import Volume
from sinobench.files import replacing

COLUMNS = 6
BLACK_SUV = 6.0


@dataclass(frozen=True, eq=False)
class Thumbnail:
    """A study reduced to one picture, so that many fit in memory.

    Attributes:
        facts: Its id, grid, units, maximum and lesion volume, as JSON can hold them.
        activity: A maximum-intensity projection, with its top row first.
        lesions: The mask, projected alike.
        aspect: A pixel's height over its width.
    """

    facts: dict[str, Any]
    activity: np.ndarray
    lesions: np.ndarray | None
    aspect: float


def thumbnail_of(study: str, volume: Volume) -> Thumbnail:
    """Project a study as seen from the front, or from the feet if it is only a thin slab."""
    slice_mm, row_mm, column_mm = map(float, volume.voxel_mm)
    slices, rows, _ = volume.activity.shape
    slab = slices * slice_mm < 0.25 * rows * row_mm

    def project(values: np.ndarray) -> np.ndarray:
        return values.max(axis=0) if slab else values.max(axis=1)[::-1]

    lesions, voxel_ml = volume.lesions, slice_mm * row_mm * column_mm / 1000
    facts = {
        "study": study,
        "shape": volume.activity.shape,
        "voxel_mm": (slice_mm, row_mm, column_mm),
        "units": volume.units,
        "maximum": float(volume.activity.max()),
        "lesion_ml": None if lesions is None else int(np.count_nonzero(lesions)) * voxel_ml,
        "attenuation": volume.attenuation is not None,
    }
    outline = None if lesions is None else project(lesions)
    aspect = (row_mm if slab else slice_mm) / column_mm
    return Thumbnail(facts, project(volume.activity), outline, aspect)


def draw_contact_sheet(
    thumbnails: Sequence[Thumbnail], title: str, credit: str, path: Path
) -> None:
    columns = min(len(thumbnails), COLUMNS)
    rows = math.ceil(len(thumbnails) / columns)
    tallest = max(each.aspect * len(each.activity) / each.activity.shape[1] for each in thumbnails)
    width = max(2.2 * columns, 5)
    height = rows * (width / columns * min(tallest, 2) + 0.5) + 0.9
    figure = Figure(figsize=(width, height), layout="constrained")
    for index, thumbnail in enumerate(thumbnails, start=1):
        _draw(figure.add_subplot(rows, columns, index), thumbnail)
    figure.suptitle(title, parse_math=False)
    caption = f"Maximum-intensity projections, with lesions outlined in red. {credit}"
    figure.supxlabel(textwrap.fill(caption, int(16 * width)), fontsize=7, parse_math=False)
    with replacing(path) as temporary:
        figure.savefig(temporary, format="png", dpi=120)


def _draw(axes: Axes, thumbnail: Thumbnail) -> None:
    units = thumbnail.facts["units"]
    black = BLACK_SUV if units == "SUV" else float(np.percentile(thumbnail.activity, 99.5)) or 1.0
    axes.imshow(thumbnail.activity, cmap="gray_r", vmin=0, vmax=black, aspect=thumbnail.aspect)
    axes.autoscale(False)
    if thumbnail.lesions is not None and thumbnail.lesions.any():
        rows, columns = (np.arange(-1, size + 1) for size in thumbnail.lesions.shape)
        padded = np.pad(thumbnail.lesions, 1)
        axes.contour(columns, rows, padded, [0.5], colors="red", linewidths=0.8)
    axes.text(0.02, 0.98, "R", transform=axes.transAxes, va="top", color="tab:blue", fontsize=8)
    label = f"{thumbnail.facts['study']:.32}\n0 to {black:.3g} {units or '(units not stated)'}"
    axes.set_title(label, fontsize=8, parse_math=False)
    axes.set(xticks=[], yticks=[])

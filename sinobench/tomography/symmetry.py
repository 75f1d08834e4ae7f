"""Folding the system matrix along the square grid's symmetries.

The view at 180 - theta sees an image as the view at theta sees its mirror image, and with an even
number of views the same holds for 90 - theta and 90 + theta. Besides, the line at s sees one half
of an image as the line at -s sees the other half after a half turn. So a quarter of the views,
applied to eight half images of each slice, give them all. That is an eighth of the matrix to build,
hold and read, and eight times as many lanes to fill the CPU's vectors with.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sinobench.tomography.geometry import Geometry
from sinobench.tomography.matrix import field_of_view, layouts, line_blur, system_matrix


class Folded(NamedTuple):
    """The matrix `collect @ kron(core, identity(copies)) @ spread`.

    `spread` makes the copies. `collect` adds up each line's two halves, and blurs the lines.
    """

    spread: csr_array
    core: csr_array
    collect: csr_array

    @property
    def transposed(self) -> Folded:
        return Folded(*(part.T.tocsr() for part in reversed(self)))


def folded_matrix(geometry: Geometry, oversample: int, blur_mm: float = 0.0) -> Folded:
    """Fold the system matrix of all views."""
    pixels, lines = layouts(geometry)
    views, centre, middle = geometry.views, geometry.pixels // 2, geometry.bins // 2
    inside = field_of_view(geometry.pixels)
    y, x = np.subtract(np.nonzero(inside), centre)
    view = np.arange(views)
    # For each mirror image: where a pixel goes in it, and the core's view that gives each view.
    mirrors = [((y, x), view), ((y, -x), views - view)]
    if views % 2 == 0:
        mirrors += [((-x, -y), views // 2 - view), ((x, -y), view - views // 2)]
    copies = 2 * len(mirrors)

    # The core has an odd side and an odd number of bins, so that each has its mirror image.
    side, kept = 2 * centre + 1, views // len(mirrors) + 1
    square = replace(geometry, pixels=side, bins=2 * middle + 1)
    square_pixels, kept_lines = layouts(square, slice(kept))
    half = field_of_view(side) & (np.arange(side**2) <= side**2 // 2).reshape(side, side)
    used = np.sort(square_pixels.places[half.ravel()])
    core = system_matrix(square, oversample, slice(kept), region=half)[:, used]

    offsets = np.array([y * side + x for (y, x), _ in mirrors])  # from the centre, row by row
    column = np.searchsorted(used, square_pixels.places[side**2 // 2 - abs(offsets)])
    spread = _selection(
        column * copies + 2 * np.arange(len(mirrors))[:, None] + (offsets > 0),
        np.tile(pixels.places[inside.ravel()], len(mirrors)),
        (len(used) * copies, pixels.size),
    )
    core_views = np.array([views for _, views in mirrors])
    mirror = ((core_views >= 0) & (core_views < kept)).argmax(0)
    rows = kept_lines.places.reshape(kept, -1)[core_views[mirror, view]]
    rows = rows * copies + 2 * mirror[:, None]
    halves = np.stack([rows, rows[:, ::-1] + 1])[..., : geometry.bins]
    collect = _selection(np.tile(lines.places, 2), halves, (lines.size, core.shape[0] * copies))
    return Folded(spread, core, line_blur(geometry, blur_mm) @ collect if blur_mm else collect)


def _selection(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> csr_array:
    indices = rows.ravel().astype(np.int32), columns.ravel().astype(np.int32)
    return csr_array((np.ones(rows.size, np.float32), indices), shape)

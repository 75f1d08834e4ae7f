"""Moving lines, and sinograms of another sampling, to a geometry's bins. Counts are kept.

As in `scanners.shapes`, x runs along the columns, y from back to front, and a line is
x cos(theta) + y sin(theta) = s.
"""

from dataclasses import dataclass
from math import atan, atan2, floor, hypot, pi, radians

import numba
import numpy as np
from scipy.sparse import coo_array, csr_array

from sinobench.io.raw.events import Events
from sinobench.tomography.binning import Binning
from sinobench.tomography.geometry import Geometry
from sinobench.tomography.overlap import overlaps


def line_coordinates(ends: np.ndarray, geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
    """Where the lines between (lines, 2 ends, xy) fall among the views and the bins.

    View v covers [v, v + 1), and likewise a bin. A line just short of 180 degrees is in view 0.
    """
    (x, y), (dx, dy) = ends[:, 0, :2].T, (ends[:, 1, :2] - ends[:, 0, :2]).T
    step = np.pi / geometry.views
    view = np.minimum((np.arctan2(-dx, dy) / step + 0.5) % geometry.views, geometry.views - 1e-9)
    theta = (view - 0.5) * step
    s = x * np.cos(theta) + y * np.sin(theta)
    return view, s / geometry.pixel_mm + geometry.bins // 2 + 0.5


def add_events(counts: np.ndarray, events: Events, geometry: Geometry, binning: Binning) -> None:
    """Add events to (slices, tilts, time bins, views, bins), as `Binning` defines those axes.

    The first slice begins at z = 0. Events that fall outside the bins are left out.
    """
    sizes = geometry.pixel_mm, binning.slice_mm, radians(binning.tilt_degrees), binning.time_bin_mm
    theta = np.arange(geometry.views) * pi / geometry.views
    arrays = events.hits, events.offsets_mm, events.weights, np.cos(theta), np.sin(theta)
    _add_events(counts, *arrays, *map(float, sizes))


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _add_events(
    counts: np.ndarray,
    hits: np.ndarray,
    offsets_mm: np.ndarray,
    weights: np.ndarray,
    cosines: np.ndarray,
    sines: np.ndarray,
    pixel_mm: float,
    slice_mm: float,
    tilt_radians: float,
    time_bin_mm: float,
) -> None:
    slices, tilts, time_bins, views, bins = counts.shape
    for i in range(len(hits)):
        x, y, z = hits[i, 0]
        dx, dy, dz = hits[i, 1, 0] - x, hits[i, 1, 1] - y, hits[i, 1, 2] - z
        if dx == 0 and dy == 0:
            continue
        view = floor(atan2(-dx, dy) / pi * views + 0.5) % views
        cos, sin = cosines[view], sines[view]
        start, run = y * cos - x * sin, dy * cos - dx * sin  # in depth
        likely = start + run * (0.5 + offsets_mm[i] / hypot(hypot(dx, dy), dz))
        time = np.floor(likely / time_bin_mm + time_bins / 2) if time_bin_mm else 0.0
        # Follow the line to the middle of that time bin.
        share = ((time - (time_bins - 1) / 2) * time_bin_mm - start) / run
        across = ((x + share * dx) * cos + (y + share * dy) * sin) / pixel_mm + bins // 2 + 0.5
        plane = (z + share * dz) / slice_mm
        angle = atan(dz / hypot(dx, dy)) * np.sign(run)
        tilt = angle / tilt_radians + tilts / 2 if tilt_radians else 0.0
        if (
            0 <= plane < slices
            and 0 <= tilt < tilts
            and 0 <= time < time_bins
            and 0 <= across < bins
        ):
            counts[int(plane), int(tilt), int(time), view, int(across)] += weights[i]


@dataclass(frozen=True, eq=False)
class Resampler:
    """Shares each bin of a sinogram among the geometry's bins, by how much of it each overlaps.

    A view that wraps past 0 or 180 degrees is mirrored, and its tilt changes sign. The results
    therefore have a first axis for the views that are not mirrored and those that are.

    Attributes:
        matrix: From (depths, old views, old bins) to `shape`.
        shape: (2, depths, new views, new bins).
        covered: The share of each new bin that the old ones reach, (depths, views, bins).
    """

    matrix: csr_array
    shape: tuple[int, ...]
    covered: np.ndarray

    @classmethod
    def between(
        cls, theta_degrees: np.ndarray, edges_mm: np.ndarray, new: Geometry, binning: Binning
    ) -> Resampler:
        """From views that span a half turn evenly, and bins with these borders.

        The old data must have the binning's time bins already. Where a view turns, a line's point
        at each depth moves sideways.
        """
        old_views, old_bins, depths = len(theta_degrees), len(edges_mm) - 1, binning.time_bins
        width = new.views / old_views
        start = (theta_degrees / 180 * new.views - width / 2 + 0.5) % (2 * new.views)
        shares = overlaps(start, start + width, 4 * new.views) / width
        old_view, cell = np.nonzero(shares)
        mirrored, view = np.divmod(cell % (2 * new.views), new.views)
        turn = (start[old_view] + width / 2 - 0.5 - cell) * pi / new.views
        sign = 1 - 2 * mirrored[:, None]

        shape, parts = (2, depths, *new.sinogram_shape), []
        for time, depth_mm in enumerate(binning.depths_mm):
            shifted_mm = sign * (edges_mm - depth_mm * np.sin(turn)[:, None])
            places = shifted_mm / new.pixel_mm + new.bins // 2 + 0.5
            pair, old_bin, new_bin, share = _shares(places, new.bins)
            new_time = np.where(mirrored, depths - 1 - time, time)
            row = np.ravel_multi_index((mirrored, new_time, view, 0), shape)[pair] + new_bin
            column = (time * old_views + old_view[pair]) * old_bins + old_bin
            weight = share * shares[old_view, cell][pair]
            parts.append((weight.astype(np.float32), row.astype(np.int32), column.astype(np.int32)))
        weights, rows, columns = map(np.concatenate, zip(*parts, strict=True))
        size = (np.prod(shape), depths * old_views * old_bins)
        matrix = coo_array((weights, (rows, columns)), size).tocsr()
        areas = np.tile(np.diff(edges_mm) / new.pixel_mm * width, depths * old_views)
        return cls(matrix, shape, (matrix @ areas).reshape(shape).sum(0))

    def __call__(self, sinograms: np.ndarray) -> np.ndarray:
        """Map (stacks, depths, old views, old bins) to (stacks, *shape)."""
        return np.stack([(self.matrix @ each.ravel()).reshape(self.shape) for each in sinograms])


def _shares(places: np.ndarray, cells: int) -> tuple[np.ndarray, ...]:
    """Share the intervals between each row's places among cells: row, interval, cell and share."""
    low, high = np.sort([places[:, :-1], places[:, 1:]], axis=0)[..., None]
    cell = np.floor(low) + np.arange(int((high - low).max()) + 2)
    length = (np.minimum(high, cell + 1) - np.maximum(low, cell)).round(9)
    row, interval, _ = found = np.nonzero((length > 0) & (cell >= 0) & (cell < cells))
    return row, interval, cell[found].astype(int), (length / (high - low))[found]

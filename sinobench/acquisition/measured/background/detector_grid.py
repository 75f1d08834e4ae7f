"""A few points on the closed scanner, and interpolation from their pairs to a scan's bins.

A table has the axes (places, rings, places, rings, times), for a line's first end, its second end,
and the offset from its midpoint towards the second end. Coordinates are those of
`scanners.shapes`, and the first slice begins at z = 0.
"""

from dataclasses import dataclass
from math import ceil

import numba
import numpy as np

from sinobench.scanners.cells import chord_ends
from sinobench.scanners.masks import bin_offsets_mm
from sinobench.scanners.shapes import Detector, Panels
from sinobench.tomography.binning import Binning
from sinobench.tomography.cpu import numba_threads
from sinobench.tomography.geometry import Geometry
from sinobench.tomography.matrix import sub_samples

PLACES = 48  # around the scanner
MOST_RINGS = 12
REBINNED_LINES = 7  # the tilts that stand for all those in a rebinned bin


@dataclass(frozen=True, eq=False)
class DetectorGrid:
    """Places that go anticlockwise round the scanner, repeated in rings along its axis.

    Attributes:
        surface: The ring, or the panels with the two sides that close them.
        places: x + iy in mm. The last repeats the first, and each side has its own corners.
        normals: Inward unit vectors at the places, as complex numbers.
        rings_mm: z of each ring, from one end of the scanner to the other.
        max_dz_mm: How far apart along the axis the ends of a measured line may be.
    """

    surface: Detector
    places: np.ndarray
    normals: np.ndarray
    rings_mm: np.ndarray
    max_dz_mm: float

    @classmethod
    def on(cls, surface: Detector, length_mm: float, max_dz_mm: float) -> DetectorGrid:
        places, normals = _box(surface) if isinstance(surface, Panels) else _ring(surface)
        rings = np.clip(round(length_mm / abs(places[1] - places[0])) + 1, 2, MOST_RINGS)
        return cls(surface, places, normals, np.linspace(0, length_mm, rings), max_dz_mm)

    @property
    def spacing_mm(self) -> float:
        return float(abs(self.places[1] - self.places[0]))

    def points(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions and the normals, each (places x rings, xyz)."""
        places, normals = (np.repeat(v, len(self.rings_mm)) for v in (self.places, self.normals))
        z = np.tile(self.rings_mm, len(self.places))
        return np.c_[places.real, places.imag, z], np.c_[normals.real, normals.imag, 0 * z]

    def rebinned(self, table: np.ndarray, geometry: Geometry, slices: int) -> np.ndarray:
        """Return (slices, views, bins): the mean over the lines that SSRB puts in each bin."""
        length_mm, step_mm = self.rings_mm[-1], self.rings_mm[1]
        z = (np.arange(slices)[:, None] + 0.5) * length_mm / slices
        reach_mm = np.minimum(2 * np.minimum(z, length_mm - z), self.max_dz_mm)
        rise_mm = reach_mm * sub_samples(REBINNED_LINES)
        first, second = (
            (1 - abs(end[..., None] - self.rings_mm) / step_mm).clip(0)
            for end in (z - rise_mm, z + rise_mm)
        )
        weights = (first.mT @ second / REBINNED_LINES).astype(np.float32)
        untimed, (_, indices) = table.sum(4, keepdims=True), self._line_ends(geometry)
        lines = _between_places(untimed, *indices.reshape(2, -1))[..., 0]
        return np.tensordot(weights, lines, ((1, 2), (1, 2))).reshape(-1, *geometry.sinogram_shape)

    def binned(
        self, table: np.ndarray, step_mm: float, geometry: Geometry, binning: Binning, slices: int
    ) -> np.ndarray:
        """Return (slices, tilts, time bins, views, bins). The table's times are `step_mm` apart."""
        shape = slices, binning.tilts, binning.time_bins, *geometry.sinogram_shape
        out, slopes = np.empty(shape, np.float32), np.array(binning.slopes())
        gains = np.hypot(1, slopes)  # a line is longer than its shadow, and so is a time bin
        if binning.tof_ps:
            gains = gains**2 * binning.time_bin_mm / step_mm
        else:
            table = table.sum(4, keepdims=True)
        z_mm = (np.arange(slices) + 0.5) * self.rings_mm[-1] / slices
        axes = z_mm, slopes, gains, np.array(binning.depths_mm)
        with numba_threads():
            _fill(out, table, *self._line_ends(geometry), *axes, self.rings_mm[1], step_mm)
        return out

    def _line_ends(self, geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
        """Return the ends' depths in mm and their indices among the places: (2, views, bins)."""
        theta = np.arange(geometry.views)[:, None] * np.pi / geometry.views
        s_mm = bin_offsets_mm(geometry)
        depths_mm = chord_ends(self.surface, theta, s_mm)
        ends = (s_mm + 1j * depths_mm) * np.exp(1j * theta)
        known = np.maximum.accumulate(np.unwrap(np.angle(self.places / self.places[0])))
        turns = np.angle(ends / self.places[0]) % (2 * np.pi)
        return depths_mm, np.interp(turns, known, np.arange(len(known)))


def _ring(ring: Detector) -> tuple[np.ndarray, np.ndarray]:
    assert not isinstance(ring, Panels)
    outward = np.exp(2j * np.pi * np.arange(PLACES + 1) / PLACES)
    return ring.diameter_mm / 2 * outward, -outward


def _box(panels: Panels) -> tuple[np.ndarray, np.ndarray]:
    corner = complex(panels.width_mm, panels.separation_mm) / 2
    corners = np.array([corner, -corner.conjugate(), -corner, corner.conjugate(), corner])
    corners *= np.exp(1j * np.radians(panels.rotation_degrees))
    sides = np.diff(corners)
    counts = [ceil(PLACES * share) + 1 for share in abs(sides) / abs(sides).sum()]
    places = np.concatenate(list(map(np.linspace, corners[:-1], corners[1:], counts, strict=True)))
    return places, np.repeat(1j * sides / abs(sides), counts)


@numba.njit(cache=True, inline="always")
def neighbours(place: float, size: int) -> tuple[int, int, float]:
    """Return the two indices around a place, kept within an axis, and the second one's weight."""
    place = min(max(place, 0.0), size - 1.0)
    below = int(place)
    return below, min(below + 1, size - 1), place - below


@numba.njit(cache=True, fastmath=True)
def _between_places(table: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Interpolate a table around the scanner, to (lines, rings, rings, times)."""
    places, rings, _, _, times = table.shape
    out = np.empty((len(first), rings, rings, times), np.float32)
    for line in range(len(first)):
        a0, a1, a = neighbours(first[line], places)
        b0, b1, b = neighbours(second[line], places)
        for i, j, t in np.ndindex(rings, rings, times):
            low = (1 - b) * table[a0, i, b0, j, t] + b * table[a0, i, b1, j, t]
            high = (1 - b) * table[a1, i, b0, j, t] + b * table[a1, i, b1, j, t]
            out[line, i, j, t] = (1 - a) * low + a * high
    return out


@numba.njit(parallel=True, cache=True, fastmath=True, error_model="numpy")
def _fill(
    out: np.ndarray,
    table: np.ndarray,
    ends_mm: np.ndarray,
    indices: np.ndarray,
    z_mm: np.ndarray,
    slopes: np.ndarray,
    gains: np.ndarray,
    depths_mm: np.ndarray,
    ring_mm: float,
    step_mm: float,
) -> None:
    slices, tilts, time_bins, views, bins = out.shape
    rings, times = table.shape[3:]
    for view in numba.prange(views):
        lines = _between_places(table, indices[0, view], indices[1, view])
        plane, rises = np.empty((bins, rings, rings), np.float32), np.empty((2, bins))
        for tilt, time in np.ndindex(tilts, time_bins):
            secant = np.hypot(1.0, slopes[tilt])
            for k in range(bins):
                first, second = ends_mm[0, view, k], ends_mm[1, view, k]
                rises[0, k] = slopes[tilt] * (first - depths_mm[time])
                rises[1, k] = slopes[tilt] * (second - depths_mm[time])
                offset_mm = (depths_mm[time] - (first + second) / 2) * secant
                t0, t1, t = neighbours(offset_mm / step_mm + times // 2, times)
                for i, j in np.ndindex(rings, rings):
                    value = (1 - t) * lines[k, i, j, t0] + t * lines[k, i, j, t1]
                    plane[k, i, j] = gains[tilt] * value
            for z, k in np.ndindex(slices, bins):
                a0, a1, a = neighbours((z_mm[z] + rises[0, k]) / ring_mm, rings)
                b0, b1, b = neighbours((z_mm[z] + rises[1, k]) / ring_mm, rings)
                low = (1 - b) * plane[k, a0, b0] + b * plane[k, a0, b1]
                high = (1 - b) * plane[k, a1, b0] + b * plane[k, a1, b1]
                out[z, tilt, time, view, k] = (1 - a) * low + a * high

"""Single-scatter simulation (SSS), with timing.

Scatter is expressed as the line integral of activity that would give as many trues in air, so it
shares the trues' sensitivity whatever that is. Between detectors A and B, at a distance R and met
at angles a and b, each scatter point S adds

    R^2 / (cos a cos b) * cos a_S cos b_S / (R_AS^2 R_BS^2) * mu dV * counted(angle)
        * exp(-before(angle) mu_AS - after(angle) mu_BS) * activity_AS

and the same with A and B exchanged. mu_AS and activity_AS are line integrals from S to A.
"""

from dataclasses import dataclass
from itertools import count
from math import ceil, sqrt

import numba
import numpy as np
from scipy.ndimage import gaussian_filter1d

from sinobench.acquisition.measured.background.compton import STEPS_PER_SHIFT, ComptonTable
from sinobench.acquisition.measured.background.detector_grid import DetectorGrid, neighbours
from sinobench.acquisition.measured.stacks import block_sums
from sinobench.contract.volume import WATER_PER_MM
from sinobench.tomography.binning import Binning
from sinobench.tomography.cpu import numba_threads
from sinobench.tomography.geometry import Geometry

MOST_POINTS = 1500
AIR_PER_MM = 0.03 * WATER_PER_MM  # thinner matter holds no scatter point
TIME_STEPS = 30  # across the field of view, at most
STEP_VARIANCE = 5 / 12  # in squared time steps: of a ray's segments and of two interpolations
LEAST_COSINE = 0.2  # of a line with a detector's normal; only the closing sides meet flatter ones


@dataclass(frozen=True, eq=False)
class Patient:
    """Coarse images, (slices, rows, columns), centred on the scanner. They may be longer."""

    activity: np.ndarray
    per_mm: np.ndarray
    pixel_mm: float
    slice_mm: float


@dataclass(frozen=True, eq=False)
class Scatter:
    """Scatter between the pairs of a grid of detectors.

    Attributes:
        table: In the image's units times mm in the transaxial plane. See `detector_grid`.
        step_mm: Between its times.
    """

    grid: DetectorGrid
    table: np.ndarray
    step_mm: float

    def on_bins(self, geometry: Geometry, binning: Binning | None, slices: int) -> np.ndarray:
        """Return the scatter in the shape and the units of a projection, in pixels."""
        table = self.table / np.float32(geometry.pixel_mm)
        if binning:
            return self.grid.binned(table, self.step_mm, geometry, binning, slices)
        return self.grid.rebinned(table, geometry, slices)


def simulate_scatter(
    patient: Patient, grid: DetectorGrid, compton: ComptonTable, binning: Binning | None = None
) -> Scatter:
    """Simulate the scatter between all pairs of the grid, with the timing of `binning` if any."""
    activity, per_mm, pixel_mm, slice_mm = vars(patient).values()
    slices, pixels, _ = per_mm.shape
    detectors, normals = grid.points()
    detectors[:, 2] += (slices * slice_mm - grid.rings_mm[-1]) / 2
    points, weights = _scatter_points(per_mm, pixel_mm, slice_mm)
    sigma_mm = binning.sigma_mm if binning else 0
    step_mm = max(sigma_mm, pixels * pixel_mm / TIME_STEPS) if sigma_mm else 1e9
    times = 2 * ceil(abs(grid.places).max() / step_mm) + 5 if sigma_mm else 1

    towards = detectors[:, None] - points
    distances = np.linalg.norm(towards, axis=2).clip(min=1e-3)
    towards /= distances[..., None]
    # A point stands for a block of voxels, so it is never very close to a detector.
    areas = distances.clip(min=grid.spacing_mm) ** 2
    solid_angles = -np.einsum("dpk,dk->dp", towards, normals).clip(max=0) / areas

    mu = np.zeros(distances.shape, np.float32)
    emitted = np.zeros((*mu.shape, ceil(pixels * pixel_mm / step_mm)), np.float32)
    table = np.zeros((len(detectors), len(detectors), times), np.float32)
    gains = _pair_gains(detectors, normals, grid.max_dz_mm + grid.rings_mm[1])
    rays = [np.ascontiguousarray(v, np.float32) for v in (towards, distances, solid_angles)]
    with numba_threads():
        _trace(mu, emitted, per_mm, activity, points, *rays[:2], pixel_mm, slice_mm, step_mm)
        _add_pairs(table, gains, *rays, weights, mu, emitted, *compton, step_mm)
    table += table.transpose(1, 0, 2)[..., ::-1].copy()
    if binning and (variance := sigma_mm**2 + binning.time_bin_mm**2 / 12):
        remaining = sqrt(max(variance / step_mm**2 - STEP_VARIANCE, 1e-3))
        table = gaussian_filter1d(table, remaining)
    ends = len(grid.places), len(grid.rings_mm)
    return Scatter(grid, table.reshape(*ends, *ends, times), step_mm)


def _scatter_points(
    per_mm: np.ndarray, pixel_mm: float, slice_mm: float
) -> tuple[np.ndarray, np.ndarray]:
    """Join voxels into few enough blocks. Return their centres of mass, and their mu dV."""
    matter = np.where(per_mm > AIR_PER_MM, per_mm, 0)
    size = next(k for k in count(1) if np.count_nonzero(block_sums(matter, [k] * 3)) <= MOST_POINTS)
    mass, (z, row, column) = block_sums(matter, [size] * 3), np.indices(matter.shape)
    middle = matter.shape[-1] // 2
    places = (column - middle) * pixel_mm, (middle - row) * pixel_mm, (z + 0.5) * slice_mm
    moments = np.stack([block_sums(matter * each, [size] * 3)[mass > 0] for each in places], 1)
    mass = mass[mass > 0]
    return moments / mass[:, None], (mass * pixel_mm**2 * slice_mm).astype(np.float32)


def _pair_gains(detectors: np.ndarray, normals: np.ndarray, max_dz_mm: float) -> np.ndarray:
    """Return R^2 / (cos a cos b) times the cosine of the tilt, or 0 for pairs that are not used."""
    lines = detectors - detectors[:, None]
    lengths = np.linalg.norm(lines, axis=2).clip(min=1e-3)
    cosines = (np.einsum("abk,ak->ab", lines, normals) / lengths).clip(min=LEAST_COSINE)
    gains = lengths * np.hypot(lines[..., 0], lines[..., 1]) / (cosines * cosines.T)
    return np.where(abs(lines[..., 2]) <= max_dz_mm + 1e-6, gains, 0).astype(np.float32)


@numba.njit(parallel=True, cache=True, fastmath=True, error_model="numpy")
def _trace(
    mu: np.ndarray,
    emitted: np.ndarray,
    per_mm: np.ndarray,
    activity: np.ndarray,
    points: np.ndarray,
    towards: np.ndarray,
    distances: np.ndarray,
    pixel_mm: float,
    slice_mm: float,
    segment_mm: float,
) -> None:
    """Integrate from each point to each detector: the attenuation whole, the activity in parts."""
    slices, pixels, _ = per_mm.shape
    stride, middle, last = pixel_mm / 2, pixels // 2 + 0.5, emitted.shape[2] - 1
    for detector in numba.prange(len(mu)):
        for point in range(len(points)):
            x, y, z = points[point]
            dx, dy, dz = towards[detector, point]
            for step in range(int(distances[detector, point] / stride)):
                gone = (step + 0.5) * stride
                column = middle + (x + gone * dx) / pixel_mm
                row, plane = middle - (y + gone * dy) / pixel_mm, (z + gone * dz) / slice_mm
                if not (0 <= column < pixels and 0 <= row < pixels and 0 <= plane < slices):
                    break
                voxel = int(plane), int(row), int(column)
                segment = min(int(gone / segment_mm), last)
                mu[detector, point] += stride * per_mm[voxel]
                emitted[detector, point, segment] += stride * activity[voxel]


@numba.njit(parallel=True, cache=True, fastmath=True, error_model="numpy")
def _add_pairs(
    table: np.ndarray,
    gains: np.ndarray,
    towards: np.ndarray,
    distances: np.ndarray,
    solid_angles: np.ndarray,
    weights: np.ndarray,
    mu: np.ndarray,
    emitted: np.ndarray,
    counted: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    step_mm: float,
) -> None:
    """Add the events whose unscattered photon meets the first detector, a."""
    detectors, _, times = table.shape
    for a in numba.prange(detectors):
        for point in range(len(weights)):
            parts = emitted[a, point]
            length = len(parts)
            while length and not parts[length - 1]:
                length -= 1
            x, y, z = towards[a, point]
            for b in range(detectors if length else 0):
                dot = x * towards[b, point, 0] + y * towards[b, point, 1] + z * towards[b, point, 2]
                shift = int(max(1 + dot, 0) * STEPS_PER_SHIFT)
                if shift >= len(counted) or not gains[a, b]:
                    continue
                weight = weights[point] * solid_angles[a, point] * solid_angles[b, point]
                weight *= gains[a, b] * counted[shift]
                weight *= np.exp(-before[shift] * mu[a, point] - after[shift] * mu[b, point])
                # A decay that is nearer to a moves the most likely point as far.
                offset = (distances[a, point] - distances[b, point]) / (2 * step_mm) + times // 2
                for part in range(length):
                    t0, t1, t = neighbours(offset - part - 0.5, times)
                    table[a, b, t0] += (1 - t) * weight * parts[part]
                    table[a, b, t1] += t * weight * parts[part]

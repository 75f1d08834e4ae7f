"""The share of a voxel's photon pairs that a scanner's shape lets into a rebinned bin."""

from collections.abc import Sequence

import numpy as np

from sinobench.scanners.masks import bin_offsets_mm, measured_bins
from sinobench.scanners.shapes import Detector, Panels
from sinobench.tomography.geometry import MAX_SIDE, Geometry

SUBSAMPLES = 5  # lines across each view and each bin, at most
CRYSTAL_FREE_PATHS = 1.66  # 20 mm of LSO at 511 keV


def live_lines(detectors: Sequence[Detector], geometry: Geometry) -> np.ndarray:
    """Which lines within each bin meet live detectors, as (views, k, bins, k) for an odd k.

    A bin at a panel's edge, or beside a dead crystal, is only partly live.
    """
    symmetric = geometry.bins // 2 * 2 + 1
    side = max(geometry.views, symmetric)
    split = max(k for k in range(1, SUBSAMPLES + 1, 2) if k * side <= MAX_SIDE)
    fine = Geometry(1, geometry.pixel_mm / split, geometry.views * split, symmetric * split)
    live = np.roll(measured_bins(detectors, fine), split // 2, axis=0)
    live[: split // 2] = live[: split // 2, ::-1]  # view 0 begins before 0 degrees
    return live.reshape(geometry.views, split, symmetric, split)[:, :, : geometry.bins]


def axial_acceptance(
    detector: Detector, geometry: Geometry, length_mm: float, slices: int, max_dz_mm: float
) -> np.ndarray:
    """(slices, views, bins): the share of pairs at each bin's azimuth that stay in the scanner.

    Single-slice rebinning puts a line in the slice of its midpoint. If that lies m from the
    nearer end of the scanner, the line's ends differ in z by at most d = min(2 m, max_dz). With
    a transaxial length L, the accepted share is the sine of the steepest line's elevation,

        d / sqrt(d^2 + L^2),

    averaged here over the slice. A missing bin gets the value it would have with no gap.
    """
    chord_mm = _chord_mm(detector, geometry)
    z = (np.arange(4 * slices) + 0.5) * length_mm / (4 * slices)
    reach = np.minimum(2 * np.minimum(z, length_mm - z), max_dz_mm).reshape(slices, 4, 1, 1)
    shares = np.stack([(d / np.hypot(d, chord_mm)).mean(0, dtype=np.float32) for d in reach])
    return np.broadcast_to(shares, (slices, *geometry.sinogram_shape))


def stopping_gain(detector: Detector, geometry: Geometry) -> np.ndarray:
    """(views, bins): how much more often crystals stop a pair than one that meets them head on.

    At an angle a to their axis, each photon is stopped with the chance 1 - exp(-mu d / cos a).
    """
    if isinstance(detector, Panels):
        cosine = detector.separation_mm / _chord_mm(detector, geometry)
    else:
        cosine = _chord_mm(detector, geometry).clip(min=1e-3) / detector.diameter_mm
    ratio = np.expm1(-CRYSTAL_FREE_PATHS / cosine) / np.expm1(-CRYSTAL_FREE_PATHS)
    return np.broadcast_to(ratio**2, geometry.sinogram_shape).astype(np.float32)


def _chord_mm(detector: Detector, geometry: Geometry) -> np.ndarray:
    if isinstance(detector, Panels):
        theta = np.radians(np.arange(geometry.views) * 180 / geometry.views)[:, None]
        slant = abs(np.cos(theta - np.radians(detector.rotation_degrees)))
        diagonal_mm = np.hypot(detector.width_mm, detector.separation_mm)
        return detector.separation_mm / slant.clip(min=detector.separation_mm / diagonal_mm)
    s = bin_offsets_mm(geometry)
    return np.sqrt((detector.diameter_mm**2 - 4 * s**2).clip(min=0))[None]

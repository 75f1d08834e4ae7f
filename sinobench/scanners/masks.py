"""Which bins a scanner measures."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sinobench.errors import InputError, naming
from sinobench.scanners import shapes
from sinobench.tomography.geometry import Geometry

EDGE = 1e-9  # settles lines that end exactly on an edge the same way on every machine


def bin_offsets_mm(geometry: Geometry) -> np.ndarray:
    """Return each bin's signed distance from the centre of the field of view."""
    return (np.arange(geometry.bins) - geometry.bins // 2) * geometry.pixel_mm


def measured_bins(
    missing: Iterable[shapes.Missing], geometry: Geometry, phase: float = 0.0
) -> np.ndarray:
    """Return (views, bins), True for the bins that no part of `missing` takes away.

    `phase`, from 0 to 1, places each wedge that has no start of its own.
    """
    mask = np.ones(geometry.sinogram_shape, bool)
    for part in missing:
        mask &= _measured(part, geometry, phase)
    if not mask.any():
        raise InputError("the scanner measures no bin at all")
    return mask


def _measured(part: shapes.Missing, geometry: Geometry, phase: float) -> np.ndarray:
    # A bin's line is x cos(theta) + y sin(theta) = s.
    view = np.arange(geometry.views)[:, None]
    theta = view * np.pi / geometry.views
    s = bin_offsets_mm(geometry)

    match part:
        case shapes.Wedge(gap_degrees, start_degrees):
            start = phase if start_degrees is None else start_degrees / 180
            first = int(np.floor(start * geometry.views + EDGE))
            return (view - first) % geometry.views >= round(gap_degrees / 180 * geometry.views)
        case shapes.SparseViews(keep_every):
            return view % keep_every == 0
        case shapes.Panels(width_mm, separation_mm, rotation_degrees):
            theta = theta - np.radians(rotation_degrees)
            reach = width_mm / 2 * abs(np.cos(theta)) - separation_mm / 2 * abs(np.sin(theta))
            return abs(s) <= reach + EDGE
        case shapes.Arcs(diameter_mm, arc_degrees, count):
            first_edge = np.radians(part.first_edge_degrees)
            arc, along = np.divmod(_ends(theta, s, diameter_mm, first_edge) * count, 1)
            if arc_degrees * count >= 360:  # the arcs close into one ring
                return abs(s) < diameter_mm / 2
            return (along < arc_degrees * count / 360).all(0) & (arc[0] != arc[1])
        case shapes.DeadBlocks(diameter_mm, positions):
            alive = np.ones(positions, bool)
            alive[part.dead_positions] = False
            ends = (_ends(theta, s, diameter_mm, 0) * positions).astype(int)
            return alive[ends].all(0) & (abs(s) < diameter_mm / 2)
        case shapes.MaskFile(path):
            with naming(path):
                return _read_mask(path, geometry)


def _ends(theta: np.ndarray, s: np.ndarray, diameter_mm: float, origin: float) -> np.ndarray:
    """Where each line meets the ring, as two fractions of a turn from the angle `origin`."""
    half_chord = np.arccos(np.clip(2 * s / diameter_mm, -1, 1))
    return ((np.stack([theta - half_chord, theta + half_chord]) - origin) / (2 * np.pi) + EDGE) % 1


def _read_mask(path: Path, geometry: Geometry) -> np.ndarray:
    values = np.lib.format.open_memmap(path, mode="r")
    if values.shape != (shape := geometry.sinogram_shape):
        raise InputError(f"the mask's shape is {values.shape}, but (views, bins) is {shape}")
    if values.dtype.kind not in "biuf" or not np.isin(values, (0, 1)).all():
        raise InputError("a mask holds only 1 (measured) and 0 (missing)")
    return np.asarray(values) == 1

"""Sinograms that are in our convention already, from NumPy's files and back."""

from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from sinobench.acquisition.measured.axes import rebinned
from sinobench.acquisition.measured.dead_bins import live_sensitivity
from sinobench.acquisition.measured.noise_level import common_step
from sinobench.acquisition.measured.stacks import (
    RawData,
    Stacks,
    check_shape,
    dead_to_mean,
    non_negative,
)
from sinobench.acquisition.measured.timing import NO_TIMES, resolution_ps
from sinobench.contract.scan import Scan
from sinobench.errors import InputError
from sinobench.io.grid import Grid, axial_grid
from sinobench.io.raw.arrays import BINNING, read_archive, read_stack, write_archive
from sinobench.scanners.cells import closed_acceptance, live_share
from sinobench.scanners.masks import measured_bins
from sinobench.scanners.scenario import Scenario
from sinobench.tomography.binning import Binning
from sinobench.tomography.geometry import Geometry
from sinobench.tomography.stacks import distinct

Arrays = dict[str, np.ndarray]


def from_numpy(path: Path, scenario: Scenario | None, *, slice_mm: float | None = None) -> RawData:
    """A bin is measured if the file's mask, its factors and the scenario all say so."""
    arrays = read_archive(path) if path.suffix.lower() == ".npz" else {"sinogram": read_stack(path)}
    if scenario is None and not {"mask", "pixel_mm"} <= set(arrays):
        raise InputError(
            "its geometry and missing bins are not known. Give a --scenario, "
            "or save a .npz with 'sinogram', 'mask' and 'pixel_mm'"
        )
    shape = arrays["sinogram"].shape
    geometry = _geometry(arrays, scenario)
    grid = _grid(arrays, geometry, scenario, slice_mm)
    binning = _binning(arrays, scenario, grid.voxel_mm[0]) if len(shape) == 5 else None
    lines = measured_bins(scenario.missing, scenario.geometry) if scenario else np.ones(shape[-2:])
    share = live_share(lines, geometry, binning)[None, None] if binning else lines[None]

    def stack(name: str, default: float) -> np.ndarray:
        absent = np.full((1,) * (len(shape) - 2) + shape[-2:], default, np.float32)
        return check_shape(arrays.get(name, absent), shape, f"'{name}'")

    mask, factors = stack("mask", 1), stack("factors", 1)
    if not ((mask == 0) | (mask == 1)).all():
        raise InputError("'mask' must hold only 1 (measured) and 0 (missing)")
    if scenario and binning and "factors" not in arrays:
        factors = _scanner_factors(scenario, geometry, binning, shape[0], share)
    live = live_sensitivity(factors)
    factors, mask = np.where(live, factors, np.float32(0)), (mask == 1) & (share > 0)
    counts = non_negative(np.where(mask & live, arrays["sinogram"], 0), "the measured bins")
    background = non_negative(stack("background", 0), "the background's values")

    if binning:  # a factor of zero is no gap here: the complete scanner would lack the bin too
        cells = Stacks(counts, mask, factors.astype(np.float32), background, geometry, binning)
        flat = rebinned(cells)
    else:
        cells, flat = None, Stacks(counts, mask & live, dead_to_mean(factors), background, geometry)
    notes = (NO_TIMES,) if scenario and scenario.tof_ps and not (binning and binning.tof_ps) else ()
    data = RawData(flat, cells, grid, (path,), notes, common_step(counts), more_axes=bool(cells))
    oblique = binning.oblique if binning else scenario and scenario.length_mm
    data = replace(data, scenario=scenario, max_dz_mm=inf if oblique else 0)
    return replace(data, blur_mm=float(arrays["blur_mm"])) if "blur_mm" in arrays else data


def _geometry(arrays: Arrays, scenario: Scenario | None) -> Geometry:
    shape = arrays["sinogram"].shape
    views, bins = shape[-2:]
    if scenario is None:
        pixels = arrays["pixels"].item() if "pixels" in arrays else bins
        return Geometry(pixels, float(arrays["pixel_mm"]), views, bins)
    timed = len(shape) == 5 and shape[2] > 1  # timed data need fewer views
    geometry = replace(scenario.geometry, views=views) if timed else scenario.geometry
    if (views, bins) != geometry.sinogram_shape:
        swapped = "; are the axes swapped?" if (bins, views) == geometry.sinogram_shape else ""
        raise InputError(
            f"its (views, bins) are {views, bins}, "
            f"but the scenario's are {geometry.sinogram_shape}{swapped}"
        )
    for name in ("pixel_mm", "pixels"):
        stated = getattr(geometry, name)
        if not np.isclose(arrays.get(name, stated), stated, rtol=1e-3):
            raise InputError(f"its {name} is {arrays[name]}, but the scenario's is {stated:g}")
    return geometry


def _grid(
    arrays: Arrays, geometry: Geometry, scenario: Scenario | None, slice_mm: float | None
) -> Grid:
    slices = len(arrays["sinogram"])
    if "affine" in arrays:
        grid = Grid((slices, *geometry.image_shape), arrays["affine"].astype(float))
        stretch = slice_mm / grid.voxel_mm[0] if slice_mm else 1
        return Grid(grid.shape, grid.affine * [stretch, 1, 1, 1])
    usual_mm = getattr(scenario and scenario.grid, "slice_mm", geometry.pixel_mm)
    slice_mm = slice_mm or float(arrays.get("slice_mm", usual_mm))
    if not slice_mm > 0:
        raise InputError(f"'slice_mm' must be a positive length, not {slice_mm}")
    return axial_grid(geometry, slices, slice_mm)


def _binning(arrays: Arrays, scenario: Scenario | None, slice_mm: float) -> Binning:
    """Take what the file does not state from the scenario, if that has the file's axes."""
    _, tilts, time_bins, _, _ = arrays["sinogram"].shape
    stated = {name: float(arrays[name]) for name in BINNING if name in arrays}
    resolution_ps(stated.get("tof_ps"), 0, scenario)  # refuses one that the scenario contradicts
    binned = scenario.binned() if scenario else None
    usual = binned[1] if binned else Binning()
    values = {}
    for axis, size, names in [("tilts", tilts, BINNING[:1]), ("time_bins", time_bins, BINNING[1:])]:
        for name in names:
            if name in stated:
                values[name] = stated[name]
            elif size == getattr(usual, axis):
                values[name] = getattr(usual, name)
            elif size > 1:
                other = f", and the scenario has {getattr(usual, axis)}" if scenario else ""
                raise InputError(f"it has {size} {axis.replace('_', ' ')} but no '{name}'{other}")
    return Binning(slice_mm, tilts, time_bins=time_bins, **values)


def _scanner_factors(
    scenario: Scenario, geometry: Geometry, binning: Binning, slices: int, share: np.ndarray
) -> np.ndarray:
    """Return each bin's live share, times its acceptance if the scanner has a length."""
    factors = np.where(share > 0, share, 1)
    if scenario.length_mm and binning.oblique:
        factors = factors * geometry.views  # as in a simulation, relative to a 2D view's
        return factors * closed_acceptance(scenario.detector, geometry, binning, slices)
    return factors


def save_sinogram(path: Path, completed: np.ndarray, scan: Scan, unit: float, grid: Grid) -> None:
    """Write the completed counts, with all that `from_numpy` needs to read the measured ones.

    The scan's factors and background are multiplied by `unit`, to be in the units of `completed`.
    """
    arrays: dict[str, Any] = {"sinogram": completed, "affine": grid.affine}
    for name in ("mask", "factors", "background"):
        stack = getattr(scan, name)  # with five axes it is large, so constant ones are stored once
        values = (distinct(stack, 3) if stack.ndim == 5 else stack).cpu().numpy()
        arrays[name] = values if name == "mask" or unit == 1 else values * np.float32(unit)
    geometry, binning = scan.projector.geometry, scan.projector.binning
    arrays |= {"pixel_mm": geometry.pixel_mm, "pixels": geometry.pixels}
    if binning and scan.projector.blur_mm:
        arrays["blur_mm"] = scan.projector.blur_mm
    write_archive(path, arrays | {k: v for k in BINNING if (v := getattr(binning, k, None))})

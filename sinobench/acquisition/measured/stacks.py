"""Measured data as arrays, between reading them and handing them to a method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
from torch import Tensor

from sinobench.contract.scan import Scan
from sinobench.errors import InputError
from sinobench.io.grid import Grid
from sinobench.io.raw.arrays import MAX_BINS
from sinobench.scanners.scenario import Scenario
from sinobench.tomography.binning import Binning
from sinobench.tomography.geometry import Geometry

RINGING = 0.01  # negative values, as interpolation leaves, up to this share of the total become 0
BEYOND = 0.27  # how far past the slices a patient adds scatter, as a share of the field of view
BYTES_PER_BIN = 24  # about what MLEM needs at its peak


@dataclass(frozen=True, eq=False)
class Stacks:
    """The arrays of a `Scan`, in the file's units. All broadcast against the counts.

    They have five axes if there is a `binning`, and otherwise three. The factors are positive in
    missing bins too, so that what a method fills in is used.
    """

    counts: np.ndarray
    mask: np.ndarray
    factors: np.ndarray
    background: np.ndarray
    geometry: Geometry
    binning: Binning | None = None


@dataclass(frozen=True, eq=False)
class Beyond:
    """The attenuation image outside the slices.

    Attributes:
        per_mm: (2, slabs, rows, columns), going outwards from the first slice and from the last.
        slab_mm: The slabs' thickness.
    """

    per_mm: np.ndarray
    slab_mm: float


@dataclass(frozen=True, eq=False)
class RawData:
    """What a reader makes of a file.

    Attributes:
        rebinned: 2D sinograms, from single-slice rebinning with no timing.
        volumetric: The same data by tilt and time bin, if they have those and they were asked for.
        grid: Where the voxels lie.
        files: Those that were read.
        notes: What was read, derived and left out, for the user.
        step: What the file's values are whole multiples of, if anything.
        list_mode: Whether the counts were made here from events, so that their noise is known.
        more_axes: Whether the file has oblique lines or times, used or not.
        attenuation: The attenuation image in 1/mm, (slices, rows, columns), if one was given.
        beyond: The rest of that image.
        blur_mm: The blur in the model of the volumetric data, if it is not the scenario's.
        scenario: The user's, with what the file tells of its detectors and their energies.
        max_dz_mm: How far apart along the axis the ends of a line may be.
        delayed: Whether the background is the randoms alone, from delayed events.
    """

    rebinned: Stacks
    volumetric: Stacks | None
    grid: Grid
    files: tuple[Path, ...]
    notes: tuple[str, ...] = ()
    step: float | None = None
    list_mode: bool = False
    more_axes: bool = False
    attenuation: np.ndarray | None = None
    blur_mm: float | None = None
    scenario: Scenario | None = None
    max_dz_mm: float = math.inf
    delayed: bool = False
    beyond: Beyond | None = None


def volumetric_shape(slices: int, geometry: Geometry, binning: Binning) -> tuple[int, ...]:
    """Return (slices, tilts, time bins, views, bins), unless it is too large to reconstruct."""
    shape = slices, binning.tilts, binning.time_bins, *geometry.sinogram_shape
    bins, memory = math.prod(shape), psutil.virtual_memory().total
    if bins > (limit := min(MAX_BINS[5], memory // BYTES_PER_BIN)):
        reason = "" if limit == MAX_BINS[5] else f" for this machine's {memory / 1e9:.0f} GB"
        raise InputError(
            f"with tilts and time bins it would have {bins:,} bins, past the limit of {limit:,}"
            f"{reason}. Give a scenario with larger pixels, or --max-dz-mm, or --rebin"
        )
    return shape


def constant(value: float, axes: int) -> np.ndarray:
    """Return a stack that has the same value in every bin."""
    return np.full((1,) * axes, value, np.float32)


def non_negative(values: np.ndarray, name: str) -> np.ndarray:
    """Return a float32 copy. Refuse values that are not finite, or more than slightly negative."""
    positive = np.maximum(values, 0, dtype=np.float32)
    total, net = positive.sum(dtype=float), values.sum(dtype=float)
    if not (math.isfinite(total) and math.isfinite(net)):
        raise InputError(f"{name} hold NaN or infinity")
    if total - net > RINGING * total:
        raise InputError(
            f"{name} go down to {values.min():.3g}, and must not be negative. If randoms or "
            "scatter were subtracted, give the prompts, and those as the background"
        )
    return positive


def check_shape(values: np.ndarray, shape: tuple[int, ...], name: str) -> np.ndarray:
    """Refuse a stack unless it has the counts' shape, or 1 for slices, tilts or time bins."""
    leading = zip(values.shape[:-2], shape[:-2], strict=False)
    same_axes = values.ndim == len(shape) and values.shape[-2:] == shape[-2:]
    if not (same_axes and all(size in (1, full) for size, full in leading)):
        axes = "slices, views, bins" if len(shape) == 3 else "slices, tilts, time bins, views, bins"
        raise InputError(f"{name} has shape {values.shape}, but ({axes}) is {shape}")
    return values


def dead_to_mean(factors: np.ndarray) -> np.ndarray:
    """Replace each zero or NaN factor by the mean of its slice's others, or by 1 if it has none."""
    out = np.array(factors, np.float32)
    for plane in out:
        live = plane > 0
        plane[~live] = plane.mean(where=live, dtype=float) if live.any() else 1
    return out


def multiply_over(stack: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the product. It overwrites `stack`, unless that has to be broadcast."""
    fits = np.broadcast_shapes(stack.shape, other.shape) == stack.shape
    return np.multiply(stack, other, out=stack if fits else None)


def block_sums(values: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    """Add up blocks with these sizes along each axis. The last ones may be smaller."""
    for axis, size in enumerate(sizes):
        if size > 1:
            values = np.add.reduceat(values, range(0, values.shape[axis], size), axis)
    return values


def measured_total(values: Tensor, scan: Scan) -> float:
    """Add up a stack of the scan's shape over its measured bins."""
    return sum(float((plane * mask).sum()) for plane, mask in zip(values, scan.mask, strict=True))

"""Attenuation, normalisation and background, which enter the model and leave the counts alone."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from sinobench.acquisition.measured.axes import on_volumetric_bins, rebinned
from sinobench.acquisition.measured.dead_bins import CONVERTERS
from sinobench.acquisition.measured.stacks import (
    BEYOND,
    Beyond,
    RawData,
    Stacks,
    check_shape,
    dead_to_mean,
    multiply_over,
    non_negative,
)
from sinobench.errors import InputError
from sinobench.io.grid import Grid, GridImage, regrid
from sinobench.io.images.attenuation import to_attenuation_per_mm
from sinobench.io.images.gate_images import gate_image_files, is_gate_image, read_any_image
from sinobench.io.raw.arrays import read_stack
from sinobench.tomography.binning import Binning
from sinobench.tomography.geometry import Geometry
from sinobench.tomography.projector import Projector
from sinobench.tomography.volume_projector import VolumeProjector

UNCOVERED_SHARE = 0.1  # of the counts, which may lie beyond an attenuation image's ends
SAMPLE_BINS = 1_000_000
SLABS_BEYOND = 16  # of the attenuation image, at each end of the slices


def corrected(data: RawData, role: str, path: Path) -> RawData:
    """Apply a file whose `role` is a key of `CONVERTERS`. It may overwrite the data's arrays."""
    if role == "attenuation" and is_gate_image(path):
        data = replace(data, files=(*data.files, *gate_image_files(path, "ct")))
        return with_attenuation_image(data, read_any_image(path, "ct"))
    if path.suffix.lower() != ".npy":
        image = "a NIfTI, .mhd or .hv image, " if role == "attenuation" else ""
        raise InputError(f"the {role} must be {image}a .npy stack, or a .hs file beside .hs data")
    stack, flat, cells = read_stack(path), data.rebinned, data.volumetric
    target = cells if cells and stack.ndim == 5 else flat
    check_shape(stack, target.counts.shape, "it")
    rows = stack.reshape(-1, stack.shape[-1])
    chosen = np.random.default_rng(0).permutation(len(rows))[: SAMPLE_BINS // rows.shape[1]]
    values = CONVERTERS[role](rows[np.sort(chosen)])(stack)
    live = np.isfinite(values)
    values = non_negative(np.where(live, values, 0), "its values")
    if cells and cells.binning and stack.ndim == 5:
        cells = _apply(cells, role, values, live)
        flat = rebinned(cells)
    else:
        cells = cells and _apply_2d_stack(cells, flat, role, values, live)
        flat = _apply(flat, role, values, live)
    return replace(data, rebinned=flat, volumetric=cells, files=(*data.files, path))


def _apply(data: Stacks, role: str, values: np.ndarray, live: np.ndarray) -> Stacks:
    """Apply a stack with the data's own axes. Its dead bins become gaps."""
    data = replace(data, counts=multiply_over(data.counts, live), mask=data.mask & live)
    if role == "background":
        return replace(data, background=data.background + values)
    return replace(data, factors=multiply_over(data.factors, dead_to_mean(values)))


def _apply_2d_stack(
    data: Stacks, flat: Stacks, role: str, values: np.ndarray, live: np.ndarray
) -> Stacks:
    """Give each bin with a tilt and a time the value of its lines in a 2D stack.

    Attenuation grows with a line's length. Background is shared among the tilts as the factors
    are, and evenly among the time bins.
    """
    assert data.binning is not None
    shape, layout = data.counts.shape, (data.geometry, data.binning, len(data.counts))
    share = np.float32(flat.geometry.views / data.geometry.views / data.binning.time_bins)
    secants = np.hypot(1, data.binning.slopes(), dtype=np.float32)[:, None, None, None]
    filled = values if role == "background" else dead_to_mean(values)
    usable = flat.mask & live
    stacks = filled, filled * usable, flat.mask.astype(np.float32), usable.astype(np.float32)

    # Counts on dead lines cannot be taken out of the timed bins that also hold live lines.
    tainted = flat.counts.sum(where=~live, dtype=float) > 1e-3 * flat.counts.sum(dtype=float)
    mask = data.mask if live.all() else _dense(data.mask, shape)
    out = _dense(data.background if role == "background" else data.factors, shape)
    cells = zip(*(on_volumetric_bins(stack, *layout) for stack in stacks), strict=True)
    for z, (mean, over_usable, measured, alive) in enumerate(cells):
        if role == "background":
            factors = np.broadcast_to(data.factors, shape)[z]
            by_tilt = factors / factors.sum(0).clip(min=1e-30)
            out[z] += share * by_tilt * np.where(alive > 0, over_usable, mean)
        else:
            mean = np.where(alive > 0, over_usable / measured.clip(min=1e-9), mean)
            out[z] *= mean**secants if role == "attenuation" else mean
        if not live.all():
            mask[z] &= (alive == measured) if tainted else (alive > 0) | (measured == 0)
    data = replace(data, counts=multiply_over(data.counts, mask), mask=mask)
    return replace(data, background=out) if role == "background" else replace(data, factors=out)


def _dense(stack: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return stack if stack.shape == shape else np.broadcast_to(stack, shape).copy()


def with_attenuation_image(data: RawData, image: GridImage) -> RawData:
    """Add an image in 1/cm or Hounsfield units. Its values are overwritten."""
    # The tiny offset tells the image's air from the zeros outside it.
    per_mm = to_attenuation_per_mm(image.values, out=image.values) + np.float32(1e-12)
    placed = regrid(GridImage(per_mm, image.grid), data.grid)
    totals = data.rebinned.counts.sum((1, 2))
    if (missed := totals[~placed.any((1, 2))].sum() / totals.sum()) > UNCOVERED_SHARE:
        raise InputError(
            f"it does not reach the slices that hold {missed:.0%} of the counts. "
            "Check its origin, or pad it with air"
        )
    return replace(
        data,
        rebinned=_attenuated(data.rebinned, placed),
        volumetric=data.volumetric and _attenuated(data.volumetric, placed),
        attenuation=placed,
        beyond=_beyond(GridImage(per_mm, image.grid), data.grid),
    )


def _beyond(image: GridImage, grid: Grid) -> Beyond | None:
    slab_mm = BEYOND * grid.shape[1] * grid.voxel_mm[1] / SLABS_BEYOND
    step, ends = slab_mm / grid.voxel_mm[0], []
    for edge, sign in [(-0.5, -1), (grid.shape[0] - 0.5, 1)]:
        to_slices = np.diag([sign * step, 1, 1, 1])
        to_slices[0, 3] = edge + sign * step / 2
        slabs = regrid(image, Grid((SLABS_BEYOND + 1, *grid.shape[1:]), grid.affine @ to_slices))
        ends.append(slabs[:-1] * (slabs[1:] > 0))  # not the slab in which the image ends
    return Beyond(np.stack(ends), slab_mm) if np.any(ends) else None


def _attenuated(data: Stacks, per_mm: np.ndarray) -> Stacks:
    factors = multiply_over(data.factors, survival(per_mm, data.geometry, data.binning))
    return replace(data, factors=factors)


def survival(per_mm: np.ndarray, geometry: Geometry, binning: Binning | None) -> np.ndarray:
    """Return exp(-line integral) of an attenuation image, for each bin."""
    image = torch.from_numpy(per_mm * np.float32(-geometry.pixel_mm))
    if not binning:
        return Projector(geometry)(image).exp_().numpy()
    project = VolumeProjector(geometry, binning)
    return project.to_time_bins(project.untimed()(image).exp_()).numpy()

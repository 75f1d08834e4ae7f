"""Putting a volume on a scenario's grid."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy import ndimage, sparse

from sinobench.contract.volume import Volume
from sinobench.errors import InputError
from sinobench.tomography.geometry import Geometry, Slab
from sinobench.tomography.matrix import field_of_view
from sinobench.tomography.overlap import overlaps
from sinobench.tomography.resampling import resampling_matrix

SAME_SIZE = 1e-3  # pixel sizes this close, relatively, differ only by how a header rounds them
SLIGHT_LOSS, MOST_LOSS = 0.005, 0.3  # shares of the activity that lie outside the field of view
LEAST_PIXELS = 8  # across a body that was imaged on a finer grid


def resample(slices: np.ndarray, pixel_mm: tuple[float, ...], geometry: Geometry) -> torch.Tensor:
    """Copy (slices, rows, columns) onto the grid, with zero outside its field of view.

    Pixel n // 2 of each axis stays on the scanner's axis, and concentrations are kept.
    """
    rows, columns = (
        _weights(count, size, geometry)
        for count, size in zip(slices.shape[1:], pixel_mm, strict=True)
    )
    inside = torch.from_numpy(field_of_view(geometry.pixels))
    out = torch.empty(len(slices), *geometry.image_shape, dtype=torch.float32)
    for index, plane in enumerate(slices):
        image = torch.from_numpy(np.array(plane, np.float32, order="C"))
        image = image if rows is None else rows @ image
        image = image if columns is None else image @ columns.T
        torch.mul(image, inside, out=out[index])
    return out


def affine_on_grid(volume: Volume, geometry: Geometry) -> np.ndarray:
    """Return the affine of the volume's slices once `resample` has put them on the grid."""
    ratios = np.array([_ratio(size_mm, geometry) for size_mm in volume.voxel_mm[1:]])
    starts = np.array(volume.activity.shape[1:]) // 2 - geometry.pixels // 2 * ratios
    return _rescaled(volume, [1, *ratios], [0, *starts])


def on_grid(volume: Volume, geometry: Geometry) -> bool:
    sizes = zip(volume.activity.shape[1:], volume.voxel_mm[1:], strict=True)
    return all(_weights(count, size_mm, geometry) is None for count, size_mm in sizes)


def centred(study: str, volume: Volume, geometry: Geometry) -> Volume:
    """Centre a body that the field of view would cut, and refuse one that the grid cannot hold."""
    axial_sum = np.zeros(volume.activity.shape[1:])
    for plane in volume.activity:
        axial_sum += plane.clip(min=0)
    if not (np.isfinite(axial_sum).all() and axial_sum.any()):
        cause = "the activity is not finite" if axial_sum.any() else "there is no activity"
        raise InputError(f"{study}: {cause}")
    shape: np.ndarray = np.array(axial_sum.shape)
    pixel_mm = np.array(volume.voxel_mm[1:])
    first, last = np.transpose([_ends(axial_sum.sum(1)), _ends(axial_sum.sum(0))])
    width_mm = ((last - first + 1) * pixel_mm).max()
    if width_mm < LEAST_PIXELS * geometry.pixel_mm and 2 * pixel_mm.max() < geometry.pixel_mm:
        raise InputError(
            f"{study} is {width_mm:.3g} mm across, under {LEAST_PIXELS} pixels of "
            f"{geometry.pixel_mm:g} mm. Check its units, or give a scenario with a smaller pixel_mm"
        )

    def loss(centre: np.ndarray) -> float:
        offsets_mm = (np.indices(axial_sum.shape).T - centre) * pixel_mm
        outside = np.hypot(*offsets_mm.T) > (geometry.pixels // 2 + 0.5) * geometry.pixel_mm
        return axial_sum[outside].sum() / axial_sum.sum()

    centre = (first + last + 1) // 2
    moved = loss(shape // 2) > loss(centre) + SLIGHT_LOSS
    if (lost := loss(centre if moved else shape // 2)) > SLIGHT_LOSS:
        text = f"{study}: {100 * lost:.1f} % of its activity lies outside the field of view"
        if lost > MOST_LOSS:
            raise InputError(f"{text}. Check its units, or give a scenario with more pixels")
        logging.getLogger("sinobench").warning("%s, and is no part of the truth", text)
    if not moved:
        return volume
    margins = [(0, 0), *np.transpose([shape - 2 * centre - 1, 2 * centre - shape]).clip(min=0)]
    padded: dict[str, Any] = {name: np.pad(v, margins) for name, v in _stacks(volume).items()}
    affine = _rescaled(volume, [1, 1, 1], [-before for before, _ in margins])
    return replace(volume, affine=affine, **padded)


def _ends(profile: np.ndarray) -> np.ndarray:
    """Return the indices between which all but a trace of the activity lies."""
    return np.searchsorted(profile.cumsum() / profile.sum(), [SLIGHT_LOSS, 1 - SLIGHT_LOSS])


def resliced(volume: Volume, bed: Slab) -> Volume:
    """Resample along the axis, and pad with air to whole bed positions that overlap by half.

    A study that needs several gets half a bed at each end, so that every slice lies in two.
    """
    count, ratio = len(volume.activity), bed.slice_mm / volume.voxel_mm[0]
    kept, step = max(1, round(count / ratio)), max(1, bed.slices // 2)
    total = bed.slices
    if kept > bed.slices:
        total += step * (math.ceil((kept - bed.slices) / step) + 2)
    if count == total and math.isclose(ratio, 1, rel_tol=SAME_SIZE):
        return volume
    window = max(ratio, 1)
    low = (np.arange(kept) - (kept - 1) / 2) * ratio + (count - window) / 2
    weights = overlaps(low, low + window, count)
    air = (total - kept) // 2
    weights = np.pad(weights / weights.sum(1, keepdims=True), [(air, total - kept - air), (0, 0)])
    matrix = sparse.csr_array(weights.astype(np.float32))
    stacks = {
        name: (matrix @ values.reshape(count, -1)).reshape(total, *values.shape[1:])
        for name, values in _stacks(volume).items()
    }
    if "lesions" in stacks:
        stacks["lesions"] = mostly_inside(stacks["lesions"])
    affine = _rescaled(volume, [ratio, 1, 1], [low[0] + (window - 1) / 2 - air * ratio, 0, 0])
    return replace(volume, voxel_mm=(bed.slice_mm, *volume.voxel_mm[1:]), affine=affine, **stacks)


def mostly_inside(share: np.ndarray) -> np.ndarray:
    """Threshold a resampled mask at a half. A lesion that would vanish keeps its fullest voxels."""
    inside = share >= 0.5
    labels, _ = ndimage.label(share > 1e-4, np.ones((3, 3, 3)))
    for number, box in enumerate(ndimage.find_objects(labels), start=1):
        lesion = share[box] * (labels[box] == number)
        inside[box] |= lesion >= min(0.5, lesion.max())
    return inside


def _rescaled(volume: Volume, steps: Sequence[float], starts: Sequence[float]) -> np.ndarray:
    """Return the affine of a grid whose index i lies at the volume's `starts + steps * i`."""
    mapping = np.diag([*steps, 1.0])
    mapping[:3, 3] = starts
    return volume.affine @ mapping


def _stacks(volume: Volume) -> dict[str, Any]:
    names = "activity", "lesions", "attenuation"
    return {name: values for name in names if (values := getattr(volume, name)) is not None}


def _weights(count: int, size_mm: float, geometry: Geometry) -> torch.Tensor | None:
    """Return one axis's resampling matrix, or None if it is on the grid already."""
    ratio = _ratio(size_mm, geometry)
    same = ratio == 1 and count == geometry.pixels
    return None if same else resampling_matrix(count, geometry.pixels, ratio)


def _ratio(size_mm: float, geometry: Geometry) -> float:
    """Return the grid's pixel size over another."""
    same = math.isclose(size_mm, geometry.pixel_mm, rel_tol=SAME_SIZE)
    return 1 if same else geometry.pixel_mm / size_mm

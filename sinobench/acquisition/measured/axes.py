"""Moving values between 2D sinograms and data with tilts and time bins."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from sinobench.acquisition.measured.stacks import Stacks, dead_to_mean
from sinobench.scanners.cells import live_share
from sinobench.tomography.binning import Binning
from sinobench.tomography.geometry import Geometry
from sinobench.tomography.volume_projector import VolumeProjector


def midpoint_slices(binning: Binning, slices: int) -> np.ndarray:
    """Return (slices, tilts, time bins): the slice in which each bin's line is at depth zero."""
    rise = np.outer(binning.slopes(), binning.depths_mm) / binning.slice_mm
    return (np.arange(slices)[:, None, None] - np.rint(rise).astype(int)).clip(0, slices - 1)


def on_volumetric_bins(
    stack: np.ndarray, geometry: Geometry, binning: Binning, slices: int
) -> Iterator[np.ndarray]:
    """Yield each slice's (tilts, time bins, views, bins): a 2D stack's mean over each bin's lines.

    `stack` is (slices or 1, views, bins), and may have more views than `geometry`.
    """
    scales = abs(stack).max((1, 2)).clip(min=1e-30)  # shares are rounded to five places
    cells = [
        s * live_share(plane / s, geometry, binning) for plane, s in zip(stack, scales, strict=True)
    ]
    every = np.broadcast_to(cells, (slices, *cells[0].shape))
    for midpoints in midpoint_slices(binning, slices):
        yield every[midpoints, np.arange(binning.time_bins)]


def add_up(values: np.ndarray, binning: Binning) -> np.ndarray:
    """Add (slices, tilts, time bins, views, bins) into the slices of the lines' midpoints."""
    out = np.zeros((len(values), *values.shape[-2:]), np.float32)
    for place, midpoint in np.ndenumerate(midpoint_slices(binning, len(values))):
        out[midpoint] += values[place]
    return out


def rebinned(data: Stacks) -> Stacks:
    """Make 2D sinograms at the data's own views, by single-slice rebinning.

    The factors are those that keep the counts of a uniform field of view.
    """
    shape, geometry, binning = data.counts.shape, data.geometry, data.binning
    assert binning
    flat = replace(binning, tilts=1, tilt_degrees=0)
    uniform = VolumeProjector(geometry, flat)(torch.ones(1, *geometry.image_shape)).numpy()
    weights = uniform / uniform.sum(2, keepdims=True).clip(min=1e-9)
    weights = weights * np.hypot(1, binning.slopes(), dtype=np.float32)[:, None, None, None]
    closed = np.broadcast_to(data.factors * weights, shape)
    factors = add_up(closed * data.mask, binning)
    mask = factors > 0
    factors = np.where(mask, factors, dead_to_mean(add_up(closed, binning)))
    background = np.broadcast_to(data.background, shape)
    background = np.where(
        mask, add_up(background * data.mask, binning), add_up(background, binning)
    )
    return Stacks(add_up(data.counts, binning) * mask, mask, factors, background, geometry)

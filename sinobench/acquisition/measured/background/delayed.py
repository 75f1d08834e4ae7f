"""Randoms from delayed coincidences."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import uniform_filter

from sinobench.acquisition.measured.axes import midpoint_slices
from sinobench.acquisition.measured.stacks import RawData

COUNTS_PER_BOX = 200  # in the box that the delayed events are smoothed with
NARROWEST_BOX = 1 / 16  # of each axis


def with_delayed(data: RawData, delayed: np.ndarray, reach_mm: float) -> RawData:
    """Make the background from delayed events, while the factors are still only the acceptance.

    Args:
        delayed: Their 2D sinograms. They are smoothed, so that they add next to no noise.
        reach_mm: The largest offset that the coincidence window allows. Randoms are even in time.
    """
    flat, cells = data.rebinned, data.volumetric
    level = _level(delayed * flat.mask, np.broadcast_to(flat.factors * flat.mask, delayed.shape))
    if cells and (binning := cells.binning):
        views = np.arange(cells.geometry.views) * flat.geometry.views // cells.geometry.views
        background = level[:, views][midpoint_slices(binning, len(level))]
        background *= cells.factors
        if binning.tof_ps:
            within = (reach_mm - abs(np.array(binning.depths_mm))) / binning.time_bin_mm + 0.5
            shares = within.clip(0, 1) * binning.time_bin_mm / (2 * reach_mm)
            background *= shares.astype(np.float32)[:, None, None]
        cells = replace(cells, background=background)
    flat = replace(flat, background=level * flat.factors)
    return replace(data, rebinned=flat, volumetric=cells, delayed=True)


def _level(counts: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Return a smooth ratio of the counts to the factors that keeps their total."""
    total = counts.sum(dtype=float)
    width = np.clip((COUNTS_PER_BOX / total) ** (1 / 3), NARROWEST_BOX, 1)
    box = [2 * round(width * size / 2) + 1 for size in counts.shape]
    above, below = (uniform_filter(uniform_filter(v, box, float), box) for v in (counts, factors))
    floor = 1e-3 * below.max()  # far from any measured bin, the ratio is the mean one
    level = (above + floor * total / factors.sum(dtype=float)) / (below + floor)
    return (level * total / (level * factors).sum()).astype(np.float32)

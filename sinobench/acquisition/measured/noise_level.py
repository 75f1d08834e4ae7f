"""Measuring how noisy a sinogram is, whatever its units.

Poisson counts times a constant u have a variance of u times their mean. We call u the count unit:
data divided by it are effective counts.
"""

from dataclasses import dataclass
from math import inf

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sinobench.acquisition.measured.stacks import Stacks

NOISE_FREE_COUNTS = 1e9  # in a slice with no gap. Data that are quieter count as free of noise
SAMPLE_BINS = 1_000_000
LEAST_WINDOWS = 20
FOURTH_DIFFERENCE = np.array([1.0, -4, 6, -4, 1])
MOST_SMOOTHING = 30  # how much interpolation can lower the variance between neighbouring bins


@dataclass(frozen=True, eq=False)
class _Sums:
    """Counts, background and factors, each (slices, views, bins) and zero in missing bins."""

    counts: np.ndarray
    background: np.ndarray
    factors: np.ndarray

    def in_blocks(self, views: int, bins: int) -> _Sums:
        def add(values: np.ndarray) -> np.ndarray:
            windows = sliding_window_view(values, (views, bins), (1, 2))
            return windows[:, ::views, ::bins].sum((3, 4))

        views, bins = min(views, self.counts.shape[1]), min(bins, self.counts.shape[2])
        return _Sums(*map(add, vars(self).values()))


def count_unit(data: Stacks, step: float | None = None) -> float | None:
    """Estimate the value of one count in 2D sinograms, or return None if they are free of noise.

    `step` is what the file's values are whole multiples of, if anything. It is the answer if the
    noise agrees with it, so that true counts stay exactly as they are.
    """
    counts, mask = data.counts, np.broadcast_to(data.mask, data.counts.shape)
    totals = counts.sum((1, 2), dtype=float)
    active = np.flatnonzero(totals > 0.01 * totals.max())
    chosen = active[:: -(-len(active) * counts[0].size // SAMPLE_BINS)]
    views = mask[chosen].any((0, 2))  # sparse views become neighbours
    measured = mask[chosen][:, views]
    stacks = np.broadcast_arrays(counts, data.background, data.factors)
    sums = _Sums(*(np.where(measured, v[chosen][:, views], 0).astype(float) for v in stacks))
    floor = totals[active].mean() / mask[chosen].mean() / NOISE_FREE_COUNTS
    unit = _unit(sums, step, floor)
    return unit if unit and unit > floor else None


def _unit(sums: _Sums, step: float | None, floor: float) -> float | None:
    """Tell noise above the floor from the object's own detail, and measure it.

    Differences between neighbouring bins show least of the object, but interpolation lowers them.
    It hardly changes those between blocks of bins. Noise is as strong along the views as along
    the bins, and adds up over a view. Detail is stronger along the bins, and cancels over a view.
    """
    along_views = [_variance_over_mean(s, 1) for s in (sums, sums.in_blocks(3, 8))]
    along_bins = [_variance_over_mean(s, 2) for s in (sums, sums.in_blocks(8, 3))]
    whole_views = _variance_over_mean(sums.in_blocks(1, sums.counts.shape[2]), 1)
    least = min(*along_views, *along_bins)
    if least == inf:  # too few counts to compare
        return step
    if least < floor:
        return None
    most_along_views = max((value for value in along_views if value < inf), default=inf)
    if 2.5 * most_along_views < min(along_bins) < inf or whole_views < least / 10:
        return step if step and step < 3 * least else None  # any noise is hidden under detail
    blocks = min(along_views[1], along_bins[1])
    unit = min(blocks, MOST_SMOOTHING * least) if blocks < inf else least
    agrees = step and any(step / 1.7 < value < step * 1.7 for value in (least, unit))
    return step if agrees else unit


def _variance_over_mean(sums: _Sums, axis: int) -> float:
    """Compare fourth differences of the corrected counts with their Poisson variance.

    Edges of the object give outliers, so the mean is clipped, starting from the median. It is
    infinite if too few windows hold counts.
    """
    if sums.counts.shape[axis] < len(FOURTH_DIFFERENCE):
        return inf

    def windows(values: np.ndarray) -> np.ndarray:
        return sliding_window_view(values, len(FOURTH_DIFFERENCE), axis)

    live = sums.factors > 0
    gain = np.divide(sums.factors.max(), sums.factors, out=np.zeros(live.shape), where=live)
    difference = windows((sums.counts - sums.background) * gain) @ FOURTH_DIFFERENCE
    variance = windows(sums.counts * gain**2) @ FOURTH_DIFFERENCE**2
    usable = windows(live).all(-1) & (variance > 0)
    if usable.sum() < LEAST_WINDOWS:
        return inf
    ratios = difference[usable] ** 2 / variance[usable]
    # With these weights, neither a few hot bins nor the faint surroundings dominate.
    weights = np.sqrt(windows(sums.counts).sum(-1)[usable])
    # Of a squared normal, the mean is 2.2 times the median and 1.03 times the mean within 3 sigma.
    estimate = 2.2 * np.quantile(ratios, 0.5, weights=weights, method="inverted_cdf")
    for _ in range(5):
        kept = ratios <= 9 * estimate
        estimate = 1.03 * np.average(ratios[kept], weights=weights[kept])
    return float(estimate)


def common_step(values: np.ndarray) -> float | None:
    """Return the number that all the values are whole multiples of, if float32 can tell."""
    levels = np.unique(np.append(values[values > 0][:SAMPLE_BINS], 0)).astype(float)
    if len(levels) < 2:
        return None
    gaps = np.diff(levels)
    if gaps.min() < 1e-6 * levels[-1]:
        return None
    multiples = np.cumsum(np.rint(gaps / gaps.min()))
    step = levels[-1] / multiples[-1]
    whole = np.allclose(levels[1:], multiples * step, rtol=1e-6, atol=1e-3 * step)
    return float(step) if whole else None

"""Fitting the levels of scatter and randoms to the counts in the bins that miss the body."""

from dataclasses import dataclass

import numpy as np

from sinobench.acquisition.measured.background.coarse import CoarseScan
from sinobench.scanners.scenario import STANDARD_LENGTH_MM

KNOT_MM = 110.0  # between the places along the axis that have a scale of their own
PRIOR_COUNTS = 25.0  # the simulation's own level is trusted to 20 %, as so many counts would be
EXACT_COUNTS = 1e6  # what data without noise count for
MOST_SCALE = 3.0  # with activity beyond the ends. A short stack may have more
LEAST_SCALE = 0.2  # under this, the data hold no scatter
LEAST_RANDOMS = 0.01  # of the counts; less cannot be told from an error in the scatter's shape
ITERATIONS = 500


@dataclass(frozen=True, eq=False)
class Levels:
    """What the fit found.

    Attributes:
        scales: Factors on the simulated scatter, at even steps from one end to the other.
        mean_scale: Their mean over the scatter, or None if the tails were too few to fit them.
        randoms: The counts in a coarse bin for each unit of its sensitivity.
    """

    scales: np.ndarray
    mean_scale: float | None
    randoms: float

    def scaled(self, scatter: np.ndarray) -> np.ndarray:
        """Scale a stack of simulated scatter in place, and return it."""
        for plane, scale in zip(
            scatter, self.scales @ _hats(len(self.scales), len(scatter)), strict=True
        ):
            plane *= scale
        return scatter


def fit_tails(
    scan: CoarseScan,
    tails: np.ndarray,
    trues: np.ndarray,
    scatter: np.ndarray,
    length_mm: float,
    noisy: bool,
    settled: Levels | None = None,
) -> Levels:
    """Find the most likely levels, given the expected `trues` and the simulated `scatter`.

    The scale varies along the axis, as scatter from activity beyond the ends does. Randoms are
    fitted unless the scan has a background already. If the scales are `settled`, only they are.
    """
    prompts = float(scan.counts.sum(dtype=float)) or 1.0
    weight = 1.0 if noisy else EXACT_COUNTS / prompts

    def pooled(stack: np.ndarray) -> np.ndarray:
        """Add the tails up over views and tilts, to (slices, bins in all time bins)."""
        axes = (1, 3) if stack.ndim == 5 else 1
        return weight * (stack * tails).sum(axes).astype(float).reshape(len(stack), -1)

    hats = _hats(min(len(scatter), round(length_mm / KNOT_MM) + 1), len(scatter))
    shapes = (hats[..., None] * pooled(scatter)).reshape(len(hats), -1)
    counts, fixed = pooled(scan.counts).ravel(), pooled(trues + scan.known).ravel()
    flat = pooled(scan.sensitivity).reshape(1, -1)
    # A level of 1 makes a tenth of the counts randoms.
    unit = 0.0 if scan.known.any() else 0.1 * prompts / (scan.sensitivity.sum(dtype=float) or 1)
    randoms = unit * flat

    def fit(fixed: np.ndarray, shapes: np.ndarray, prior: float) -> tuple[np.ndarray, float]:
        priors = np.array([prior] * len(shapes) + [0])
        levels = _most_likely(counts, fixed, np.vstack([shapes, randoms]), priors)
        if 0.1 * levels[-1] < LEAST_RANDOMS:
            return _most_likely(counts, fixed, shapes, priors[:-1]), 0.0
        return levels[:-1], float(unit * levels[-1])

    if settled:
        level = fit(fixed + settled.scales @ shapes, shapes[:0], 0)[1]
        return Levels(settled.scales, settled.mean_scale, level)
    if shapes.sum() < PRIOR_COUNTS:
        scales = np.ones(len(hats))
        return Levels(scales, None, fit(fixed + scales @ shapes, shapes[:0], 0)[1])
    if fit(fixed, shapes.sum(0, keepdims=True), 0)[0][0] < LEAST_SCALE:
        return Levels(np.zeros(len(hats)), 0.0, fit(fixed, shapes[:0], 0)[1])
    scales, level = fit(fixed, shapes, PRIOR_COUNTS)
    scales = scales.clip(max=MOST_SCALE * max(1, STANDARD_LENGTH_MM / length_mm))
    totals = hats @ scatter.reshape(len(scatter), -1).sum(1)
    return Levels(scales, float(np.average(scales, weights=totals)), level)


def _hats(knots: int, slices: int) -> np.ndarray:
    """Return (knots, slices): the weights that interpolate linearly along the axis."""
    places = (np.arange(slices) + 0.5) / slices * (knots - 1)
    return (1 - abs(places - np.arange(knots)[:, None])).clip(0)


def _most_likely(
    counts: np.ndarray, fixed: np.ndarray, shapes: np.ndarray, priors: np.ndarray
) -> np.ndarray:
    """Fit counts ~ Poisson(fixed + levels @ shapes) by EM. `priors` are counts that vote for 1."""
    totals, used = shapes.sum(1) + priors, counts > 0
    counts, fixed, shapes = counts[used], fixed[used] + 1e-30, shapes[:, used]
    levels = np.ones(len(shapes))
    for _ in range(ITERATIONS):
        explained = levels * (shapes @ (counts / (fixed + levels @ shapes)))
        levels = ((explained + priors) / totals.clip(min=1e-30)).clip(min=1e-12)
    return levels

"""Checking the simulated scatter's level against the counts, and fitting the randoms' level.

The simulation is absolute, and good to a few per cent. No fit is as good. With a usual energy
window, only a hundredth of the scatter lies in the tails, where a trace of activity around the
body outweighs it. A fit beside the image is biased low, because the image takes up noise and
converges slowly. So the simulated level stands unless the counts clearly contradict it.
"""

from dataclasses import replace
from math import inf

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize import brentq
from scipy.special import xlogy

from sinobench.acquisition.measured.background.coarse import CoarseScan, total

FRACTIONS = (0, 0.1, 0.2, 0.3, 0.45, 0.6)  # of scatter, at which the likelihood is computed
ITERATIONS = {True: 12, False: 30}  # with and without timing
STRAY = 1e-3  # the share of the counts that the likelihood allows anywhere
GAIN_PER_COUNT = 1e-4  # the log-likelihood that errors of the coarse model can account for
LEAST_GAIN, NOISE_MARGIN = 100.0, 1.6  # the gain by chance is itself uncertain by so much
SHORT_CLEAR = 0.8  # of their scatter. Clear bins that hold more overrule a fit that asks for less
LEAST_SCALE = 0.4  # under this, the data hold no scatter
MOST_SCALE = 3.0
CLEAR_TRUES = 0.1  # of its scatter, in a bin that shows whether there is any
LEAST_CLEAR_COUNTS = 25  # that must be expected in such bins
LEAST_RANDOMS = 0.01  # of the counts; less cannot be told from an error in the scatter's shape
CERTAIN_RANDOMS = 0.05  # of the counts; more needs no check


def fit_randoms(scan: CoarseScan, tails: np.ndarray, others: np.ndarray) -> float:
    """Return the most likely counts for each unit of sensitivity in the tails, beside `others`.

    It is zero if the scan has a background already.
    """
    if scan.known.any() or not tails.any():
        return 0.0
    used = tails & (scan.counts > 0)
    counts, offsets = scan.counts[used], (others[used] / scan.sensitivity[used]).astype(float)
    exposure = total(scan.sensitivity[tails])

    def slope(level: float) -> float:
        return total(counts / (offsets + level)) - exposure

    least = LEAST_RANDOMS * total(scan.counts) / total(scan.sensitivity)
    if not (least and slope(least) > 0):
        return 0.0
    return float(brentq(slope, least, 2 * total(counts) / exposure, xtol=1e-3 * least))


def view_efficiencies(scan: CoarseScan, expected: np.ndarray) -> np.ndarray:
    """Return (views, 1): each view's counts over those expected.

    Crystals stop oblique pairs up to a third better than others. If the factors lack that, a wrong
    background can gain likelihood by imitating it.
    """
    counts, model = (x.reshape(-1, *x.shape[-2:]).sum((0, 2)) for x in (scan.counts, expected))
    return np.divide(counts, model, out=np.ones_like(counts), where=counts * model > 0)[:, None]


def scatter_scale(
    scan: CoarseScan, trues: np.ndarray, scatter: np.ndarray, randoms: float
) -> float:
    """Return the factor on `scatter`: 1, or the most likely one if the counts contradict that.

    Data without noise, and thin stacks of slices, often come from a simulation that has no
    scatter, so they get 0 unless they show some. `trues` are those of a smooth image.
    """
    others, unexplained = randoms * scan.sensitivity, scan.unexplained(randoms)
    allowed = _most_in_clear_bins(scan, trues, scatter)
    if min(unexplained, total(scatter)) <= 0 or allowed < LEAST_SCALE:
        return 0.0
    scales = [fraction * unexplained / total(scatter) for fraction in FRACTIONS]
    profile = CubicSpline(scales, [_log_likelihood(scan, s * scatter + others) for s in scales])
    best = float(max(np.linspace(0, scales[-1], 241), key=profile))
    needed = GAIN_PER_COUNT * total(scan.counts)
    shown = best > LEAST_SCALE and profile(best) - profile(0) > needed
    if not shown and (scan.thin or not scan.noisy):
        return 0.0
    gain = profile(best) - profile(min(1, scales[-1]))
    if gain < needed or (LEAST_SCALE < best < 1 and allowed > SHORT_CLEAR):
        return 1.0
    if _may_be_bias(gain, scan, trues, scatter + others, best * scatter + others):
        return 1.0
    return min(best, MOST_SCALE) if best > LEAST_SCALE else 0.0


def randoms_are_real(
    scan: CoarseScan, trues: np.ndarray, scatter: np.ndarray, randoms: float
) -> bool:
    """Whether a low level of randoms is more than faint activity around the body.

    Noisy data with scatter are presumed to have randoms too.
    """
    both = scatter + randoms * scan.sensitivity
    if not 0 < randoms * total(scan.sensitivity) < CERTAIN_RANDOMS * total(scan.counts):
        return randoms > 0
    gain = _log_likelihood(scan, scatter) - _log_likelihood(scan, both)
    presumed = scan.noisy and bool(scatter.any())
    return gain < 0 or (presumed and _may_be_bias(gain, scan, trues, both, scatter))


def _most_in_clear_bins(scan: CoarseScan, trues: np.ndarray, scatter: np.ndarray) -> float:
    """Return the largest factor on `scatter` that the bins with little else in them allow."""
    clear = trues < CLEAR_TRUES * scatter
    expected, counts = total(scatter[clear]), total(scan.counts[clear])
    most = counts - total(scan.known[clear]) + 3 * counts**0.5 * scan.noisy
    enough = LEAST_CLEAR_COUNTS if scan.noisy else 1e-4 * total(scatter)
    return most / expected if expected > enough else inf


def _may_be_bias(
    gain: float, scan: CoarseScan, trues: np.ndarray, presumed: np.ndarray, rival: np.ndarray
) -> bool:
    """Whether the rival background gains nearly as much on counts drawn with the presumed one."""
    least, expected = LEAST_GAIN * scan.noisy, trues + presumed + scan.known
    if gain < least:
        return True
    counts = np.random.default_rng(0).poisson(expected) if scan.noisy else expected
    drawn = replace(scan, counts=counts.astype(np.float32))
    by_chance = _log_likelihood(drawn, rival) - _log_likelihood(drawn, presumed)
    return gain < least + NOISE_MARGIN * by_chance


def _log_likelihood(scan: CoarseScan, estimated: np.ndarray) -> float:
    """Reconstruct with the `estimated` background, allowing activity anywhere, and score that."""
    binning, live = scan.projector.binning, scan.sensitivity > 0
    image = scan.reconstruct(estimated, iterations=ITERATIONS[bool(binning and binning.tof_ps)])
    stray = STRAY * total(scan.counts) / total(scan.sensitivity) * scan.sensitivity
    expected = (scan.factors * scan.project(image) + scan.known + estimated + stray)[live]
    return total(xlogy(scan.counts[live], expected) - expected)

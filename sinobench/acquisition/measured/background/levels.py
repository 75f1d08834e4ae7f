"""Checking the simulated scatter's level against the counts, and fitting the randoms' level.

The simulation is absolute, and good to a few per cent. No fit is as good. With a usual energy
window, only a hundredth of the scatter lies in the tails, where a trace of activity around the
body outweighs it. A fit beside the image is biased low, because the image takes up noise. So the
simulated level stands unless the counts clearly contradict it.
"""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize import brentq
from scipy.special import xlogy

from sinobench.acquisition.measured.background.coarse import CoarseScan, total

FRACTIONS = (0, 0.1, 0.2, 0.3, 0.45, 0.6)  # of scatter, at which the likelihood is computed
ITERATIONS = {True: 12, False: 30}  # with and without timing
STRAY = 1e-3  # the share of the counts that the likelihood allows anywhere
# A contradiction must gain more log-likelihood than fitted noise and the model's errors can.
GAIN_PER_VOXEL, GAIN_PER_COUNT = 0.025, 2e-4
AGREEING_SCALES = (0.6, 1.5)
LEAST_SCALE = 0.3  # under this, the data hold no scatter
LEAST_TAIL_COUNTS = 25  # that must be expected, for empty tails to mean anything
LEAST_RANDOMS = 0.01  # of the counts; less cannot be told from an error in the scatter's shape
CERTAIN_RANDOMS = 0.05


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


def tails_are_empty(
    scan: CoarseScan, tails: np.ndarray, trues: np.ndarray, scatter: np.ndarray
) -> bool:
    """Whether the tails hold far fewer counts than the scatter would put there."""
    expected, found = total(scatter[tails]), total((scan.counts - scan.known - trues)[tails])
    doubt = 3 * total(scan.known[tails]) ** 0.5 if scan.noisy else 0
    enough = LEAST_TAIL_COUNTS if scan.noisy else 1e-4 * total(scatter)
    return expected > enough and found + doubt < LEAST_SCALE * expected


def scatter_scale(scan: CoarseScan, scatter: np.ndarray, randoms: float) -> float:
    """Return 1, or the most likely factor on `scatter` if the counts contradict that."""
    if min(unexplained := scan.unexplained(randoms), total(scatter)) <= 0:
        return 1.0
    scales = [fraction * unexplained / total(scatter) for fraction in FRACTIONS]
    backgrounds = (scale * scatter + randoms * scan.sensitivity for scale in scales)
    profile = CubicSpline(scales, [_log_likelihood(scan, each) for each in backgrounds])
    best = float(max(np.linspace(0, scales[-1], 241), key=profile))
    needed = GAIN_PER_COUNT * total(scan.counts) + GAIN_PER_VOXEL * scan.per_mm.size * scan.noisy
    low, high = AGREEING_SCALES
    if low < best < high or profile(best) - profile(min(1, scales[-1])) < needed:
        return 1.0
    return best if best > LEAST_SCALE else 0.0


def randoms_are_real(scan: CoarseScan, scatter: np.ndarray, randoms: float) -> bool:
    """Whether a level of randoms is more than faint activity around the body would explain."""
    expected = randoms * scan.sensitivity
    if not 0 < total(expected) < CERTAIN_RANDOMS * total(scan.counts):
        return randoms > 0
    return _log_likelihood(scan, scatter + expected) > _log_likelihood(scan, scatter)


def _log_likelihood(scan: CoarseScan, estimated: np.ndarray) -> float:
    """Reconstruct with the `estimated` background, allowing activity anywhere, and score that."""
    binning, live = scan.projector.binning, scan.sensitivity > 0
    image = scan.reconstruct(estimated, iterations=ITERATIONS[bool(binning and binning.tof_ps)])
    stray = STRAY * total(scan.counts) / total(scan.sensitivity) * scan.sensitivity
    expected = (scan.factors * scan.project(image) + scan.known + estimated + stray)[live]
    return total(xlogy(scan.counts[live], expected) - expected)

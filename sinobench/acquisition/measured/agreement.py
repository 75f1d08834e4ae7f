"""How well an image explains the measured counts."""

from dataclasses import dataclass
from itertools import cycle
from math import prod

import numpy as np
from scipy.special import kl_div
from scipy.stats import poisson
from torch import Tensor

from sinobench.acquisition.measured.stacks import block_sums, measured_total
from sinobench.contract.scan import Scan

BLOCK_COUNTS = 20  # bins are joined until a block holds about so many
LEAST_EXPECTED = 1e-3  # counts in a block, so that one unexplained count has a finite deviance


@dataclass(frozen=True)
class Agreement:
    """A comparison in the measured bins.

    Attributes:
        measured: The total counts, in the file's units.
        predicted: The total that the image and the background give.
        deviance: The Poisson deviance, over what noise alone would give. It is near 1 for a
            model that fits, at any count level. None for data without noise.
        residual: The norm of the difference, over the norm of the counts.
    """

    measured: float
    predicted: float
    deviance: float | None
    residual: float

    def __str__(self) -> str:
        ratio = self.predicted / self.measured
        share = f"The image and background predict {ratio:.1%} of the counts"
        if self.deviance is None:
            return f"{share}, with a residual of {self.residual:.2%}"
        return f"{share}, with a deviance of {self.deviance:.2f} (noise alone gives 1)"


def agreement(scan: Scan, expected: Tensor, unit: float = 1.0) -> Agreement:
    """Compare a scan with the `expected` counts. `unit` is one count in the file's units.

    In bins that are mostly empty any image has much the same deviance, so the deviance and the
    residual are those of blocks of neighbouring bins.
    """
    measured, predicted = measured_total(scan.sinogram, scan), measured_total(expected, scan)
    sizes = [1] * expected.ndim
    if scan.noisy:
        bins = measured_total(expected > 0, scan)
        sizes = _block_shape(expected.shape, BLOCK_COUNTS * bins / measured)
    sums = np.zeros(4)
    for first in range(0, len(scan), sizes[0]):
        part = slice(first, first + sizes[0])
        counts, mean = (
            block_sums((stack[part] * scan.mask[part]).cpu().numpy(), sizes).astype(float)
            for stack in (scan.sinogram, expected)
        )
        sums[:2] += ((counts - mean) ** 2).sum(), (counts**2).sum()
        if scan.noisy:
            used = (counts > 0) | (mean > 0)
            counts, mean = counts[used], mean[used].clip(min=LEAST_EXPECTED)
            sums[2:] += 2 * kl_div(counts, mean).sum(), _usual_deviance(mean).sum()
    deviance = float(sums[2] / sums[3]) if scan.noisy else None
    return Agreement(measured * unit, predicted * unit, deviance, float(sums[0] / sums[1]) ** 0.5)


def _block_shape(shape: tuple[int, ...], bins: float) -> list[int]:
    """Double the axes in turn, from the last, until a block has so many bins or holds them all."""
    sizes, axes = [1] * len(shape), cycle(reversed(range(len(shape))))
    while prod(sizes) < min(bins, prod(shape)):
        axis = next(axes)
        sizes[axis] = min(2 * sizes[axis], shape[axis])
    return sizes


def _usual_deviance(mean: np.ndarray) -> np.ndarray:
    """Return the mean deviance of Poisson counts about their true mean. It tends to 1."""
    known, counts = np.geomspace(LEAST_EXPECTED, 100, 100), np.arange(200)[:, None]
    table = 2 * (poisson.pmf(counts, known) * kl_div(counts, known)).sum(0)
    return np.interp(np.log(mean), np.log(known), table)

"""What Compton scatter does to a 511 keV photon's chance of being counted.

Everything is tabulated against the shift u = 1 - cos(angle). The photon leaves with 511 / (1 + u)
keV, and the shifts of successive scatters add up.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from sinobench.tomography.binning import FWHM_PER_SIGMA

ANNIHILATION_KEV = 511.0
STEPS_PER_SHIFT = 500
# 20 mm of LSO absorbs about 70 % of 511 keV photons, and 80 % at 425 keV.
EFFICIENCY, EFFICIENCY_EXPONENT = 0.7, 0.7
NEGLIGIBLE = 1e-3  # a chance of being counted, relative to that at 511 keV


class ComptonTable(NamedTuple):
    """Values at the middle of each step of the shift, for as long as photons can be counted.

    An event may scatter more than once. It is treated as one scatter through the largest of its
    angles, and the smaller ones as attenuation that did not remove the photon.

    Attributes:
        counted: The share of the scatters that go into a steradian, times their chance of being
            counted relative to an unscattered photon's.
        before: The attenuation on the pair's own line, relative to that of trues.
        after: The same for the scattered photon.
    """

    counted: np.ndarray
    before: np.ndarray
    after: np.ndarray


def klein_nishina(shift: np.ndarray, kev: np.ndarray | float = ANNIHILATION_KEV) -> np.ndarray:
    """Return the differential cross section, in squared electron radii for each steradian."""
    kept = 1 / (1 + shift * kev / ANNIHILATION_KEV)
    return kept**2 * (kept + 1 / kept - shift * (2 - shift)) / 2


def energy_sigma_kev(resolution: float, kev: float | np.ndarray) -> np.ndarray:
    """Return the spread of the measured energy, from its FWHM at 511 keV as a share of that."""
    return resolution * np.sqrt(ANNIHILATION_KEV * kev) / FWHM_PER_SIGMA


def detection(kev: np.ndarray, window_kev: tuple[float, float], resolution: float) -> np.ndarray:
    """Return the chance that a crystal absorbs a photon and measures it within the window."""
    sigma = energy_sigma_kev(max(resolution, 1e-6), kev)
    within = ndtr((window_kev[1] - kev) / sigma) - ndtr((window_kev[0] - kev) / sigma)
    return within * (EFFICIENCY * (ANNIHILATION_KEV / kev) ** EFFICIENCY_EXPONENT).clip(max=1)


def compton_table(window_kev: tuple[float, float], resolution: float) -> ComptonTable:
    """Tabulate for an energy window, and a resolution (FWHM at 511 keV, as a share of that)."""

    def chance(total_shift: np.ndarray) -> np.ndarray:
        unscattered = detection(np.array(ANNIHILATION_KEV), window_kev, resolution)
        return detection(ANNIHILATION_KEV / (1 + total_shift), window_kev, resolution) / unscattered

    every = (np.arange(2 * STEPS_PER_SHIFT) + 0.5) / STEPS_PER_SHIFT
    steradians = 2 * np.pi / STEPS_PER_SHIFT  # in each step
    total = klein_nishina(every).sum() * steradians
    shift = every[: max(1, np.count_nonzero(chance(every) > NEGLIGIBLE))]
    density, once = klein_nishina(shift) / total, chance(shift).clip(min=NEGLIGIBLE)
    scattered_kev = ANNIHILATION_KEV / (1 + shift[:, None])
    attenuation = klein_nishina(every, scattered_kev).sum(1) * steradians / total

    # The share of further scatters that are smaller, and leave the photon countable.
    smaller = np.tri(len(shift)) * density * steradians
    other_photon = smaller @ once
    same_photon = (smaller * chance(shift[:, None] + shift)).sum(1) / once
    # The pair's line is partly the path of one photon, and partly that of the other.
    before = 1 - (other_photon + same_photon) / 2
    columns = density * once, before, attenuation - same_photon
    return ComptonTable(*(column.astype(np.float32) for column in columns))

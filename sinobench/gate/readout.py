"""From hits to singles, and from singles to coincidences."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from sinobench.acquisition.measured.background.compton import energy_sigma_kev
from sinobench.gate.detectors import Detectors
from sinobench.gate.transport import Hits
from sinobench.scanners.scenario import Scenario
from sinobench.tomography.binning import FWHM_PER_SIGMA

STRAIGHT_MM = 0.01  # a photon that arrives this near its first line has not scattered

Columns = dict[str, np.ndarray]
"""Coincidences, by the names of the branches that GATE's sorter writes."""


@dataclass(frozen=True, eq=False)
class Singles:
    """The photons that were recorded within the energy window.

    Attributes:
        decays: The index of the decay that each came from.
        crystals_mm: (singles, xyz), the centre of its crystal.
        times_ns: Its recorded time.
        scattered: Whether it changed direction before it reached the detectors.
    """

    decays: np.ndarray
    crystals_mm: np.ndarray
    times_ns: np.ndarray
    scattered: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> Singles:
        return Singles(*(values[chosen] for values in vars(self).values()))

    def __add__(self, other: Singles) -> Singles:
        return Singles(
            *map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True))
        )


def read_out(
    hits: Hits,
    starts: np.ndarray,
    directions: np.ndarray,
    scenario: Scenario,
    detectors: Detectors,
    rng: np.random.Generator,
) -> Singles:
    """Add up each photon's hits, and place the sum in the crystal at their energy's centroid.

    `starts` and `directions` are the photons' own. A single's decay is its index among them.
    """
    photons, first, photon = np.unique(hits.photons, return_index=True, return_inverse=True)
    energy_kev = np.bincount(photon, hits.energies_kev)
    measured_kev = rng.normal(energy_kev, energy_sigma_kev(scenario.energy_resolution, energy_kev))
    low, high = scenario.energy_window_kev
    kept = (energy_kev > 0) & (low <= measured_kev) & (measured_kev <= high)
    photons, first = photons[kept], first[kept]

    moments = np.stack([np.bincount(photon, hits.energies_kev * x) for x in hits.points_mm.T], 1)
    # The scenario's resolutions are those of a pair's midpoint and of its time difference.
    sigma_mm = scenario.blur_mm * sqrt(2) / FWHM_PER_SIGMA
    sigma_ns = (scenario.tof_ps or 0) / 1000 / sqrt(2) / FWHM_PER_SIGMA
    centroids_mm = rng.normal(moments[kept] / energy_kev[kept, None], sigma_mm)
    aside = np.cross(hits.points_mm[first] - starts[photons], directions[photons])
    return Singles(
        decays=photons,
        crystals_mm=detectors.crystal_centres(centroids_mm),
        times_ns=rng.normal(hits.times_ns[first], sigma_ns),
        scattered=np.linalg.norm(aside, axis=1) > STRAIGHT_MM,
    )


def sort_coincidences(
    singles: Singles, detectors: Detectors, window_ns: float, delay_ns: float = 0.0
) -> Columns:
    """Pair each single with all that follow it by `delay_ns` to `delay_ns + window_ns`.

    Pairs whose line stays within the detectors are left out. Times count from the window's start.
    """
    singles = singles[np.argsort(singles.times_ns, kind="stable")]
    opens_ns = singles.times_ns + delay_ns
    starts = (
        np.searchsorted(singles.times_ns, opens_ns) if delay_ns else np.arange(len(opens_ns)) + 1
    )
    counts = np.searchsorted(singles.times_ns, opens_ns + window_ns) - starts
    earlier = np.repeat(np.arange(len(counts)), counts)
    later = np.arange(len(earlier)) + np.repeat(starts - (counts.cumsum() - counts), counts)
    middles_mm = (singles.crystals_mm[earlier] + singles.crystals_mm[later]) / 2
    earlier, later = np.stack([earlier, later])[
        :, detectors.reach_mm(middles_mm) < detectors.face_mm
    ]
    first, second = singles[earlier], singles[later]
    columns = {
        f"PostPosition{number}_{axis}": values.astype(np.float32)
        for number, photon in [(1, first), (2, second)]
        for axis, values in zip("XYZ", photon.crystals_mm.T, strict=True)
    }
    random = first.decays != second.decays
    return columns | {
        "GlobalTime1": np.zeros(len(earlier), np.float32),
        "GlobalTime2": (second.times_ns - opens_ns[earlier]).astype(np.float32),
        "Scattered": ((first.scattered | second.scattered) & ~random).astype(np.uint8),
        "Random": random.astype(np.uint8),
    }

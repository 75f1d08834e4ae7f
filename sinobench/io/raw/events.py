"""List-mode data, in the form that the GATE and PETSIRD readers return."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

CHUNK = 200_000
MAX_EVENTS = 2_000_000_000


@dataclass(frozen=True, eq=False)
class Events:
    """Some coincidences.

    Attributes:
        hits: (events, 2 photons, xyz), in mm.
        offsets_mm: c (t1 - t2) / 2: from the line's midpoint to the most likely point, towards
            the second photon. Zero if the times were not read.
        weights: Each event's weight in a histogram.
    """

    hits: np.ndarray
    offsets_mm: np.ndarray
    weights: np.ndarray

    def __len__(self) -> int:
        return len(self.hits)

    def __getitem__(self, chosen: np.ndarray) -> Events:
        return Events(self.hits[chosen], self.offsets_mm[chosen], self.weights[chosen])

    @staticmethod
    def concatenate(parts: list[Events]) -> Events:
        return Events(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))


class Delayed(Events):
    """Coincidences in a delayed window. They estimate the randoms, and have no TOF offsets."""


@dataclass(frozen=True, eq=False)
class EventFile:
    """An open file of coincidences.

    Attributes:
        sample: About `CHUNK` events, or all if there are fewer.
        chunks: All the events, each chunk with the share of the file that has been read.
            Some chunks are `Delayed`, if those were asked for.
        timed: Whether the events have offsets.
        tof_ps: The timing resolution (FWHM), if the file states it.
        time_bin_mm: The width of the bins that the offsets were stored in, if any.
        crystals: The centre of every crystal, (crystals, xyz), if the file lists them.
        alignment: (4, 4), from the hits' coordinates to left, posterior and superior.
        notes: What the reader applied or left out.
        energy_window_kev: Its low and high end, if the file states them.
        energy_resolution: The FWHM at 511 keV as a share of that, if the file states it.
    """

    sample: Events
    chunks: Iterator[tuple[Events, float]]
    timed: bool
    tof_ps: float | None = None
    time_bin_mm: float = 0.0
    crystals: np.ndarray | None = None
    alignment: np.ndarray = field(default_factory=lambda: np.eye(4))
    notes: tuple[str, ...] = ()
    energy_window_kev: tuple[float, float] | None = None
    energy_resolution: float | None = None

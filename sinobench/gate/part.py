"""One seeded part of a study's simulation: the unit that is stored, and sent to a worker."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import hypot, inf

import numpy as np

from sinobench.acquisition.measured.background.compton import ANNIHILATION_KEV, energy_sigma_kev
from sinobench.gate.detectors import DEPTH_MM, Detectors, detectors_of
from sinobench.gate.patient import Patient
from sinobench.gate.readout import Columns, Singles, read_out, sort_coincidences
from sinobench.gate.transport import gate_version, track
from sinobench.scanners.scenario import Scenario

CHUNK, SAMPLE = 250_000, 10_000
LIGHT_MM_PER_NS = 299.792458
LEAST_WINDOW_NS = 4.0
DELAY_NS = 500.0
APART_NS = 2 * DELAY_NS  # between decays, if no randoms are wanted


@dataclass(frozen=True, eq=False)
class PartEvents:
    """The coincidences of one part, and its totals.

    Attributes:
        prompts: The coincidences.
        delayed: Those in the delayed window.
        decays: How many there were in all directions, tracked or not.
        misses_degrees: If all were tracked, the `miss_degrees` of each scattered coincidence.
        cpu_seconds: GATE's and this process's.
        gate: GATE's version.
    """

    prompts: Columns
    delayed: Columns
    decays: int
    misses_degrees: np.ndarray
    cpu_seconds: float
    gate: str

    def __len__(self) -> int:
        return len(self.prompts["Scattered"])


@dataclass(frozen=True, eq=False)
class Part:
    """Some decays of a patient in a scanner.

    Attributes:
        entropy: Seeds the decays, GATE and the readout.
        limit_degrees: Pairs with a larger `miss_degrees` are not tracked.
        activity_mbq: The patient's. With it, every photon is tracked and there are randoms.
    """

    patient: Patient
    scenario: Scenario
    decays: int
    entropy: tuple[int, ...]
    limit_degrees: float = inf
    activity_mbq: float | None = None

    def simulate(self) -> PartEvents:
        """Track each pair's worse aimed photon, and its partner only if the first is recorded."""
        began, rng = _cpu_seconds(), np.random.default_rng(self.entropy)
        starts, directions, misses = map(np.concatenate, zip(*self._pairs(rng), strict=True))
        first = self._singles(starts, directions, rng)
        wanted = np.arange(len(starts)) if self.activity_mbq else first.decays
        second = self._singles(starts[wanted], -directions[wanted], rng)
        second = replace(second, decays=wanted[second.decays])

        singles = first + second
        if self.activity_mbq:
            clock_ns = rng.uniform(0, self.decays / self.activity_mbq * 1000, len(starts))
        else:
            clock_ns = np.arange(len(starts), dtype=float) * APART_NS
        singles = replace(singles, times_ns=singles.times_ns + clock_ns[singles.decays])
        prompts, delayed = (
            sort_coincidences(singles, self.detectors, self.window_ns, delay_ns)
            for delay_ns in (0, DELAY_NS)
        )
        unbiased = self.limit_degrees == inf and not self.activity_mbq
        scattered = np.intersect1d(second.decays, singles.decays[singles.scattered & unbiased])
        seconds = _cpu_seconds() - began
        return PartEvents(prompts, delayed, self.decays, misses[scattered], seconds, gate_version())

    def tracked_share(self) -> float:
        """Estimate the share of the decays that are within the limit."""
        sample = replace(self, decays=SAMPLE)._pairs(np.random.default_rng(0))
        return max(1, sum(len(starts) for starts, _, _ in sample)) / SAMPLE

    @cached_property
    def detectors(self) -> Detectors:
        return detectors_of(self.scenario)

    @property
    def window_ns(self) -> float:
        """The coincidence window: the longest time of flight plus three timing FWHMs."""
        flight_ns = hypot(2 * self.detectors.radius_mm, self.detectors.length_mm) / LIGHT_MM_PER_NS
        return max(LEAST_WINDOW_NS, flight_ns + 3 * (self.scenario.tof_ps or 0) / 1000)

    def _pairs(self, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, ...]]:
        """Yield, for pairs within the limit: origins, worse aimed directions, `miss_degrees`."""
        for starts in np.split(
            self.patient.decays_mm(self.decays, rng), range(CHUNK, self.decays, CHUNK)
        ):
            directions = rng.standard_normal(starts.shape, np.float32)
            lengths = np.sqrt(np.einsum("ij,ij->i", directions, directions))
            directions /= lengths.clip(min=1e-9)[:, None]
            forth, back = (
                self.detectors.miss_degrees(starts, d) for d in (directions, -directions)
            )
            misses = miss_degrees(forth, back)
            kept = np.flatnonzero(misses <= self.limit_degrees)
            signs = np.where(forth[kept] < back[kept], np.float32(-1), np.float32(1))
            yield starts[kept], directions[kept] * signs[:, None], misses[kept]

    def _singles(
        self, starts: np.ndarray, directions: np.ndarray, rng: np.random.Generator
    ) -> Singles:
        hits = track(self._world, starts, directions, int(rng.integers(1, 2**31)))
        return read_out(hits, starts, directions, self.scenario, self.detectors, rng)

    @cached_property
    def _world(self) -> dict[str, object]:
        geometry, low_kev = self.scenario.geometry, self.scenario.energy_window_kev[0]
        across_mm = max(2 * self.detectors.radius_mm, (geometry.pixels + 1) * geometry.pixel_mm)
        # Outside the detectors, a photon is stopped once it is too weak to be recorded.
        sigma_kev = energy_sigma_kev(self.scenario.energy_resolution, ANNIHILATION_KEV)
        least_kev = low_kev - 3 * float(sigma_kev)
        return {
            "size_mm": [mm + DEPTH_MM for mm in (across_mm, across_mm, self.detectors.length_mm)],
            "detectors": self.detectors.solids(),
            "patient": self.patient.solids(),
            "least_mev": max(least_kev, 1) / 1000,
        }


def miss_degrees(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Say how badly a pair is aimed, from the angles by which its photons miss the detectors.

    The smaller angle counts double, because both photons must scatter to make up for it.
    """
    return one + other + np.minimum(one, other)


def _cpu_seconds() -> float:
    return sum(os.times()[:4])

"""Measuring a subject in a scenario."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from sinobench.acquisition.acquisition import Acquisition
from sinobench.acquisition.beds import Part, split_study
from sinobench.acquisition.measurement import Measurement
from sinobench.acquisition.noise import seed_from
from sinobench.acquisition.subject import Subject
from sinobench.errors import InputError
from sinobench.io.grid import axial_grid
from sinobench.scanners.masks import measured_bins
from sinobench.scanners.scenario import Scenario
from sinobench.scanners.shapes import Detector, Panels
from sinobench.tomography.matrix import coordinates_mm

if TYPE_CHECKING:
    from sinobench.acquisition.recorded import CalibratedScans


@dataclass(eq=False)
class Simulation:
    """A subject that is measured `draws` times, with evenly spaced gaps and fresh noise.

    All slices lose the same bins: with a gap each, neighbours would hold the missing views.
    """

    subject: Subject
    scenario: Scenario
    seed: int = 0
    draws: int = 1
    _last: dict[bool, Measurement] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        for part in self.scenario.missing:
            if isinstance(part, Detector):
                _check_clearance(self.subject, part)

    @cached_property
    def recorded(self) -> CalibratedScans | None:
        """GATE's coincidences, if the study has them. They take the place of every draw."""
        if (recording := self.subject.volume.recording) is None:
            return None
        from sinobench.acquisition.recorded import CalibratedScans  # its readers are slow to import

        return CalibratedScans.load(self.subject, recording, self.scenario)

    def parts(self, reach: float = 0) -> list[Part]:
        """List the scans that the scored slices need: in 3D, their bed positions."""
        return split_study(self.subject, reach, timed=self.scenario.tof_ps is not None)

    def acquire(
        self,
        part: Part,
        draw: int = 0,
        rebinned: bool = False,
        noise: int = 0,
        added: Tensor | None = None,
    ) -> Acquisition:
        """Measure a part of the study.

        Args:
            rebinned: Whether to reduce timed or oblique data to 2D sinograms.
            noise: The number of an independent realisation of the draw's noise.
            added: More activity, on all of the subject's slices. The subject stays without it.
        """
        subject, scenario = self.subject, self.scenario
        if self.recorded:
            return self.recorded.acquire(rebinned, self.seed)
        phase = seed_from(self.seed, subject.study, "gap") / 2**60 + draw / self.draws
        lines = measured_bins(scenario.missing, scenario.geometry, phase)
        if rebinned in self._last and not self._last[rebinned].move_to(part.slices, lines):
            del self._last[rebinned]  # freed before the next is made
        if rebinned not in self._last:
            self._last[rebinned] = Measurement([(subject, part.slices)], scenario, lines, rebinned)

        bed = [int(part.slices[0])] if scenario.length_mm else []
        seeds = [seed_from(self.seed, subject.study, draw, int(z), *bed) for z in part.slices]
        added = None if added is None else added[part.slices].to(subject.device)
        scan, truth = self._last[rebinned].draw(seeds, noise, added)
        grid = axial_grid(scenario.geometry, len(subject.activity), subject.volume.voxel_mm[0])
        return Acquisition(scan, grid, truth)


def acquire(
    subject: Subject, scenario: Scenario, seed: int = 0, draws: int = 1, rebinned: bool = False
) -> Iterator[Acquisition]:
    """Yield each draw as one scan: of the scored slices, or in 3D of their middle bed position."""
    simulation = Simulation(subject, scenario, seed, draws)
    parts = split_study(subject)
    for draw in range(draws):
        yield simulation.acquire(parts[len(parts) // 2], draw, rebinned)


def _check_clearance(subject: Subject, detector: Detector) -> None:
    x, y = coordinates_mm(subject.geometry)
    if isinstance(detector, Panels):
        turn = np.radians(detector.rotation_degrees)
        distance, room_mm = abs(y * np.cos(turn) - x * np.sin(turn)), detector.separation_mm
    else:
        distance, room_mm = np.hypot(x, y), detector.diameter_mm
    if distance.max() > room_mm / 2 and (body_mm := 2 * subject.extent(distance)) > room_mm:
        raise InputError(
            f"the detectors are {room_mm:g} mm apart and would cut "
            f"{subject.study or 'the patient'}, who needs {body_mm:.0f} mm: "
            f"a clearance of {(room_mm - body_mm) / 2:.0f} mm"
        )

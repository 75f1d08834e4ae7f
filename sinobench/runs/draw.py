"""Running methods on one draw of a study, scan by scan, and joining their reconstructions."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from itertools import takewhile
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sinobench.acquisition.acquisition import Acquisition, Truth
from sinobench.acquisition.beds import Part
from sinobench.acquisition.noise import seed_from
from sinobench.acquisition.simulation import Simulation
from sinobench.contract.method import resolve
from sinobench.contract.metric import Outcome
from sinobench.errors import InputError, MethodError, Unsupported
from sinobench.plugin.apply import Reconstruction, apply_method, check_one_track
from sinobench.plugin.choice import Choice
from sinobench.runs.plan import REFERENCES
from sinobench.tomography.projector import Projector

Refusal = InputError | MethodError | Unsupported
Reconstructions = Iterator[tuple[Choice, tuple[Reconstruction, Acquisition] | Refusal]]


@dataclass(frozen=True, eq=False)
class Draw:
    """Draw number `number` of a simulation, counted from 0."""

    simulation: Simulation
    number: int

    def reconstruct(
        self, choices: Sequence[Choice], on_start: Callable[[Choice], None] = lambda choice: None
    ) -> Reconstructions:
        """Yield each method's reconstruction of the scored slices, or why there is none.

        Methods that take the same scans share them, and each scan is simulated once.
        """
        groups: dict[tuple[bool, tuple[bytes, ...]], list[Choice]] = defaultdict(list)
        for choice in choices:
            reach, rebinned = self._needs(choice)
            parts = self.simulation.parts(reach)
            groups[rebinned, tuple(part.slices.tobytes() for part in parts)].append(choice)
        for (rebinned, _), group in groups.items():
            parts = self.simulation.parts(self._needs(group[0])[0])
            if parts[0].whole and not self.simulation.scenario.binned():
                yield from self._from_one_scan(group, parts[0], on_start)
            else:
                yield from self._from_parts(group, parts, rebinned, on_start)

    def outcome(
        self, choice: Choice, made: Reconstruction, acquisition: Acquisition, reruns: bool
    ) -> Outcome:
        seed = seed_from(self.simulation.seed, self.simulation.subject.study, self.number, "probe")
        rerun = partial(self._rerun, choice) if reruns else None
        return Outcome(made.image, made.sinogram, acquisition, rerun, seed, made.fallback)

    @cached_property
    def full_image(self) -> Tensor:
        """The scored slices' MLEM with no detector missing."""
        acquire, parts = self.simulation.acquire, self.simulation.parts()
        return reduce(torch.add, (p.image(acquire(p, self.number).full_image) for p in parts))

    def _from_one_scan(
        self, choices: Sequence[Choice], part: Part, on_start: Callable[[Choice], None]
    ) -> Reconstructions:
        acquisition = self.simulation.acquire(part, self.number)
        for choice in choices:
            on_start(choice)
            try:
                yield choice, (self._apply(choice, acquisition), acquisition)
            except (InputError, MethodError, Unsupported) as error:
                yield choice, error

    def _from_parts(
        self,
        choices: Sequence[Choice],
        parts: Sequence[Part],
        rebinned: bool,
        on_start: Callable[[Choice], None],
    ) -> Reconstructions:
        sums: dict[Choice, Any] = dict.fromkeys(choices)  # a method leaves when it fails
        joined = None
        for part in takewhile(lambda _: sums, parts):
            acquisition = self.simulation.acquire(part, self.number, rebinned)
            joined = self._join(joined, acquisition, part)
            for choice in list(sums):
                if part is parts[0]:
                    on_start(choice)
                try:
                    sums[choice] = _add(sums[choice], self._apply(choice, acquisition), part)
                except (InputError, MethodError, Unsupported) as error:
                    del sums[choice]
                    yield choice, error
                if choice in sums and part is parts[-1]:
                    yield choice, (sums.pop(choice), joined)
            del acquisition  # freed before the next is simulated

    def _rerun(self, choice: Choice, added: Tensor | None, noise: int) -> Tensor:
        reach, rebinned = self._needs(choice)

        def image(part: Part) -> Tensor:
            acquisition = self.simulation.acquire(part, self.number, rebinned, noise, added)
            return part.image(self._apply(choice, acquisition).image)

        return reduce(torch.add, map(image, self.simulation.parts(reach)))

    def _apply(self, choice: Choice, acquisition: Acquisition) -> Reconstruction:
        if choice.method in REFERENCES:
            return resolve(choice.method.function)(acquisition)
        with redirect_stdout(sys.stderr):  # stdout is kept for results
            function, scan = choice.load(acquisition.subject.device), acquisition.scan
            scan.projector.prepare(len(scan))
            return apply_method(function, scan, context=choice.context)

    def _needs(self, choice: Choice) -> tuple[float, bool]:
        """Return a method's reach in slices, and whether its data must be rebinned."""
        scenario = self.simulation.scenario
        return choice.reach(scenario), not choice.volumetric and scenario.binned() is not None

    def _join(self, before: Acquisition | None, acquisition: Acquisition, part: Part) -> Joined:
        """Add a scan's bins to those of the scored slices."""
        scan, subject = acquisition.scan, self.simulation.subject

        def stacks(of: Acquisition) -> list[Tensor]:
            return [of.scan.sinogram, of.scan.factors, of.scan.background, of.expected, of.counts]

        sums = [part.sinogram(stack) for stack in stacks(acquisition)]
        if before:
            sums = [new.add_(old) for new, old in zip(sums, stacks(before), strict=True)]
        measured = (scan.mask & (scan.factors > 0)).flatten(0, -3).any(0)
        flat = replace(
            scan,
            sinogram=sums[0],
            mask=measured.expand_as(sums[0]),
            projector=Projector(scan.projector.geometry, subject.device),
            factors=sums[1],
            background=sums[2],
            positions_mm=torch.tensor(subject.scored * subject.volume.voxel_mm[0]).to(sums[0]),
            seeds=(0,) * len(subject.scored),
            attenuation=None,
        )
        return Joined(flat, acquisition.grid, Truth(subject, sums[3], sums[4]), draw=self)


@dataclass(frozen=True, eq=False)
class Joined(Acquisition):
    """The scored slices' data, added up over tilts, time bins and bed positions, for metrics."""

    draw: Draw = field(kw_only=True)

    @cached_property
    def full_image(self) -> Tensor:
        return self.draw.full_image


def _add(before: Reconstruction | None, piece: Reconstruction, part: Part) -> Reconstruction:
    """Add one scan's reconstruction to that of the scored slices."""
    image, sinogram = part.image(piece.image), part.sinogram(piece.sinogram)
    seconds = piece.seconds * np.isin(part.slices, part.scored).mean()  # for the scored slices
    clipped, fallback = piece.clipped, piece.fallback
    if fallback is not None:
        fallback = part.image(fallback[:, None, None]).flatten()
    if before:
        check_one_track({before.track, piece.track})
        image, sinogram = image.add_(before.image), sinogram.add_(before.sinogram)
        seconds, clipped = seconds + before.seconds, clipped + before.clipped
        if before.fallback is not None:
            fallback = before.fallback + (0 if fallback is None else fallback)
    samples = piece.samples if part.whole and piece.sinogram.ndim == 3 else None
    return Reconstruction(image, lambda: sinogram, piece.track, seconds, clipped, samples, fallback)

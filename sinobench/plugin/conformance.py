"""Checks that a method keeps the contract, on three different slices."""

import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import torch

from sinobench.acquisition.simulation import acquire
from sinobench.acquisition.subject import Subject
from sinobench.contract.method import Method
from sinobench.contract.scan import Image, Scan, Sinogram
from sinobench.contract.volume import WATER_PER_MM, Volume
from sinobench.errors import MethodError, Unsupported
from sinobench.plugin.apply import call_method
from sinobench.plugin.choice import Choice
from sinobench.plugin.registry import Files, Registry, Scenarios
from sinobench.scanners.scenario import Scenario
from sinobench.tomography.geometry import Geometry
from sinobench.tomography.products import resolve_device

SCENARIOS = ("gap60", "walk-through")  # views and no noise; detectors and clinical physics
REPEAT_TOLERANCE, TOLERANCE = 1e-3, 1e-2  # of a slice's norm; the second allows for half precision
SCALE = 1024


@dataclass(frozen=True)
class Finding:
    """The outcome of one check in one scenario, with the cause if it did not pass."""

    scenario: str
    check: str
    status: Literal["passed", "failed", "skipped"]
    cause: str = ""


def check_method(
    method: str | Method,
    scenarios: Scenarios = SCENARIOS,
    *,
    plugin: Files = (),
    device: str = "auto",
) -> list[Finding]:
    """Return a `Finding` for each check of `sinobench plugin check`. Arguments are as in `run`."""
    registry = Registry(plugin)
    choice, chosen = registry.method(method), registry.scenarios_named(scenarios)
    with redirect_stdout(sys.stderr):
        return [f for s in chosen for f in _findings(choice, s, resolve_device(device))]


def _findings(choice: Choice, scenario: Scenario, device: torch.device) -> Iterator[Finding]:
    subject = Subject.prepare("check", _volume(scenario.grid), scenario.grid, None, device)
    draws = acquire(subject, scenario, draws=2, rebinned=not choice.volumetric)
    scan, other = (acquisition.scan for acquisition in draws)
    checks = _Checks(choice.load(device), scan, other)
    for number, (name, check) in enumerate(CHECKS.items()):
        if check is _Checks.ignores_batch and (choice.context or scan.projector.oblique):
            yield Finding(scenario.name, name, "skipped", "the method gets all slices at once")
            continue
        try:
            check(checks)
        except (MethodError, Unsupported) as cause:
            declined = isinstance(cause, Unsupported) and number == 0
            yield Finding(scenario.name, name, "skipped" if declined else "failed", str(cause))
            if number == 0:  # the other checks need its output
                return
        else:
            yield Finding(scenario.name, name, "passed")


@dataclass
class _Checks:
    """The checks of one method on one scan. Each raises `MethodError` if it fails."""

    function: Callable[[Scan], object]
    scan: Scan
    other_draw: Scan

    @cached_property
    def first(self) -> tuple[Scan, Sinogram | Image]:
        """The copy of the scan that the method was given, and its output."""
        given = self.scan[:]
        output = call_method(self.function, given)
        return given, replace(output, values=output.values.clone())

    def repeats(self) -> None:
        self._compare(self._values(self.scan), "a second call", REPEAT_TOLERANCE)

    def forgets(self) -> None:
        self._values(self.other_draw)
        self._compare(self._values(self.scan), "a call on another draw", REPEAT_TOLERANCE)

    def leaves_inputs(self) -> None:
        for name, tensor in vars(self.scan).items():
            if torch.is_tensor(tensor) and not torch.equal(tensor, getattr(self.first[0], name)):
                raise MethodError(f"it changed scan.{name} in place")

    def takes_empty_slices(self) -> None:
        scan = self.scan[:]
        for count in 1, len(scan):  # beside slices that have counts, then with none
            scan.sinogram[:count] = 0
            self._values(scan)

    def scales(self) -> None:
        """Change the unit of activity. Under noise the counts are fixed, so scale the factors."""
        scan = self.scan
        if scan.noisy:
            scan = replace(scan, factors=scan.factors / SCALE)
        else:
            scan = replace(scan, sinogram=scan.sinogram * SCALE, background=scan.background * SCALE)
        unchanged = scan.noisy and isinstance(self.first[1], Sinogram)
        self._compare(self._values(scan) / (1 if unchanged else SCALE), "another unit of activity")

    def ignores_batch(self) -> None:
        parts = self._values(self.scan[:1]), self._values(self.scan[1:])
        self._compare(torch.cat(parts), "splitting the stack")

    def _values(self, scan: Scan) -> torch.Tensor:
        return call_method(self.function, scan[:]).values.clone()

    def _compare(self, values: torch.Tensor, change: str, tolerance: float = TOLERANCE) -> None:
        output = self.first[1]
        if values.shape != output.values.shape:
            raise MethodError(f"{change} changes the type of its answer")
        used = ~self.scan.mask if isinstance(output, Sinogram) else 1
        error = ((values - output.values) * used).flatten(1).norm(dim=1)
        size = (output.values * used).flatten(1).norm(dim=1)
        if (error > tolerance * size).any():
            worst = float((error / size).nan_to_num(0).max())
            raise MethodError(f"{change} moves a slice's answer by {100 * worst:.3g} %")


CHECKS: dict[str, Callable[[_Checks], object]] = {
    "type, shape and finite values": lambda checks: checks.first,
    "repeatability": _Checks.repeats,
    "no memory of other scans": _Checks.forgets,
    "inputs left unchanged": _Checks.leaves_inputs,
    "empty slices": _Checks.takes_empty_slices,
    "scaling": _Checks.scales,
    "independence of batch size": _Checks.ignores_batch,
}


def _volume(geometry: Geometry) -> Volume:
    """Three ellipses of different sizes and levels, each with a hot spot somewhere else."""
    y, x = np.indices(geometry.image_shape) / geometry.pixels - 0.5
    slices = [
        level
        * (np.hypot(x, 1.4 * y) < radius)
        * (1 + 4 * (np.hypot(x - spot, y + spot / 2) < 0.05))
        for level, radius, spot in [(1, 0.3, 0.1), (3, 0.18, -0.06), (0.5, 0.25, -0.12)]
    ]
    slice_mm = (geometry.length_mm or 9) / 3
    voxel_mm = slice_mm, geometry.pixel_mm, geometry.pixel_mm
    activity = np.array(slices, np.float32)
    return Volume(activity, voxel_mm, attenuation=(activity > 0) * np.float32(WATER_PER_MM))

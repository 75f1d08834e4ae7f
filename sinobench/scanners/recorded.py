"""Checking that a scenario can be simulated with GATE, and that it fits what GATE recorded."""

from collections.abc import Sequence
from dataclasses import replace

from sinobench.errors import InputError
from sinobench.scanners.scenario import STANDARD_LENGTH_MM, Scenario
from sinobench.scanners.shapes import Detector, Wedge

RECORDED = ("length_mm", "blur_mm", "energy_window_kev", "energy_resolution")
ANALYTIC = ("counts", "attenuation", "background", "oversample")  # GATE's data ignore these


def in_3d(scenario: Scenario) -> Scenario:
    """Refuse a scenario without detectors or a fixed gap. Give a 2D one the standard length."""
    if not any(isinstance(part, Detector) for part in scenario.missing):
        raise InputError(
            f"{scenario.name} has no detectors, which GATE's data need. "
            "Give a --scenario with panels, arcs or blocks, such as walk-through-3d"
        )
    if any(isinstance(part, Wedge) and part.start_degrees is None for part in scenario.missing):
        raise InputError(f"with GATE's data, the wedge of {scenario.name} needs a start_degrees")
    if scenario.length_mm:
        return scenario
    name, summary = f"{scenario.name}-{STANDARD_LENGTH_MM:g}mm", f"{scenario.name} in 3D"
    return replace(scenario, name=name, summary=summary, length_mm=STANDARD_LENGTH_MM)


def check_recorded_in(scenario: Scenario, recorded: Scenario | None) -> None:
    """Refuse a scenario whose scanner differs from the `recorded` one, if that is known.

    It may leave more out, ignore the timing, and have another grid.
    """
    if in_3d(scenario) is not scenario:
        raise InputError(f"GATE's data need a 3D scenario, and {scenario.name} has no length_mm")
    if recorded is None:
        return
    differing = [name for name in RECORDED if getattr(scenario, name) != getattr(recorded, name)]
    differing += ["tof_ps"] * (scenario.tof_ps not in (None, recorded.tof_ps))
    differing += ["detectors"] * (not _detectors(recorded) <= _detectors(scenario))
    if differing:
        raise InputError(
            f"the data were recorded in {recorded.name}, and {scenario.name} differs from that in "
            f"{', '.join(differing)}. Another scanner needs its own `sinobench gate simulate`"
        )


def check_one_recording(scenarios: Sequence[Scenario], recorded: Scenario | None) -> None:
    """Check each scenario, and refuse a set that varies a setting which GATE's data ignore."""
    for scenario in scenarios:
        check_recorded_in(scenario, recorded)
    for name in ANALYTIC:
        if len({getattr(scenario, name) for scenario in scenarios}) > 1:
            raise InputError(f"the scenarios differ in {name}, which cannot change GATE's data")


def _detectors(scenario: Scenario) -> set[Detector]:
    return {part for part in scenario.missing if isinstance(part, Detector)}

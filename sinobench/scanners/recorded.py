"""The scenarios in which coincidences can be recorded, and in which they can then be scored."""

from dataclasses import replace

from sinobench.errors import InputError
from sinobench.scanners.scenario import STANDARD_LENGTH_MM, Scenario
from sinobench.scanners.shapes import Detector, Wedge


def in_3d(scenario: Scenario) -> Scenario:
    """Refuse a scenario that is no real scanner. Give a 2D one the standard length."""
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

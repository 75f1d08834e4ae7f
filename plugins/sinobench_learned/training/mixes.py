"""The scenarios that the networks train in. Each entry is drawn equally often."""

from dataclasses import replace
from typing import Any

import sinobench
from sinobench import Arcs, Geometry, Panels, SparseViews, Wedge
from sinobench_learned.network import NATIVE

STANDARD = {scenario.name: scenario for scenario in sinobench.STANDARD_SCENARIOS}

SLICE_MIX = (
    *(each for each in STANDARD.values() if each.geometry == NATIVE and not each.binned()),
    *[STANDARD["gap60"]] * 4,
    replace(STANDARD["gap60"], name="gap60-finer", oversample=2),
    replace(STANDARD["gap60-clinical"], name="gap45-3M", missing=(Wedge(45),), counts=3e6),
    sinobench.Scenario("small-panels", (Panels(600, 600, 90),), oversample=2),
)
"""The standard 2D scenarios on the native grid, weighted towards gap60, and three variants."""


def _like(name: str, *counts: float | None, **changes: Any) -> list[sinobench.Scenario]:
    """Return a standard scenario with some changes, once for each count level."""
    return [replace(STANDARD[name], counts=each, **changes) for each in counts]


_SMALL = Geometry(64, 3.5, 96)

VOLUME_MIX = (
    *_like("gap60", None, None, None, None),
    *_like("gap60", None, 1e8, oversample=2),
    *_like("gap30", None),
    *_like("gap90", None),
    *_like("gap120", None),
    *_like("gap60", None, missing=(Panels(600, 600, 90),), oversample=2),
    *_like("gap60", None, missing=(SparseViews(12),)),
    *_like("gap60", None, geometry=_SMALL),
    *_like("gap60-clinical", 3e3, 3e4, 3e4, 3e5, 3e5, 3e5, 3e6),
    *_like("gap60-clinical", 1e5, missing=(SparseViews(5),), background=0, attenuation=False),
    *_like("gap60-clinical", 1e5, geometry=_SMALL),
    *_like("walk-through", 1e3, 1e5, 3e5, 3e5, 3e7),
    *_like("partial-ring", 3e5, 1e9),
    *_like("block-gaps", 3e5),
    *_like("walk-through-tof", 1e4, 3e5, 3e5, 3e5, 1e7),
    *_like("partial-ring", 1e5, tof_ps=500, missing=(Arcs(800, 100, rotation_degrees=60),)),
    # A short scanner gives more steps in the same time, and needs more dose for the same counts.
    *_like("walk-through-3d", 1e4, 3e5, 3e5),
    *_like("walk-through-3d", 1e3, 3e4, 1e5, 5e5, 1e6, 1e6, 3e6, 1e8, length_mm=75),
    *_like("partial-ring-3d", 3e5, 3e5),
    *_like("partial-ring-3d", 1e4, 3e5, 1e6, 1e6, 3e7, length_mm=75),
)
"""2D, timed and 3D scenarios at 10^3 to 10^10 counts, with sparse views and a small grid."""

"""Descriptions of what a scanner misses. `masks` turns them into bins.

The scanner is centred on the image's axis; x runs along the columns and y from back to front.
"""

import operator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sinobench.errors import InputError, check_range


@dataclass(frozen=True)
class Wedge:
    """Consecutive views are missing. Without `start_degrees`, each patient gets a seeded start."""

    gap_degrees: float
    start_degrees: float | None = None
    kind: Literal["wedge"] = "wedge"

    def __post_init__(self) -> None:
        if 0 < self.gap_degrees < 3.15 and self.gap_degrees % 0.5:
            raise InputError(f"gap_degrees is {self.gap_degrees}, which looks like radians")
        check_range(self, "gap_degrees", 0, 179)
        if self.start_degrees is not None:
            check_range(self, "start_degrees", -360, 360)


@dataclass(frozen=True)
class SparseViews:
    """Only one view in `keep_every` is measured, starting with the first."""

    keep_every: int
    kind: Literal["sparse"] = "sparse"

    def __post_init__(self) -> None:
        check_range(self, "keep_every", 1, 4096)


@dataclass(frozen=True)
class Panels:
    """Two flat panels, at front and back until turned anticlockwise. A line must meet both."""

    width_mm: float
    separation_mm: float
    rotation_degrees: float = 0.0
    kind: Literal["panels"] = "panels"

    def __post_init__(self) -> None:
        check_range(self, "width_mm", 10)
        check_range(self, "separation_mm", 10)
        check_range(self, "rotation_degrees", -360, 360)


@dataclass(frozen=True)
class Arcs:
    """`count` evenly spaced arcs of a ring, the first in front. A line must join two of them."""

    diameter_mm: float
    arc_degrees: float
    count: int = 2
    rotation_degrees: float = 0.0
    kind: Literal["arcs"] = "arcs"

    def __post_init__(self) -> None:
        check_range(self, "diameter_mm", 10)
        check_range(self, "count", 2, 360)
        check_range(self, "arc_degrees", 1, 360 / self.count)
        check_range(self, "rotation_degrees", -360, 360)

    @property
    def first_edge_degrees(self) -> float:
        """Where the first arc begins, anticlockwise from +x."""
        return 90 + self.rotation_degrees - self.arc_degrees / 2


@dataclass(frozen=True)
class DeadBlocks:
    """A ring of detector positions, counted anticlockwise from +x, of which some are dead.

    Dead are the last of every `dead_every` positions, and those listed in `dead`.
    """

    diameter_mm: float
    positions: int
    dead_every: int | None = None
    dead: tuple[int, ...] = ()
    kind: Literal["blocks"] = "blocks"

    def __post_init__(self) -> None:
        check_range(self, "diameter_mm", 10)
        object.__setattr__(self, "dead", tuple(map(operator.index, self.dead)))
        check_range(self, "positions", 2, 100_000)
        if self.dead_every is not None:
            check_range(self, "dead_every", 2, self.positions)
        if not all(0 <= position < self.positions for position in self.dead):
            raise InputError(f"dead must list positions from 0 to {self.positions - 1}")

    @property
    def dead_positions(self) -> list[int]:
        every = self.dead_every
        return [*self.dead, *(range(every - 1, self.positions, every) if every else ())]


@dataclass(frozen=True)
class MaskFile:
    """A .npy array of shape (views, bins) that is 1 or True where a bin is measured."""

    path: Path
    kind: Literal["file"] = "file"

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", Path(self.path))


Missing = Wedge | SparseViews | Panels | Arcs | DeadBlocks | MaskFile
Detector = Panels | Arcs | DeadBlocks


def steepest_slope(detector: Detector, length_mm: float) -> float:
    """Return the slope of the steepest lines that are worth binning in a scanner of this length."""
    if isinstance(detector, Panels):
        return length_mm / min(detector.separation_mm, detector.width_mm)
    return length_mm / (0.87 * detector.diameter_mm)  # a chord halfway out from the axis

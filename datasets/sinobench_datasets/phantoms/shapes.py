"""Shapes, organs, and the rows that the rasteriser reads."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sinobench_datasets.phantoms.tissues import Tissue

SEGMENT = np.dtype(
    [
        ("ends", "f8", (2, 6)),  # two knots: x, y, z and the radii along them, in mm
        ("square", "f8"),
        ("suv", "f8"),
        ("attenuation", "f8"),
        ("mottle", "f8"),
        ("rough_mm", "f8"),
        ("within", "i8"),
        ("adds_to", "i8"),
        ("lesion", "?"),
    ],
    align=True,
)


@dataclass(frozen=True, eq=False)
class Shape:
    """An ellipsoid swept through knots, its radii changing linearly from one to the next.

    Attributes:
        tissue: A key of `TISSUES`.
        knots: (knots, 6): x (to the patient's left), y (to the back), z (to the head) and the
            radii along them, in mm.
        square: 0 for an elliptical section, up to 1 for a rounded box.
    """

    tissue: str
    knots: np.ndarray
    square: float = 0.0

    def mirrored(self) -> Shape:
        return Shape(self.tissue, self.knots * (-1, 1, 1, 1, 1, 1), self.square)

    def grown(self, tissue: str, by_mm: np.ndarray | float) -> Shape:
        """Change the tissue and add to the radii, uniformly or per knot."""
        growth = np.reshape(by_mm, (-1, 1)) * (0, 0, 0, 1, 1, 1)
        return Shape(tissue, self.knots + growth, self.square)


@dataclass(frozen=True, eq=False)
class Organ:
    """Shapes that move and grow together from one patient to the next.

    Attributes:
        shapes: In the order of painting.
        shift_mm: The standard deviation of its position.
        size_sd: The standard deviation of its log size, along each axis.
        chance: The probability that it is drawn.
    """

    shapes: Sequence[Shape]
    shift_mm: float = 0.0
    size_sd: float = 0.0
    chance: float = 1.0


def shape(tissue: str, *knots: Sequence[float], square: float = 0.0) -> Shape:
    """A shape from knots (x, y, z, radius) or (x, y, z, three radii). One knot is an ellipsoid."""
    rows = [(*knot, knot[3], knot[3]) if len(knot) == 4 else knot for knot in knots]
    return Shape(tissue, np.array(rows, dtype=float), square)


def pair(tissue: str, *knots: Sequence[float], square: float = 0.0) -> list[Shape]:
    """A shape on the patient's left, and its mirror image."""
    left = shape(tissue, *knots, square=square)
    return [left, left.mirrored()]


def segments(part: Shape, tissue: Tissue, suv: float) -> list[tuple]:
    """One `SEGMENT` row for each pair of neighbouring knots."""
    knots = part.knots if len(part.knots) > 1 else part.knots[[0, 0]]
    fields = (tissue.attenuation, tissue.mottle, tissue.rough_mm, tissue.within, tissue.adds_to)
    return [
        (knots[first : first + 2], part.square, suv, *fields, part.tissue == "lesion")
        for first in range(len(knots) - 1)
    ]


def crossing(rows: np.ndarray, z_mm: float) -> np.ndarray:
    """Return which `SEGMENT` rows the slice at a height cuts, other than at their tips."""
    heights, reach = rows["ends"][:, :, 2], 0.6 * rows["ends"][:, :, 5]
    return ((heights - reach).min(axis=1) < z_mm) & (z_mm < (heights + reach).max(axis=1))


def knot_at(row: np.void, z_mm: float) -> np.ndarray:
    """Return a segment's centre and radii where it is nearest to a height."""
    first, last = row["ends"]
    return first + np.clip((z_mm - first[2]) / (last[2] - first[2] or 1), 0, 1) * (last - first)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()

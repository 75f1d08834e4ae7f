"""A scenario's detectors as solid scintillator.

Points are (..., xyz) in mm in GATE's frame: left, posterior and superior, about the scanner's
centre. A scenario's y points to the front, so its angles have the opposite sign here.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from math import hypot, pi, radians
from typing import Any

import numpy as np

from sinobench.errors import InputError
from sinobench.scanners.scenario import Scenario
from sinobench.scanners.shapes import Arcs, DeadBlocks, Panels

DEPTH_MM = 20.0
PITCH_MM = 4.0  # or a pixel, if that is smaller
MAX_SECTORS = 2000

Solid = dict[str, Any]
"""The `kind` of a volume in GATE, and its settings."""


@dataclass(frozen=True, eq=False)
class Detectors(ABC):
    """Scintillator whose face is `face_mm` from the axis, read out as crystals of `pitch_mm`.

    The pitch is adjusted so that whole crystals fill each detector.
    """

    face_mm: float
    length_mm: float
    pitch_mm: float

    @property
    def radius_mm(self) -> float:
        """How far from the axis the scintillator goes."""
        return self.face_mm + DEPTH_MM

    @abstractmethod
    def solids(self) -> list[Solid]:
        """Describe the volumes in which hits are recorded."""

    @abstractmethod
    def reach_mm(self, points: np.ndarray) -> np.ndarray:
        """Return how far points lie towards the detectors, whose face is at `face_mm`."""

    @abstractmethod
    def crystal_centres(self, points: np.ndarray) -> np.ndarray:
        """Return the centre of the crystal nearest each point."""

    @abstractmethod
    def _nearest_on_face(self, starts: np.ndarray, directions: np.ndarray) -> list[np.ndarray]:
        """Follow rays to the face's surface, and return x, y and z of the nearest live point."""

    def miss_degrees(self, starts: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Return the angle by which each ray misses the detectors' face, or 0 if it meets it."""
        x, y, z = np.stack(self._nearest_on_face(starts, directions)) - starts.T
        along = x * directions[:, 0] + y * directions[:, 1] + z * directions[:, 2]
        return np.degrees(np.arccos((along / np.sqrt(x * x + y * y + z * z + 1e-9)).clip(-1, 1)))

    def _rows_mm(self, z: np.ndarray) -> np.ndarray:
        return _cell_centres(z, -self.length_mm / 2, self.length_mm, self.pitch_mm)


@dataclass(frozen=True, eq=False)
class FlatDetectors(Detectors):
    """Two panels, whose width runs at `angle` radians from x towards y."""

    width_mm: float
    angle: float

    @property
    def radius_mm(self) -> float:
        return hypot(self.face_mm + DEPTH_MM, self.width_mm / 2)

    def solids(self) -> list[Solid]:
        cos, sin = np.cos(self.angle), np.sin(self.angle)
        return [
            {
                "kind": "Box",
                "material": "LSO",
                "size": [self.width_mm, DEPTH_MM, self.length_mm],
                "translation": [-sin * middle_mm, cos * middle_mm, 0],
                "rotation": [[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]],
            }
            for middle_mm in np.array([-1, 1]) * (self.face_mm + DEPTH_MM / 2)
        ]

    def reach_mm(self, points: np.ndarray) -> np.ndarray:
        return abs(_turned(points[..., 0], points[..., 1], -self.angle)[1])

    def crystal_centres(self, points: np.ndarray) -> np.ndarray:
        along, across = _turned(points[..., 0], points[..., 1], -self.angle)
        along = _cell_centres(along, -self.width_mm / 2, self.width_mm, self.pitch_mm)
        across = np.copysign(self.face_mm + DEPTH_MM / 2, across)
        return np.stack([*_turned(along, across, self.angle), self._rows_mm(points[..., 2])], -1)

    def _nearest_on_face(self, starts: np.ndarray, directions: np.ndarray) -> list[np.ndarray]:
        along, across = _turned(starts[:, 0], starts[:, 1], -self.angle)
        sideways, forwards = _turned(directions[:, 0], directions[:, 1], -self.angle)
        face = np.copysign(self.face_mm, forwards)
        path_mm = abs(face - across) / abs(forwards).clip(min=1e-6)
        along = (along + path_mm * sideways).clip(-self.width_mm / 2, self.width_mm / 2)
        z = (starts[:, 2] + path_mm * directions[:, 2]).clip(
            -self.length_mm / 2, self.length_mm / 2
        )
        return [*_turned(along, face, self.angle), z]


@dataclass(frozen=True, eq=False)
class RingDetectors(Detectors):
    """The live sectors of a ring, as (sectors, 2): each one's first angle and its width.

    Angles are in radians from x towards y, and the first angles rise from 0 to 2 pi.
    """

    sectors: np.ndarray

    def solids(self) -> list[Solid]:
        tube = {
            "kind": "Tubs",
            "rmin": self.face_mm,
            "rmax": self.radius_mm,
            "dz": self.length_mm / 2,
        }
        parts = [
            {**tube, "material": "LSO", "sphi": a, "dphi": w} for a, w in self.sectors.tolist()
        ]
        return [{**tube, "material": "G4_AIR", "sphi": 0, "dphi": 2 * pi, "parts": parts}]

    def reach_mm(self, points: np.ndarray) -> np.ndarray:
        return np.hypot(points[..., 0], points[..., 1])

    def crystal_centres(self, points: np.ndarray) -> np.ndarray:
        angle, first, width = self._nearest_sector(points[..., 0], points[..., 1])
        angle = _cell_centres(angle, first, width, self.pitch_mm / self.face_mm)
        x, y = (self.face_mm + DEPTH_MM / 2) * np.stack([np.cos(angle), np.sin(angle)])
        return np.stack([x, y, self._rows_mm(points[..., 2])], -1)

    def _nearest_on_face(self, starts: np.ndarray, directions: np.ndarray) -> list[np.ndarray]:
        (x, y, z), (dx, dy, dz) = starts.T, directions.T
        flat, outward = (dx * dx + dy * dy).clip(min=1e-9), x * dx + y * dy
        room = (self.face_mm**2 - x * x - y * y).clip(min=0)
        path_mm = (np.sqrt(outward * outward + flat * room) - outward) / flat
        angle, first, width = self._nearest_sector(x + path_mm * dx, y + path_mm * dy)
        angle = angle.clip(first, first + width).astype(starts.dtype)
        z = (z + path_mm * dz).clip(-self.length_mm / 2, self.length_mm / 2)
        return [self.face_mm * np.cos(angle), self.face_mm * np.sin(angle), z]

    def _nearest_sector(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return each point's angle, and the first angle and the width of the nearest sector."""
        gaps = self._gap_middles
        angle = (np.arctan2(y, x) - gaps[0]) % (2 * pi) + gaps[0]
        index = np.searchsorted(gaps[1:], angle)
        return angle, self.sectors[index, 0], self.sectors[index, 1]

    @cached_property
    def _gap_middles(self) -> np.ndarray:
        """The middle of the gap before each sector."""
        ends = np.roll(self.sectors.sum(1), 1)
        ends[0] -= 2 * pi
        return (ends + self.sectors[:, 0]) / 2


def detectors_of(scenario: Scenario) -> Detectors:
    """Build a 3D scenario's detectors. With several shapes, keep what is live in all of them."""
    assert scenario.length_mm
    sizes = float(scenario.length_mm), min(PITCH_MM, scenario.geometry.pixel_mm)
    if panels := [part for part in scenario.missing if isinstance(part, Panels)]:
        narrowest = min(panels, key=lambda part: part.width_mm)
        angle = -radians(narrowest.rotation_degrees)
        return FlatDetectors(narrowest.separation_mm / 2, *sizes, narrowest.width_mm, angle)
    rings = [part for part in scenario.missing if isinstance(part, Arcs | DeadBlocks)]
    return RingDetectors(rings[0].diameter_mm / 2, *sizes, _live_sectors(rings))


def _live_sectors(rings: list[Arcs | DeadBlocks]) -> np.ndarray:
    """Join the stretches between the parts' edges that are live in all of them."""
    edges = np.unique(np.concatenate([_edges_degrees(ring) % 360 for ring in rings]).round(9))
    middles = edges + np.diff(edges, append=edges[0] + 360) / 2
    live = np.all([_is_live(ring, middles) for ring in rings], axis=0)
    if live.all():
        return np.array([[0, 2 * pi]])
    starts, stops = edges[live & ~np.roll(live, 1)], edges[~live & np.roll(live, 1)]
    if not 0 < len(starts) <= MAX_SECTORS:
        raise InputError(f"the ring has {len(starts):,} live sectors; give 1 to {MAX_SECTORS:,}")
    stops = np.roll(stops, -int(stops[0] < starts[0]))
    sectors = np.stack([-stops % 360, (stops - starts) % 360], axis=1)
    return np.radians(sectors[sectors[:, 0].argsort()])


def _edges_degrees(ring: Arcs | DeadBlocks) -> np.ndarray:
    if isinstance(ring, DeadBlocks):
        return np.arange(ring.positions) * 360 / ring.positions
    firsts = ring.first_edge_degrees + np.arange(ring.count) * 360 / ring.count
    return np.concatenate([firsts, firsts + ring.arc_degrees])


def _is_live(ring: Arcs | DeadBlocks, degrees: np.ndarray) -> np.ndarray:
    if isinstance(ring, DeadBlocks):
        return ~np.isin((degrees % 360 * ring.positions / 360).astype(int), ring.dead_positions)
    return (degrees - ring.first_edge_degrees) % (360 / ring.count) < ring.arc_degrees


def _turned(x: np.ndarray, y: np.ndarray, angle: float) -> tuple[np.ndarray, np.ndarray]:
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    return cos * x - sin * y, sin * x + cos * y


def _cell_centres(values: np.ndarray, first: Any, span: Any, pitch: float) -> np.ndarray:
    """Divide a span into equal cells of about `pitch`, and return the nearest one's centre."""
    count = np.maximum(1, np.round(span / pitch))
    index = np.floor((values - first) / span * count).clip(0, count - 1)
    return first + (index + 0.5) * span / count

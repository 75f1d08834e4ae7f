"""Checking a scanner's description against its hits, and finding its crystals' size.

Hits are (..., xyz) in mm, in the frame of `scanners.shapes`.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from sinobench.errors import InputError
from sinobench.io.raw.events import Events
from sinobench.scanners.shapes import Arcs, DeadBlocks, Detector, Panels

DEPTH_MM = 40.0  # how far a hit may lie from the described face: a crystal's length and more
STRAY_SHARE = 0.02
ENOUGH_HITS = 2000  # to tell an absent detector from one that happened to see nothing
WIDEST_GAP_DEGREES = 10.0  # between the hits on a ring that counts as closed
WIDEST_CRYSTAL_MM = 20.0


def fit_to_hits(detector: Detector, hits: np.ndarray) -> Detector:
    """Move the detector to the hits' mean depth, which is where the lines end.

    Hits that contradict the description are refused. Detectors beyond it are no contradiction,
    so a partial ring may be cut from a full one.
    """
    xy = hits.reshape(-1, 3)[:, :2]
    if isinstance(detector, Panels):
        along, across = _panel_axes(detector) @ xy.T
        separation_mm = _span_mm(abs(across), detector.separation_mm, "panels {:g} mm apart")
        reach_mm = 2 * abs(along).max() + crystal_pitch_mm(xy)
        if len(xy) >= ENOUGH_HITS and reach_mm < 0.95 * detector.width_mm:
            raise InputError(
                f"the scenario's panels are {detector.width_mm:g} mm wide, "
                f"but the hits span only {reach_mm:.0f} mm"
            )
        return replace(detector, separation_mm=separation_mm)
    diameter_mm = _span_mm(np.hypot(*xy.T), detector.diameter_mm, "a ring of {:g} mm")
    if len(xy) >= ENOUGH_HITS:
        _check_azimuths(detector, np.degrees(np.arctan2(xy[:, 1], xy[:, 0])))
    return replace(detector, diameter_mm=diameter_mm)


def detector_from(centres: np.ndarray) -> Detector:
    """Recognise a full ring or two panels about the z axis from all their crystals' centres."""
    xy = centres[:, :2]
    radius_mm, degrees = np.hypot(*xy.T), np.degrees(np.arctan2(xy[:, 1], xy[:, 0]))
    for normal in np.linalg.eigh(xy.T @ xy)[1].T:
        along, across = xy @ [normal[1], -normal[0]], xy @ normal
        if np.ptp(abs(across)) < min(DEPTH_MM, abs(across).min()) and np.ptp(np.sign(across)):
            width_mm = 2 * abs(along).max() + crystal_pitch_mm(np.tile(xy, (2, 1)))
            rotation = np.degrees(np.arctan2(-normal[0], normal[1]))
            return Panels(float(width_mm), 2 * float(abs(across).mean()), float(rotation))
    if np.ptp(radius_mm) < DEPTH_MM and _widest_gap(degrees) < WIDEST_GAP_DEGREES:
        return DeadBlocks(2 * float(radius_mm.mean()), 360)
    raise InputError(
        "its crystals form neither a full ring nor two panels about the z axis. "
        "Give a --scenario with panels, arcs or blocks"
    )


def _widest_gap(degrees: np.ndarray) -> float:
    return float(np.diff(np.sort(degrees), append=degrees.min() + 360).max())


def _span_mm(distance_mm: np.ndarray, described_mm: float, shape: str) -> float:
    """Return the hits' mean diameter or separation. Refuse hits far from the described one."""
    stray = abs(distance_mm - described_mm / 2) > DEPTH_MM
    if stray.mean() > STRAY_SHARE:
        low, high = 2 * np.percentile(distance_mm, [1, 99])
        raise InputError(
            f"the scenario describes {shape.format(described_mm)} about the z axis, but "
            f"{stray.mean():.0%} of the hits lie elsewhere, at {low:.0f} to {high:.0f} mm"
        )
    return 2 * float(distance_mm[~stray].mean())


def _check_azimuths(ring: Arcs | DeadBlocks, degrees: np.ndarray) -> None:
    if (gap := _widest_gap(degrees)) < WIDEST_GAP_DEGREES:
        return
    if isinstance(ring, Arcs):
        period = 360 / ring.count
        offset = abs((degrees - 90 - ring.rotation_degrees + period / 2) % period - period / 2)
        offset /= ring.arc_degrees / 2
        fits = ring.arc_degrees < period and offset.max() > 0.9
        fits = fits and (offset > 1).mean() < STRAY_SHARE
    else:
        fits = bool(ring.dead or ring.dead_every)
    if not fits:
        raise InputError(
            f"the hits leave a gap of {gap:.0f} degrees, and do not fill the scenario's ring or "
            "arcs; check their size and rotation"
        )


def _panel_axes(panels: Panels) -> np.ndarray:
    """Unit vectors along the panels and across the space between them."""
    turn = np.radians(panels.rotation_degrees)
    return np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])


def crystal_pitch_mm(points: np.ndarray) -> float:
    """The spacing of (hits, axes) that keep to crystal centres, or 0 if they are continuous."""
    centres = np.unique(points.round(2), axis=0)
    if not 1 < len(centres) <= len(points) / 2:
        return 0.0
    pitch = round(float(np.median(KDTree(centres).query(centres, k=2)[0][:, 1])), 2)
    return pitch if pitch <= WIDEST_CRYSTAL_MM else 0.0


@dataclass(frozen=True)
class Crystals:
    """The size of a crystal's face. It is zero if the hits' positions are continuous."""

    width_mm: float
    length_mm: float

    @classmethod
    def from_hits(cls, hits: np.ndarray) -> Crystals:
        points = hits.reshape(-1, 3)
        return cls(crystal_pitch_mm(points[:, :2]), crystal_pitch_mm(points[:, 2:]))

    def spread(self, events: Events, detector: Detector, rng: np.random.Generator) -> Events:
        """Move each hit to a random place on its crystal's face.

        Lines between crystal centres form a lattice that beats against the bins, leaving some
        empty and others doubled. Spread out, they have the smooth density that the sensitivity
        assumes, and each event stays one whole count. The two photons' order plays no part.
        """
        swap = (events.hits[:, 0] - events.hits[:, 1]) @ [1, np.e, np.pi] > 0
        hits = np.where(swap[:, None, None], events.hits[:, ::-1], events.hits)
        if isinstance(detector, Panels):
            tangent = _panel_axes(detector)[0]
        else:
            azimuth = np.arctan2(hits[..., 1], hits[..., 0])
            tangent = np.stack([-np.sin(azimuth), np.cos(azimuth)], axis=-1)
        shift = rng.random((len(hits), 2, 2)) - 0.5
        hits[..., :2] += self.width_mm * shift[..., :1] * tangent
        hits[..., 2] += self.length_mm * shift[..., 1]
        return Events(hits, np.where(swap, -events.offsets_mm, events.offsets_mm), events.weights)

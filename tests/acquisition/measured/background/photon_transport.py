"""A small Monte Carlo of pairs in a water cylinder. It shares no code with sinobench.

Coordinates are GATE's. Photons scatter any number of times, and crystals have no depth.
"""

from dataclasses import dataclass

import numpy as np

WATER_PER_MM, MM_PER_NS = 0.0096, 299.792458


@dataclass(frozen=True)
class Water:
    """A cylinder along z, and a smaller one of activity within it."""

    radius_mm: float = 110
    length_mm: float = 160
    centre_mm: tuple = (15, -10, 0)
    source_radius_mm: float = 70
    source_centre_mm: tuple = (35, 5, 0)

    def images(self, shape, affine):
        """Return the activity, which adds up to 1, and the attenuation in 1/cm."""
        corners = np.argwhere(np.ones((1, 4, 4))) / 4 - [0, 3 / 8, 3 / 8]
        index = np.moveaxis(np.indices(shape), 0, -1)[..., None, :] + corners
        places = index @ affine[:3, :3].T + affine[:3, 3]
        source = self.holds(places, self.source_centre_mm, self.source_radius_mm).mean(-1)
        water = self.holds(places, self.centre_mm, self.radius_mm).mean(-1)
        return (source / source.sum()).astype("f4"), (10 * WATER_PER_MM * water).astype("f4")

    def holds(self, places, centre_mm, radius_mm):
        x, y, z = np.moveaxis(places - centre_mm, -1, 0)
        return (x * x + y * y < radius_mm**2) & (abs(z) < self.length_mm / 2)


def total_cross_section(kev):
    """Klein and Nishina's closed form, in arbitrary units."""
    k = kev / 511
    log = np.log(1 + 2 * k)
    first = (1 + k) / k**2 * (2 * (1 + k) / (1 + 2 * k) - log / k)
    return first + log / (2 * k) - (1 + 3 * k) / (1 + 2 * k) ** 2


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def scatter(directions, kev, rng):
    cosines, todo = np.empty(len(kev)), np.arange(len(kev))
    while len(todo):
        cosines[todo] = trial = rng.uniform(-1, 1, len(todo))
        kept = 1 / (1 + kev[todo] / 511 * (1 - trial))
        todo = todo[2 * rng.random(len(todo)) > kept**2 * (kept + 1 / kept - 1 + trial**2)]
    sideways = unit(np.cross(directions, rng.normal(size=directions.shape)))
    turned = cosines[:, None] * directions + np.sqrt(1 - cosines**2)[:, None] * sideways
    return turned, kev / (1 + kev / 511 * (1 - cosines))


def follow(places, directions, water, low_kev, rng):
    """Return each photon's last place, direction and energy, and its path until then."""
    places, directions = places.copy(), directions.copy()
    kev, path, live = np.full(len(places), 511.0), np.zeros(len(places)), np.arange(len(places))
    while len(live):
        per_mm = WATER_PER_MM * total_cross_section(kev[live]) / total_cross_section(511)
        steps = rng.exponential(1 / per_mm)
        moved = places[live] + steps[:, None] * directions[live]
        inside = water.holds(moved, water.centre_mm, water.radius_mm)
        live = live[inside]
        places[live], path[live] = moved[inside], path[live] + steps[inside]
        directions[live], kev[live] = scatter(directions[live], kev[live], rng)
        live = live[kev[live] > low_kev]
    return places, directions, kev, path


def to_detectors(places, directions, panels):
    """Return the distance to a ring of 500 mm, or to panels at y = +-170 mm."""
    if panels:
        return (170 * np.sign(directions[:, 1]) - places[:, 1]) / directions[:, 1]
    p, d = places[:, :2], directions[:, :2]
    a, b, c = (d * d).sum(1), (p * d).sum(1), (p * p).sum(1) - 250**2
    return (np.sqrt(b * b - a * c) - b) / a


def coincidences(decays, water, panels=False, low_kev=425, resolution=0.0, tof_ps=300):
    """Return the hits (events, 2, xyz), their times in ns, and which events scattered.

    The scanner is 160 mm long and the panels are 480 mm wide. A crystal's efficiency is 0.7 at
    511 keV, and rises towards lower energies.
    """
    rng = np.random.default_rng(0)
    radius, turn, z = rng.random((3, decays))
    xy = water.source_radius_mm * np.sqrt(radius) * np.exp(2j * np.pi * turn)
    origins = np.c_[xy.real, xy.imag, water.length_mm * (z - 0.5)] + water.source_centre_mm
    first = unit(rng.normal(size=(decays, 3)))
    hits, times, scattered = np.zeros((decays, 2, 3)), np.zeros((decays, 2)), np.zeros(decays, bool)
    live = np.arange(decays)
    for photon, sign in enumerate((1, -1)):
        floor_kev = low_kev * (1 - 1.5 * resolution)
        places, directions, kev, path = follow(
            origins[live], sign * first[live], water, floor_kev, rng
        )
        rest = to_detectors(places, directions, panels)
        hits[live, photon] = ends = places + rest[:, None] * directions
        times[live, photon] = (path + rest) / MM_PER_NS
        scattered[live] |= path > 0
        measured = rng.normal(kev, resolution * np.sqrt(511 * kev) / 2.355)
        counted = (measured > low_kev) & (kev > floor_kev)
        counted &= rng.random(len(live)) < 0.7 * (511 / kev) ** 0.7
        live = live[counted & (abs(ends) < [240 if panels else 999, 999, 80]).all(1)]
    blur = rng.normal(0, tof_ps / 1000 / 2.355 / np.sqrt(2), (len(live), 2))
    return hits[live], times[live] + blur, scattered[live]

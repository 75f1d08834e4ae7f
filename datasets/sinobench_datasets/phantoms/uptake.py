"""Give a body its uptake: each tissue's SUV, and lesions."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sinobench_datasets.phantoms.body import Body
from sinobench_datasets.phantoms.shapes import (
    SEGMENT,
    crossing,
    knot_at,
    log_uniform,
    segments,
    shape,
)
from sinobench_datasets.phantoms.tissues import PSMA_SUV, TISSUES, Tissue

SMALLEST_LESION_MM = 8
LESION_SUV, PSMA_LESION_SUV = (3, 22), (4, 60)
NECROSIS_FROM_MM = 35


@dataclass(frozen=True)
class Site:
    """How often lesions arise in a tissue, and their largest diameter there."""

    weight: float
    largest_mm: float


SITES = {
    "lung": Site(4, 80),
    "liver": Site(3, 90),
    "muscle": Site(1.5, 120),
    "tense muscle": Site(1, 110),
    "blood": Site(3, 45),  # lymph nodes follow the vessels
    "small vessel": Site(1, 30),
    "marrow": Site(1.5, 40),
    "thin marrow": Site(1, 30),
    "colon": Site(1, 55),
    "pancreas": Site(1, 45),
    "spleen": Site(0.5, 40),
    "breast": Site(3, 45),
    "tonsil": Site(3, 40),
}


@dataclass(frozen=True, eq=False)
class Uptake:
    """A patient without their lesions.

    Attributes:
        healthy: The body as `SEGMENT` rows.
        tissues: Each row's key of `TISSUES`.
        disease_suv: The typical uptake of this patient's lesions.
    """

    healthy: np.ndarray
    tissues: np.ndarray
    disease_suv: float


def draw_uptake(rng: np.random.Generator, body: Body, psma: bool = False) -> Uptake:
    """Draw each tissue's uptake of FDG, or of a PSMA ligand."""
    ranges = {name: tissue.suv for name, tissue in TISSUES.items()} | (PSMA_SUV if psma else {})
    suv = {name: log_uniform(rng, *limits) for name, limits in ranges.items()}
    parts = [segments(part, TISSUES[part.tissue], suv[part.tissue]) for part in body.shapes]
    names = np.repeat([part.tissue for part in body.shapes], [len(rows) for rows in parts])
    healthy = np.array([row for rows in parts for row in rows], dtype=SEGMENT)
    patchy = np.array([TISSUES[name].patchy for name in names])
    healthy["suv"] *= np.exp(patchy * rng.normal(size=len(healthy)).clip(-2, 2))
    return Uptake(healthy, names, log_uniform(rng, *(PSMA_LESION_SUV if psma else LESION_SUV)))


def draw_lesions(
    rng: np.random.Generator, uptake: Uptake, heights_mm: Iterable[float]
) -> list[np.ndarray]:
    """Return the `SEGMENT` rows of a lesion at each height."""
    return [np.array(_lesion(rng, uptake, z_mm), dtype=SEGMENT) for z_mm in heights_mm]


def _lesion(rng: np.random.Generator, uptake: Uptake, z_mm: float) -> list[tuple]:
    """Draw a node or a lobulated mass in a tissue at height `z_mm`."""
    healthy, names = uptake.healthy, uptake.tissues
    hosts = np.flatnonzero(crossing(healthy, z_mm) & np.isin(names, list(SITES)))
    if not hosts.size:
        return []
    odds = np.array([SITES[name].weight / np.sum(names[hosts] == name) for name in names[hosts]])
    host = rng.choice(hosts, p=odds / odds.sum())
    section = knot_at(healthy[host], z_mm)
    x, y = section[:2] + section[3:5] * rng.uniform(-0.55, 0.55, 2)

    limit_mm = 25 + 1.3 * section[3:5].min()
    span = min(SITES[names[host]].largest_mm, limit_mm) / SMALLEST_LESION_MM
    diameter = SMALLEST_LESION_MM * span ** (rng.random() ** 1.2)
    radii = np.maximum(diameter * rng.uniform(0.38, 0.6, 3), SMALLEST_LESION_MM / 2)
    tissue = Tissue(LESION_SUV, mottle=rng.uniform(0.1, 0.45), rough_mm=0.05 * diameter)
    suv = max(uptake.disease_suv * rng.uniform(0.6, 1.4), LESION_SUV[0])
    lobe = (x, y, z_mm) + radii * rng.uniform(-0.7, 0.7, 3)

    rows = segments(shape("lesion", (*lobe, *0.6 * radii)), tissue, 0.8 * suv)
    rows += segments(shape("lesion", (x, y, z_mm, *radii)), tissue, suv)
    core = shape("lesion", (x, y, z_mm, *radii * rng.uniform(0.4, 0.75)))
    if rng.random() < 0.55 and diameter > NECROSIS_FROM_MM:
        rows += segments(core, tissue, 0.15 * suv)
    return rows

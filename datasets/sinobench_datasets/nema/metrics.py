"""Contrast recovery and background variability, from circular regions as in NEMA NU 2."""

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

import sinobench
from sinobench_datasets.nema.phantom import (
    FRONT_MM,
    LUNG_RADIUS_MM,
    Circle,
    Phantom,
    depth_mm,
)

if TYPE_CHECKING:
    from torch import Tensor

REGIONS = 12  # in each background slice
BACKGROUND_HEIGHTS_MM = np.array([-20, -10, 0, 10, 20])
CLEARANCE_MM = 15
VARIABILITY_DIAMETER_MM = 10
MIN_BACKGROUND = 1e-3  # the truth's is 1; keeps an empty image's scores finite


def contrast_recovery(outcome: sinobench.Outcome, diameter_mm: float) -> float | None:
    """100 (H / B - 1) / (H' / B' - 1), in %, where primes mark the truth on the same grid.

    H is the mean in a circle of the sphere's diameter on the scored slice nearest its centre,
    and B the mean of background regions of that size. None if no scored slice cuts the sphere
    within half its radius of the centre.
    """
    subject = outcome.subject
    if not isinstance(subject.volume, Phantom):
        return None
    volume = subject.volume
    distances_mm = abs(volume.heights_mm[subject.scored])
    if distances_mm.min() > diameter_mm / 4:
        return None
    (sphere,) = (sphere for sphere in volume.spheres if sphere.diameter_mm == diameter_mm)

    def contrast(image: Tensor) -> float:
        plane = image[distances_mm.argmin()].cpu().numpy()
        hot = np.average(plane, weights=sphere.weights(subject.geometry))
        background = _background_means(outcome, volume, image, diameter_mm).mean()
        return float((hot - background) / max(background, MIN_BACKGROUND))

    return 100 * contrast(outcome.image) / contrast(outcome.truth)


def background_variability(outcome: sinobench.Outcome) -> float | None:
    """100 SD / mean, in %, over the means of the 10 mm background regions."""
    volume = outcome.subject.volume
    if not isinstance(volume, Phantom):
        return None
    means = _background_means(outcome, volume, outcome.image, VARIABILITY_DIAMETER_MM)
    return float(100 * means.std(ddof=1) / max(means.mean(), MIN_BACKGROUND))


def _background_means(
    outcome: sinobench.Outcome, volume: Phantom, image: Tensor, diameter_mm: float
) -> np.ndarray:
    """Return (regions, slices), for the scored slices nearest to NEMA's five."""
    subject = outcome.subject
    nearest = abs(volume.heights_mm[subject.scored] - BACKGROUND_HEIGHTS_MM[:, None]).argmin(axis=1)
    planes = image.cpu().numpy()[np.unique(nearest)]
    regions = (Circle(x, y, diameter_mm) for x, y in background_centres(volume.spheres))
    weights = (region.weights(subject.geometry) for region in regions)
    return np.array([np.tensordot(planes, w) / w.sum() for w in weights])


@lru_cache
def background_centres(spheres: tuple[Circle, ...]) -> np.ndarray:
    """Return (regions, 2): x and y in mm, by farthest-point sampling.

    A region the size of the largest sphere stays `CLEARANCE_MM` from the wall and the inserts.
    """
    x, y = np.mgrid[-FRONT_MM : FRONT_MM + 1, -FRONT_MM : FRONT_MM + 1].reshape(2, -1)
    gap_mm = depth_mm(x, y)
    for insert in (*spheres, Circle(0, 0, 2 * LUNG_RADIUS_MM)):
        distance_mm = np.hypot(x - insert.x_mm, y - insert.y_mm)
        gap_mm = np.minimum(gap_mm, distance_mm - insert.diameter_mm / 2)
    largest_mm = max(sphere.diameter_mm for sphere in spheres)
    free = np.column_stack([x, y])[gap_mm >= CLEARANCE_MM + largest_mm / 2]
    chosen = free[:1]
    while len(chosen) < REGIONS:
        apart = np.square(free[:, None] - chosen).sum(axis=2).min(axis=1)
        chosen = np.vstack([chosen, free[apart.argmax()]])
    return chosen

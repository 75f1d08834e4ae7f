"""How well a model observer finds small lesions in a method's images."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count

import numpy as np
from torch import Tensor

from sinobench.acquisition.subject import Subject
from sinobench.contract.metric import Outcome
from sinobench.metrics import observer
from sinobench.metrics.insertion import distances_mm, lesions_at, read_at, sites_apart, voxel_mm

DIAMETER_MM = 10.0
ADDED = 1.5  # the lesion's activity on top of the patient's, in tissue levels
DEPTH_MM = 10.0
APART_MM = 30.0
SUBSAMPLES = 7  # along each side of a voxel

FEWEST_SITES = 4
RERUNS = 8  # half with each site's lesion, and half without
SAMPLES = 160  # with fewer sites times reruns than this, the reruns are doubled
HIGHEST_D_PRIME = 2.8  # beyond it, the observer errs too seldom to be measured
AIMED_D_PRIME = 2.0
RETRIES = 3


def detectability(outcome: Outcome) -> float | None:
    """The observer's d' for a 10 mm sphere, at sites all over the body. None without noise.

    If the observer seldom errs, the lesions are made fainter and d' is scaled back up.
    """
    if outcome.rerun is None or not outcome.acquisition.scan.noisy:
        return None
    sites = sites_apart(outcome.subject, outcome.seed, DEPTH_MM, APART_MM)
    if len(sites) < FEWEST_SITES:
        return None
    rng = np.random.default_rng(outcome.seed)
    sample = partial(_sample, outcome.subject, outcome.rerun, sites, rng, count(1))
    contrast, found = 1.0, observer.d_prime(*sample(1.0))
    for _ in range(RETRIES):
        if found > HIGHEST_D_PRIME:
            contrast *= AIMED_D_PRIME / found
            found = observer.d_prime(*sample(contrast))
    return found / contrast


def lesion(subject: Subject) -> np.ndarray:
    """Return the activity that one lesion adds to the voxels round its site."""
    inside = distances_mm(voxel_mm(subject), DIAMETER_MM / 2, SUBSAMPLES) <= DIAMETER_MM / 2
    split = [n for side in inside.shape for n in (side // SUBSAMPLES, SUBSAMPLES)]
    return ADDED * subject.tissue_level * inside.reshape(split).mean(axis=(1, 3, 5))


def _sample(
    subject: Subject,
    rerun: Callable[[Tensor | None, int], Tensor],
    sites: np.ndarray,
    rng: np.random.Generator,
    noises: Iterator[int],
    contrast: float,
) -> list[np.ndarray]:
    """Return the channels' outputs with the lesion and without, each (sites, images, channels).

    Each rerun has new noise. Which reruns hold a lesion is drawn for each site on its own, so no
    site tells anything about another.
    """
    reruns = RERUNS if RERUNS * len(sites) >= SAMPLES else 2 * RERUNS
    present = rng.permuted(np.tile(np.arange(reruns) % 2 == 0, (len(sites), 1)), axis=1)
    shape = contrast * lesion(subject)
    channels = observer.laguerre_gauss(
        distances_mm(voxel_mm(subject)[1:], observer.CHANNEL_REACH_MM)
    )
    images = (rerun(lesions_at(subject, sites, shape, here), next(noises)) for here in present.T)
    outputs = np.stack([read_at(image, sites, channels) for image in images], axis=1)
    return [outputs[chosen].reshape(len(sites), reruns // 2, -1) for chosen in (present, ~present)]

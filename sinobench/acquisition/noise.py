"""Seeds from names, and Poisson counts that depend on nothing but their seed and mean."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import torch
from scipy.special import ndtri

from sinobench.files import hash_values

LARGE_MEAN = 200.0
BINS_AT_ONCE = 2**15  # so that the random numbers stay in the cache


def seed_from(*names: object) -> int:
    """Derive a 60-bit seed. Different names give unrelated seeds."""
    return int(hash_values(*(n.item() if isinstance(n, np.generic) else n for n in names))[:15], 16)


def poisson(expected: torch.Tensor, seeds: Sequence[int]) -> torch.Tensor:
    """Draw counts for a stack of slices, with one seed for each slice.

    Each bin inverts its distribution function at a uniform number of its own. A rounding error in
    one mean therefore moves that bin by a count at most, where a rejection sampler would change
    every bin after it. Large means use the Cornish-Fisher expansion of the same quantile.
    """
    means = expected.cpu().contiguous().numpy().reshape(len(expected), -1)
    counts = torch.empty_like(torch.from_numpy(means)).numpy()

    def draw(index: int) -> None:
        rng = np.random.default_rng(seeds[index])
        for first in range(0, means.shape[1], BINS_AT_ONCE):
            out, mean = (stack[index, first : first + BINS_AT_ONCE] for stack in (counts, means))
            uniform = rng.random(len(mean))
            _quantiles(out, mean, uniform, ndtri(uniform) if mean.max() > LARGE_MEAN else uniform)

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(draw, range(len(means))))
    return torch.from_numpy(counts).reshape(expected.shape).to(expected.device)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _quantiles(out: np.ndarray, means: np.ndarray, levels: np.ndarray, normals: np.ndarray) -> None:
    for i in range(len(means)):
        mean, z, count = np.float64(means[i]), normals[i], 0.0
        if mean > LARGE_MEAN:
            count = max(0.0, np.rint(mean + math.sqrt(mean) * z + (z**2 - 1) / 6))
        elif levels[i] > 1 - mean:  # exp(-mean) is above that, so most sparse bins stop here
            total = term = math.exp(-mean)
            while total < levels[i] and term > 0:
                count += 1
                term *= mean / count
                total += term
        out[i] = count

"""The ways in which real corrections and CTs differ from simulated ones."""

from dataclasses import replace

import numpy as np
import torch

import sinobench

WITHOUT_CT, SHIFTED_CT, WRONG_CORRECTIONS = 0.6, 0.3, 0.12  # the chance of each
MOST_SHIFT = 2  # pixels


def imperfect(scan: sinobench.Scan, rng: np.random.Generator) -> sinobench.Scan:
    """At random, drop or shift the CT, and get the background and the factors a little wrong."""
    if scan.attenuation is None or rng.random() < WITHOUT_CT:
        scan = replace(scan, attenuation=None)
    elif rng.random() < SHIFTED_CT:
        shift = rng.integers(-MOST_SHIFT, MOST_SHIFT + 1, 2).tolist()
        scan = replace(scan, attenuation=scan.attenuation.roll(shift, (1, 2)))
    if scan.noisy and rng.random() < WRONG_CORRECTIONS:
        gains = torch.from_numpy(rng.lognormal(0, 0.02, scan.mask.shape[-2:])).to(scan.factors)
        background = scan.background * rng.uniform(0.7, 1.2)
        scan = replace(scan, factors=scan.factors * gains, background=background)
    return scan

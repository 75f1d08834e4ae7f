"""A channelised Hotelling observer, for a known lesion at known sites."""

import numpy as np
from scipy import special

CHANNELS = 4
CHANNEL_WIDTH_MM = 14.0
CHANNEL_REACH_MM = 20.0
NEAR_TIE = 0.05  # of a site's spread; closer pairs count in part, so rounding cannot flip one
RIDGE = 1e-6  # keeps the covariance invertible for an image without noise, or with coarse pixels


def laguerre_gauss(distance_mm: np.ndarray) -> np.ndarray:
    """Return the channels exp(-g / 2) L_n(g), with g = 2 pi r^2 / width^2, along a new axis 0."""
    g = 2 * np.pi * (distance_mm / CHANNEL_WIDTH_MM) ** 2
    return np.stack([np.exp(-g / 2) * special.eval_laguerre(n, g) for n in range(CHANNELS)])


def d_prime(present: np.ndarray, absent: np.ndarray) -> float:
    """Return sqrt(2) times the normal quantile of the observer's fraction of right choices.

    At each site it chooses between every image with the lesion and every image without, so the
    anatomy there cancels. A tie is half right. Unlike a ratio of mean to spread, which a
    threshold can inflate, a fraction of right choices cannot pass the ideal observer's.

    Args:
        present: The channels' outputs with the lesion, (sites, images, channels).
        absent: Those without it, of the same shape and with independent noise.
    """
    templates = _templates(present, absent)
    hits, misses = (np.einsum("sic,sc->si", outputs, templates) for outputs in (present, absent))
    widths = NEAR_TIE * _nonzero(np.hstack([hits, misses]).std(axis=1))[:, None, None]
    signs = np.tanh((hits[:, :, None] - misses[:, None, :]) / widths)
    least = 0.5 / signs.size  # half a wrong choice keeps a perfect observer's d' finite
    return float(np.sqrt(2) * special.ndtri(np.clip((1 + signs.mean()) / 2, least, 1 - least)))


def _nonzero(spread: np.ndarray) -> np.ndarray:
    """Replace zeros by infinity, so that a site that never changes divides to zero."""
    return np.where(spread > 0, spread, np.inf)


def _templates(present: np.ndarray, absent: np.ndarray) -> np.ndarray:
    """Return (sites, channels): each site's Hotelling template, trained on the other sites.

    Sites are scaled to the same spread, so that a few noisy ones do not set the covariance.
    """
    outputs = np.stack([present, absent])
    spread = np.sqrt(outputs.var(axis=(0, 2)).sum(axis=1))
    outputs = outputs / _nonzero(spread)[:, None, None]
    means = outputs.mean(axis=2, keepdims=True)
    signals = (means[0] - means[1])[:, 0]
    scatters = np.einsum("ksic,ksid->scd", outputs - means, outputs - means)
    covariances = scatters.sum(axis=0) - scatters + RIDGE * np.eye(outputs.shape[-1])
    return np.linalg.solve(covariances, (signals.sum(axis=0) - signals)[..., None])[..., 0]

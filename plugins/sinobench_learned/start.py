"""The MLEM before a network, and that after it."""

import math

import torch
from torch import Tensor

import sinobench

LEVELLING_STEPS, LEVELLING_PIXELS = 4, 8
FLOOR = 0.02


def count_level(scan: sinobench.Scan) -> float:
    """Return the mean slice's counts, over those of a clinical scan."""
    return float(scan.sinogram.sum()) / len(scan) / 2e5


def early_mlem(scan: sinobench.Scan, most: int) -> Tensor:
    """Run masked MLEM with momentum, and stop the earlier the fewer counts there are."""
    steps = max(3, round(10 * count_level(scan) ** 0.3)) if scan.noisy else most
    return scan.mlem(min(most, steps), momentum=True)


def consistent(scan: sinobench.Scan, image: Tensor, iterations: int) -> Tensor:
    """Bring an image back to the measured bins, unless that would fit their noise."""
    if iterations < 0:
        raise sinobench.InputError(f"iterations must not be negative, and is {iterations}")
    if scan.noisy or not iterations:
        return image
    return scan.accelerated(iterations, lifted(image))


def levelled(scan: sinobench.Scan, image: Tensor) -> Tensor:
    """Take the coarse part of a few MLEM steps.

    That restores the measured total and clears haze where there are no counts, but adds no noise.
    """
    for _ in range(LEVELLING_STEPS):
        after, before = (blurred(x, LEVELLING_PIXELS) for x in (scan.mlem(1, image), image))
        image = image * (after / before).nan_to_num_(0, 0, 0)
    return image


def blurred(images: Tensor, fwhm_pixels: float) -> Tensor:
    """Apply a Gaussian filter in the plane. It keeps each slice's total."""
    x = torch.arange(images.shape[-1], device=images.device)
    blur = torch.nn.functional.normalize(gaussian((x[:, None] - x) / fwhm_pixels), p=1, dim=0)
    return blur @ images @ blur.T


def gaussian(widths: Tensor) -> Tensor:
    """Return its height at so many FWHM from the peak, without tails that would be subnormal."""
    return torch.exp(-4 * math.log(2) * widths.square().clamp(max=8))


def lifted(images: Tensor, floor: float = FLOOR) -> Tensor:
    """Add a share of its mean to a start image, since MLEM cannot lift a pixel from zero."""
    return images + floor * images.mean((1, 2), keepdim=True)

"""The finest detail that stands out from a slice's noise, by Fourier ring correlation."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

import sinobench

STEPS = 6  # of accelerated MLEM; their blur cancels in the correlation
RINGS = 16
FINEST, COARSEST = 0.4, 30.0  # in pixels


def resolution_mm(scan: sinobench.Scan) -> Tensor:
    """Return the FWHM of about the best smoothing for each slice of noisy data, (slices,).

    Two rough images from halves of the counts share the signal and not the noise. Their spectra
    give the signal's share of the power at each frequency. If s is its mean up to the Nyquist
    frequency, the result is about sqrt(1 / s^2 - 1) pixels. It is small for a point source or a hot
    injection site, and large for few counts or a smooth object.
    """
    geometry, device = scan.projector.geometry, scan.projector.device
    axis = torch.linspace(-1, 1, geometry.pixels, device=device)
    window = (1 - axis**2 - axis[:, None] ** 2).clamp(min=0) ** 2  # hides the field of view's edge
    images = (half.mlem(STEPS, momentum=True) * window for half in _halves(scan))
    first, second = (torch.fft.fft2(x / x.sum((1, 2), keepdim=True)) for x in images)

    cycles = torch.fft.fftfreq(geometry.pixels, device=device)
    count = max(1, min(RINGS, geometry.pixels // 4))
    ring = (2 * count * torch.hypot(cycles, cycles[:, None])).ceil().flatten()
    rings = (ring[:, None] == torch.arange(1, count + 1, device=device)).float()
    signal = (first * second.conj()).real.flatten(1) @ rings
    power = ((first + second) / 2).abs().square().flatten(1) @ rings
    share = (signal / power).nan_to_num(0).clamp(min=0).mean(1).clamp(max=1)
    return geometry.pixel_mm * (share**-2 - 1 + FINEST**2).sqrt().clamp(max=COARSEST)


def _halves(scan: sinobench.Scan) -> Iterator[sinobench.Scan]:
    """Split counts y into (y +- sqrt(y)) / 2, whose noise is uncorrelated, and double them."""
    signs = torch.randint(2, scan.sinogram.shape[1:], generator=torch.Generator().manual_seed(0))
    signs = (2 * signs - 1).to(scan.sinogram)
    for sign in (signs, -signs):
        counts = scan.sinogram.sqrt().mul_(sign).add_(scan.sinogram).clamp_(min=0)
        yield replace(scan, sinogram=counts)

"""Two image updates towards the measured bins: a ramp-filtered one (fast) and a plain one (stable).

Images are in units of `scale`, (slices, 1, 1). Each class also describes what the data say about
each pixel: `coverage`, (slices, 3, rows, columns), is the share of its directions that are measured
and their mean cos 2 theta and sin 2 theta, and `variance` is that of its line integrals.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

import sinobench
from sinobench_learned.network import NATIVE

DAMPING_VARIANCE = 10  # above this, the fast step shrinks


class SinogramSteps:
    """For 2D sinograms, where the residual is filtered before it is back-projected."""

    def __init__(self, scan: sinobench.Scan, start: Tensor, scale: Tensor) -> None:
        self.project, views = scan.projector, scan.projector.geometry.views
        self.measured = scan.corrected(scan.sinogram) / scale
        mask = (scan.mask & (scan.factors > 0)).float()
        # A bin's variance, in these units, is its expected count over its gain squared.
        level = (scan.expected(start) / (scan.factors * scale)).where(mask > 0, 0).clamp(min=0)
        variance = (level / (scan.factors * scale)).where(mask > 0, 0) * scan.noisy
        variance = variance * (NATIVE.views / views)  # more views average more of it away
        self.damping = mask * (1 + variance / DAMPING_VARIANCE).rsqrt()
        self.weight = mask / (level + 2)

        cos, sin = _harmonics(scan)
        stack = [mask, 2 * mask * cos, 2 * mask * sin, variance, self.weight]
        maps = self.project.adjoint(torch.stack(stack, dim=1)) / views
        self.coverage, self.variance = maps[:, :3], maps[:, 3:4]
        sparsity = max(1, start.shape[-1] / views)  # with few views, a full ramp step overshoots
        self.norms = views * torch.stack(
            [torch.full_like(start, sparsity / torch.pi), maps[:, 4] * 8 + 1e-2], 1
        )

    def __call__(self, image: Tensor) -> Tensor:
        error = self.measured - self.project(image)
        filtered = self.damping * sinobench.ramp_filter(self.damping * error)
        return self.project.adjoint(torch.stack([filtered, self.weight * error], 1)) / self.norms


class VolumeSteps:
    """For data with tilts or time bins, which are large, so the filter is applied to the image.

    In a plane, the likelihood's curvature is about k^2 (views / pi) / sqrt(f^2 + f0^2) at the
    frequency f, where k^2 is a pixel's mean weight and f0 grows as timing improves.
    """

    def __init__(self, scan: sinobench.Scan, start: Tensor, scale: Tensor) -> None:
        binning, geometry = scan.projector.binning, scan.projector.geometry
        assert binning
        around = F.avg_pool2d(start, 3, 1, 1) + 0.05 * scale
        self.model, self.scale = scan.least_squares(around), scale
        total, cos, sin = map(self.model.back_project, (start.new_ones(()), *_harmonics(scan)))
        direction = (2 * torch.stack([cos, sin], 1) / total[:, None]).nan_to_num(0, 0, 0)
        anisotropy = direction.square().sum(1, keepdim=True).sqrt()
        share = (total[:, None] > 0) / (1 + anisotropy / 2)
        self.coverage = torch.cat([share, share * direction], dim=1)

        # An event's weight is spread over the time bins within its kernel.
        sigma_mm = binning.sigma_mm or math.inf
        spread = binning.time_bin_mm / (2 * math.sqrt(math.pi) * sigma_mm) or 1
        weight = total[:, None] * (scale[:, None] ** 2 * spread / NATIVE.views)
        weight = weight.maximum(1e-3 * weight.amax((2, 3), keepdim=True)).clamp(min=1e-12)
        self.variance = share**2 / weight * scan.noisy
        self.damping = (1.3 * weight * (1 + anisotropy) + scan.noisy / DAMPING_VARIANCE).rsqrt()
        self.norm = 8 * NATIVE.views * weight

        self.padded = (geometry.pixels + 16,) * 2
        down = torch.fft.fftfreq(self.padded[0], device=start.device)[:, None]
        across = torch.fft.rfftfreq(self.padded[1], device=start.device)
        lowest = max(geometry.pixel_mm / (2 * math.pi**1.5 * sigma_mm), 0.4 / geometry.pixels)
        self.ramp = (down**2 + across**2 + lowest**2).sqrt() * (math.pi / NATIVE.views)

    def __call__(self, image: Tensor) -> Tensor:
        gradient = (self.model.gradient(image * self.scale) * self.scale)[:, None]
        spectrum = torch.fft.rfft2(self.damping * gradient, self.padded) * self.ramp
        filtered = torch.fft.irfft2(spectrum, self.padded)[..., : image.shape[1], : image.shape[2]]
        return torch.cat([self.damping * filtered, gradient / self.norm], dim=1)


def _harmonics(scan: sinobench.Scan) -> tuple[Tensor, Tensor]:
    """Return cos 2 theta and sin 2 theta of each view, as (views, 1)."""
    views = scan.projector.geometry.views
    angle = torch.arange(views, device=scan.projector.device)[:, None] * (2 * torch.pi / views)
    return angle.cos(), angle.sin()

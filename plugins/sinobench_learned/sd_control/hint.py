"""The reconstruction that the compact model starts from, and its direct planes."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

import sinobench
from sinobench_learned.network import NATIVE, coarsening
from sinobench_learned.slabs import Slabs
from sinobench_learned.start import blurred, count_level, early_mlem, gaussian, lifted

ITERATIONS = 40  # with momentum, at most
FWHM_MM = 8.0  # at clinical counts


@dataclass(frozen=True, eq=False)
class Hint:
    """An image of the scan, and 2D sinograms of (slices, views, bins) that go with it.

    Attributes:
        project: Gives direct planes: the lines that stay within their slice, without timing.
        prior: The image's projection.
        misfit: What the measured lines hold beyond that.
        missing: True for the lines that are not measured.
    """

    image: Tensor
    project: sinobench.Projector
    prior: Tensor
    misfit: Tensor
    missing: Tensor

    @classmethod
    def of_slices(cls, scan: sinobench.Scan) -> "Hint":
        """Use the scenario's masked MLEM of each 2D sinogram."""
        prior = scan.projector(image := scan.mlem())
        misfit = (scan.corrected(scan.sinogram) - prior) * scan.mask
        return cls(image, scan.projector, prior, misfit, ~scan.mask)

    @classmethod
    def of_volume(cls, scan: sinobench.Scan) -> "Hint":
        """Use accelerated MLEM of all tilts and time bins, smoothed to suit the counts."""
        project, missing = scan.projector, ~scan.mask
        if project.binning:
            views = max(NATIVE.views, project.geometry.views)
            nearest = (torch.arange(views) * project.geometry.views / views).round().long()
            lines = missing.flatten(1, 2).any(1)
            missing = sinobench.full_turn(lines)[:, nearest]
            project = sinobench.Projector(replace(project.geometry, views=views), project.device)
        rough = early_mlem(scan, ITERATIONS)
        image = _smoothed(scan, rough, _fwhm_mm(scan))
        prior, misfit = project(image), project(rough - image) * ~missing
        return cls(image, project, prior, misfit, missing)

    def corrected(self, planes: Tensor) -> Tensor:
        """Return the image that has these missing lines in its direct planes."""
        planes = planes.clamp(min=0).where(self.missing, self.prior)
        return sinobench.mlem(planes, self.project, 20, start=lifted(self.image), momentum=True)


def _fwhm_mm(scan: sinobench.Scan) -> float:
    """Return the hint's smoothing. Even without noise, momentum leaves a speckle to remove."""
    if scan.noisy:
        return FWHM_MM * max(count_level(scan), 1e-3) ** -0.13
    return scan.projector.geometry.pixel_mm * coarsening(scan.projector.geometry)


def _smoothed(scan: sinobench.Scan, images: Tensor, fwhm_mm: float) -> Tensor:
    """Apply a Gaussian filter in the plane, and its three middle taps across slices."""
    images = blurred(images, fwhm_mm / scan.projector.geometry.pixel_mm)
    slabs = Slabs(scan)
    before, after = slabs.neighbours(images)
    weight = gaussian(slabs.spacing_mm / fwhm_mm)[:, None, None]
    return (images + weight * (before + after)) / (1 + 2 * weight)

"""The reconstruction that the compact model starts from, and its direct planes."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

import sinobench
from sinobench_learned.network import NATIVE
from sinobench_learned.slabs import Slabs
from sinobench_learned.start import FLOOR, blurred, count_level, early_mlem, gaussian, lifted

ITERATIONS, NOISE_FREE_ITERATIONS = 40, 400  # with momentum, at most
FWHM_MM = 8.0  # at clinical counts
CONVERGED_FLOOR = 0.5  # a converged image is near zero in places that a correction must raise


@dataclass(frozen=True, eq=False)
class Hint:
    """An image of the scan, and 2D sinograms of (slices, views, bins) that go with it.

    Attributes:
        project: Gives direct planes: the lines that stay within their slice, without timing.
        prior: The image's projection.
        misfit: What the measured lines hold beyond that.
        missing: True for the lines that are not measured.
        floor: How far the image is lifted before it is corrected, as a share of its mean.
    """

    image: Tensor
    project: sinobench.Projector
    prior: Tensor
    misfit: Tensor
    missing: Tensor
    floor: float = FLOOR

    @classmethod
    def of_slices(cls, scan: sinobench.Scan) -> Hint:
        """Use the scenario's masked MLEM of each 2D sinogram."""
        prior = scan.projector(image := scan.mlem())
        misfit = (scan.corrected(scan.sinogram) - prior) * scan.mask
        return cls(image, scan.projector, prior, misfit, ~scan.mask)

    @classmethod
    def of_volume(cls, scan: sinobench.Scan) -> Hint:
        """Use accelerated MLEM of all tilts and time bins, smoothed to suit the counts.

        Without noise it nearly converges, so the network learns only what the data do not tell.
        """
        project, missing = scan.projector, ~scan.mask
        if project.binning:
            views = max(NATIVE.views, project.geometry.views)
            nearest = (torch.arange(views) * project.geometry.views / views).round().long()
            lines = missing.flatten(1, 2).any(1)
            missing = sinobench.full_turn(lines)[:, nearest]
            project = sinobench.Projector(replace(project.geometry, views=views), project.device)
        if scan.noisy:
            image = _smoothed(scan, rough := early_mlem(scan, ITERATIONS))
        else:
            image = rough = scan.accelerated(NOISE_FREE_ITERATIONS)
        prior, misfit = project(image), project(rough - image) * ~missing
        return cls(image, project, prior, misfit, missing, FLOOR if scan.noisy else CONVERGED_FLOOR)

    def corrected(self, planes: Tensor) -> Tensor:
        """Return the image that has these missing lines in its direct planes."""
        planes = planes.clamp(min=0).where(self.missing, self.prior)
        start = lifted(self.image, self.floor)
        return sinobench.mlem(planes, self.project, 20, start=start, momentum=True)


def _smoothed(scan: sinobench.Scan, images: Tensor) -> Tensor:
    """Apply a Gaussian filter in the plane, and its three middle taps across slices."""
    fwhm_mm = FWHM_MM * max(count_level(scan), 1e-3) ** -0.13
    images = blurred(images, fwhm_mm / scan.projector.geometry.pixel_mm)
    slabs = Slabs(scan)
    before, after = slabs.neighbours(images)
    weight = gaussian(slabs.spacing_mm / fwhm_mm)[:, None, None]
    return (images + weight * (before + after)) / (1 + 2 * weight)

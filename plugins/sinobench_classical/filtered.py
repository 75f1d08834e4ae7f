"""MLEM that is stopped early and smoothed, and its projection into the gap."""

import torch
from torch import Tensor

import sinobench
from sinobench_classical.accelerated import accelerated_em
from sinobench_classical.levels import settings
from sinobench_classical.slabs import in_slabs
from sinobench_classical.slices import axial_window, gaussian


@in_slabs
def filtered(
    scan: sinobench.Scan,
    iterations: int | None = None,
    fwhm_mm: float | None = None,
    axial: float | None = None,
) -> sinobench.Image:
    """Run `iterations` of accelerated MLEM, then a Gaussian filter of width `fwhm_mm`.

    Along the axis the filter is `axial` times as wide, so 0 makes the slices independent.
    """
    given = {"iterations": iterations, "fwhm_mm": fwhm_mm, "axial": axial}
    steps, width, across = settings(scan, "filtered-mlem", **given)
    return sinobench.Image(_smooth(scan, accelerated_em(scan, steps), width, across * width))


def reproject(
    scan: sinobench.Scan, iterations: int | None = None, fwhm_mm: float | None = None
) -> sinobench.Sinogram:
    """Project a filtered MLEM image into the gap, with settings tuned for the MLEM that follows."""
    return sinobench.Sinogram(scan.expected(image_to_reproject(scan, iterations, fwhm_mm)))


def image_to_reproject(
    scan: sinobench.Scan, iterations: int | None = None, fwhm_mm: float | None = None
) -> Tensor:
    """Return `reproject`'s image, (slices, rows, columns). In 2D each slice stands alone."""
    steps, width = settings(scan, "reproject", iterations=iterations, fwhm_mm=fwhm_mm)
    return _smooth(scan, accelerated_em(scan, steps), width, width * scan.projector.oblique)


def _smooth(scan: sinobench.Scan, images: Tensor, fwhm_mm: Tensor, axial_mm: Tensor) -> Tensor:
    """Apply a Gaussian filter. It keeps the level up to the field of view's edges."""
    axis_mm = torch.arange(images.shape[-1]).to(images) * scan.projector.geometry.pixel_mm
    blur = gaussian(axis_mm[:, None] - axis_mm, fwhm_mm)
    inside = scan.projector.field_of_view
    images = ((blur @ images @ blur) / (blur @ inside.to(images) @ blur)).where(inside, 0)
    if not axial_mm.any():
        return images
    window = axial_window(scan, axial_mm)
    return torch.tensordot(window / window.sum(1, keepdim=True), images, dims=1)

"""Which of a scan's voxels and slices are neighbours, and whether they form one volume."""

import math

import numpy as np
import torch
from torch import Tensor

import sinobench

FARTHEST_NEIGHBOUR_MM = 15.0

Index = tuple[slice, ...]
# For each direction, the indices j and k at which x[j] and x[k] are neighbours.
SLICES = np.s_[1:, :], np.s_[:-1, :]
ROWS = np.s_[:, 1:], np.s_[:, :-1]
COLUMNS = np.s_[:, :, 1:], np.s_[:, :, :-1]
DIAGONALS = (np.s_[:, 1:, 1:], np.s_[:, :-1, :-1]), (np.s_[:, 1:, :-1], np.s_[:, :-1, 1:])


def totals(scan: sinobench.Scan, values: Tensor) -> Tensor:
    """Add up each slice of images or data, as (slices, 1, 1). In a volume, all get their mean."""
    sums = values.sum(tuple(range(1, values.ndim)))[:, None, None]
    return sums.mean(0, keepdim=True).expand_as(sums) if scan.projector.oblique else sums


def both_in_view(scan: sinobench.Scan, j: Index, k: Index) -> Tensor:
    """Return 1 for the pairs inside the field of view. A body that it cuts has no edge there."""
    inside = scan.projector.field_of_view[None]
    return (inside[j] & inside[k]).float()


def axial_ratios(scan: sinobench.Scan) -> Tensor:
    """Return a pixel's side over the distance from each slice to the next, (slices - 1, 1, 1).

    It is 0 where the two are no neighbours: far apart, or at the same position.
    """
    apart_mm = scan.positions_mm.diff().abs().to(scan.sinogram)[:, None, None]
    near = (apart_mm > 0) & ((apart_mm <= FARTHEST_NEIGHBOUR_MM) | scan.projector.oblique)
    return (scan.projector.geometry.pixel_mm / apart_mm).where(near, 0)


def axial_window(scan: sinobench.Scan, fwhm_mm: Tensor) -> Tensor:
    """Return Gaussian weights between slices, (slices, slices), with ones on the diagonal.

    Each slice has a width, and a pair takes the smaller. No weight crosses a break in the stack.
    """
    ratios = torch.cat([fwhm_mm.new_zeros(1), axial_ratios(scan).flatten()])
    runs, widths = (ratios == 0).cumsum(0), fwhm_mm.flatten()
    apart_mm = (scan.positions_mm[:, None] - scan.positions_mm).to(widths)
    return gaussian(apart_mm, widths[:, None].minimum(widths)) * (runs[:, None] == runs)


def gaussian(offsets: Tensor, fwhm: Tensor) -> Tensor:
    """Return a Gaussian of height 1, without the subnormal tails that would slow a product."""
    exponent = 4 * math.log(2) * (offsets / fwhm.clamp(min=1e-6)) ** 2
    return exponent.clamp(max=20).neg().exp() * (exponent < 20)

"""Resampling between a fine grid and the network's coarser one."""

import math
from dataclasses import replace

import torch
from torch import Tensor

import sinobench
from sinobench_learned.network import coarsening

MIN_RATIO = 1.35  # below this, a scan is not resampled


def coarsened(scan: sinobench.Scan) -> tuple[sinobench.Scan, Tensor]:
    """Merge the scan's bins. Also return the matrix that downsamples an image axis."""
    fine, device = scan.projector.geometry, scan.projector.device
    ratio = coarsening(fine)
    if ratio < MIN_RATIO or scan.projector.binning:
        return scan, torch.eye(fine.pixels, device=device)
    pixels, bins = (math.ceil(count / ratio) for count in (fine.pixels, fine.bins))
    grid = sinobench.Geometry(pixels, fine.pixel_mm * ratio, fine.views, bins)
    merge = ratio * sinobench.resampling_matrix(fine.bins, bins, ratio).T.to(device)
    mask = scan.mask.float() @ merge > ratio / 2
    shrink = sinobench.resampling_matrix(fine.pixels, pixels, ratio).to(device)
    coarse = replace(
        scan,
        projector=sinobench.Projector(grid, device),
        sinogram=scan.sinogram @ merge * mask,
        mask=mask,
        factors=ratio * (scan.factors * scan.mask) @ merge,  # integrals are in pixels
        background=(scan.background * scan.mask) @ merge,
        attenuation=None if scan.attenuation is None else shrink @ scan.attenuation @ shrink.T,
    )
    return coarse, shrink


def enlarged(image: Tensor, shrink: Tensor, fine: sinobench.Projector) -> Tensor:
    """Interpolate a coarse image so that `shrink` recovers it."""
    coarse, pixels = shrink.shape
    if coarse == pixels:
        return image
    linear = sinobench.resampling_matrix(coarse, pixels, 1 / coarsening(fine.geometry))
    enlarge = (linear @ torch.linalg.pinv(shrink.cpu() @ linear, rtol=1e-2)).to(image.device)
    return (enlarge @ image @ enlarge.T).clamp(min=0) * fine.field_of_view

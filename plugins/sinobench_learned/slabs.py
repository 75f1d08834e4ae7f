"""Adjacent slices, and layers that let a 2D network look across them."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

import sinobench

FARTHEST_MM = 8.5  # slices that are further apart say too little about each other


def slab_depth(scan: sinobench.Scan) -> int:
    """Return the most slices by which the scan divides into slabs of evenly spaced neighbours.

    A study or a bed position is one slab, and a training batch is several. Otherwise it is 1.
    """
    if is_oblique(scan):
        return len(scan)
    for depth in range(len(scan), 1, -1):
        if len(scan) % depth == 0:
            steps = scan.positions_mm.view(-1, depth).diff()
            if (steps > 0).logical_and(steps <= FARTHEST_MM).all() and steps.allclose(
                steps[:, :1].expand_as(steps), rtol=1e-2
            ):
                return depth
    return 1


def spacing_mm(scan: sinobench.Scan, depth: int) -> Tensor:
    """Return each slice's distance from its neighbours, (slices,). A lone one's are far away."""
    if depth == 1:
        return torch.full_like(scan.positions_mm, FARTHEST_MM)
    return scan.positions_mm.view(-1, depth).diff()[:, 0].repeat_interleave(depth)


def is_oblique(scan: sinobench.Scan) -> bool:
    """Whether lines cross slices, so that the scan cannot be taken apart."""
    return bool(scan.projector.binning and scan.projector.binning.oblique)


def neighbours(values: Tensor, depth: int) -> tuple[Tensor, Tensor]:
    """Return the slices before and after each. At a slab's end, a slice stands in for them."""
    slabs = values.unflatten(0, (-1, depth))
    before = torch.cat([slabs[:, :1], slabs[:, :-1]], dim=1)
    after = torch.cat([slabs[:, 1:], slabs[:, -1:]], dim=1)
    return before.flatten(0, 1), after.flatten(0, 1)


def envelope(levels: Tensor) -> Tensor:
    """Smooth (slabs, slices) along each slab, without ever going below a slice's own level."""
    highest = F.max_pool1d(levels, 5, 1, 2)
    return F.avg_pool1d(F.pad(highest, (2, 2), mode="replicate"), 5, 1)


class AxialConv(nn.Conv2d):
    """Mixes each pixel's channels with those of the same pixel in the two adjacent slices.

    It starts at zero, so that it can be added to a trained network.
    """

    def __init__(self, width: int) -> None:
        super().__init__(width, width, (3, 1), padding=(1, 0), bias=False)
        nn.init.zeros_(self.weight)

    def forward(self, x: Tensor, depth: int = 1) -> Tensor:
        # With channels last, a slab is an image whose rows are its slices, and nothing is copied.
        slices, channels, rows, columns = x.shape
        slabs = x.permute(0, 2, 3, 1).reshape(-1, depth, rows * columns, channels)
        mixed = super().forward(slabs.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return mixed.reshape(slices, rows, columns, channels).permute(0, 3, 1, 2)

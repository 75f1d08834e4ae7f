"""Adjacent slices, and layers that let a 2D network look across them."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

import sinobench

FARTHEST_MM = 8.5  # slices that are further apart say too little about each other


class Slabs:
    """A scan's runs of evenly spaced neighbours.

    A study or a bed position is one slab, and a training batch is several of one depth.

    Attributes:
        joined: (slices - 1,), True where a slice and the next are in one slab.
        ranges: Each slab's slices.
        spacing_mm: (slices,), each one's distance from its neighbours. A lone one's are far away.
    """

    def __init__(self, scan: sinobench.Scan) -> None:
        steps = scan.positions_mm.diff()
        even = steps[1:].isclose(steps[:-1], rtol=1e-2)
        even = F.pad(even, (1, 0)) | F.pad(even, (0, 1), value=len(steps) == 1)
        self.joined = (steps > 0) & (steps <= FARTHEST_MM) & even | scan.projector.oblique
        breaks = [0, *((~self.joined).nonzero()[:, 0] + 1).tolist(), len(scan)]
        self.ranges = [slice(*ends) for ends in pairwise(breaks)]
        steps = F.pad(steps.where(self.joined, FARTHEST_MM), (1, 1), value=FARTHEST_MM)
        self.spacing_mm = steps[1:].minimum(steps[:-1])

    @property
    def depth(self) -> int:
        """The slices in each slab, or the most that divide them all."""
        return math.gcd(*(each.stop - each.start for each in self.ranges))

    def neighbours(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Return the slices before and after each. At a slab's end, a slice stands in for them."""
        index, joined = torch.arange(len(values), device=values.device), self.joined.long()
        return values[index - F.pad(joined, (1, 0))], values[index + F.pad(joined, (0, 1))]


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

"""A small residual U-Net."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from sinobench_learned.slabs import AxialConv

GROUPS = 4


class Residual(nn.Module):
    def __init__(self, width: int, axial: bool) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.norm = nn.GroupNorm(GROUPS, width)  # without it, Muon's steps silence most units
        self.second = nn.Conv2d(width, width, 3, padding=1)
        self.axial = AxialConv(width) if axial else None

    def forward(self, x: Tensor, depth: int) -> Tensor:
        hidden = nn.functional.silu(self.norm(self.first(x)))
        x = x + self.second(hidden)
        return x + self.axial(hidden, depth) if self.axial else x


class UNet(nn.Module):
    """One level for each of `widths`. Its output starts at zero.

    With `axial`, every block also looks at the adjacent slices, within slabs of `depth`.
    """

    def __init__(self, inputs: int, outputs: int, widths: Sequence[int], axial: bool) -> None:
        super().__init__()
        levels = list(pairwise(widths))
        self.enter = nn.Conv2d(inputs, widths[0], 3, padding=1)
        self.encode = nn.ModuleList(Residual(fine, axial) for fine, _ in levels)
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 2, 2) for fine, coarse in levels)
        self.middle = Residual(widths[-1], axial)
        self.up = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2) for fine, coarse in levels)
        self.decode = nn.ModuleList(Residual(fine, axial) for fine, _ in levels)
        self.leave = nn.Conv2d(widths[0], outputs, 3, padding=1, bias=False)
        nn.init.zeros_(self.leave.weight)

    def forward(self, x: Tensor, depth: int) -> Tensor:
        x, skips = self.enter(x), []
        for encode, down in zip(self.encode, self.down, strict=True):
            skips.append(encode(x, depth))
            x = down(skips[-1])
        x = self.middle(x, depth)
        for up, decode in zip(reversed(self.up), reversed(self.decode), strict=True):
            x = decode(up(x) + skips.pop(), depth)
        return self.leave(x)

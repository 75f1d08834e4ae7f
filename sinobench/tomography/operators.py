"""The 2D projector on packed arrays: (cells in tile order, lanes), with a lane for each slice."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from sinobench.tomography.geometry import Geometry
from sinobench.tomography.matrix import Layout, layouts
from sinobench.tomography.products import Product, products


class Block(Protocol):
    """Some of a projector's bins. `forward` and `backward` map packed images to them and back."""

    @property
    def in_view(self) -> Tensor:
        """1 for the packed bins that meet the field of view, and 0 for the others."""

    def pack(self, data: Tensor) -> Tensor:
        """Copy this block's bins out of data that have the sinogram's shape."""

    def total(self, y: Tensor) -> Tensor:
        """Sum packed bins for each slice, as (lanes,)."""

    def by_slice(self, values: Tensor) -> Tensor:
        """Shape (lanes,) so that it broadcasts against packed bins."""

    def forward(self, x: Tensor) -> Tensor: ...

    def backward(self, y: Tensor) -> Tensor: ...


@dataclass(frozen=True, eq=False)
class Space:
    """A 2D grid, with each cell's place in a packed array of shape (size, lanes)."""

    shape: tuple[int, int]
    size: int
    places: Tensor

    @classmethod
    @lru_cache(maxsize=32)
    def of(cls, layout: Layout, device: torch.device) -> Space:
        return cls(layout.shape, layout.size, torch.from_numpy(layout.places).to(device))

    def pack(self, stack: Tensor, lanes: int) -> Tensor:
        packed = stack.new_zeros((self.size, lanes), dtype=torch.float32)
        packed[:, : len(stack)].index_copy_(0, self.places, stack.flatten(1).T.contiguous().float())
        return packed

    def unpack(self, packed: Tensor, slices: int) -> Tensor:
        return packed.index_select(0, self.places)[:, :slices].T.unflatten(1, self.shape)


@dataclass(frozen=True, eq=False)
class System:
    """Slices that the solver works on together, and the blocks of each ordered subset.

    `coupled` says whether lines cross slices, so that they form one problem and not one each.
    """

    pixels: Space
    slices: int
    lanes: int
    subsets: Sequence[Sequence[Block]]
    coupled: bool = False

    def pack(self, images: Tensor) -> Tensor:
        return self.pixels.pack(images, self.lanes)

    def unpack(self, x: Tensor) -> Tensor:
        return self.pixels.unpack(x, self.slices).contiguous()

    def pool(self, totals: Tensor) -> Tensor:
        """Return the slices' totals, (lanes,), or if they are coupled their sum in every lane."""
        return totals.sum().expand(self.lanes) if self.coupled else totals


@dataclass(frozen=True, eq=False)
class Operator:
    """One direction of the projector."""

    product: Product
    source: Space
    target: Space
    compiled: set[int] = field(default_factory=set)

    def lanes(self, slices: int) -> int:
        return lanes_for(slices, self.product.widths)

    def chunks(self, slices: int, size: int = 0) -> Iterator[tuple[slice, int]]:
        """Split a stack into parts of the product's width, or of `size`, each with its lanes."""
        size = size or self.product.widths[-1]
        for first in range(0, slices, size):
            yield slice(first, min(first + size, slices)), self.lanes(min(size, slices - first))

    def multiply(self, x: Tensor) -> Tensor:
        parts = [self.product(part) for part in x.split(self.product.widths[-1], dim=1)]
        return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)

    def __call__(self, values: Tensor) -> Tensor:
        stack = values.reshape(-1, *self.source.shape)
        out = stack.new_empty((len(stack), *self.target.shape), dtype=torch.float32)
        for part, lanes in self.chunks(len(stack)):
            packed = self.product(self.source.pack(stack[part], lanes))
            out[part] = self.target.unpack(packed, part.stop - part.start)
        return out.reshape(*values.shape[:-2], *self.target.shape)


@dataclass(frozen=True, eq=False)
class Views:
    """The projector onto some views, as a `Block`."""

    views: slice
    project: Operator
    adjoint: Operator

    @cached_property
    def in_view(self) -> Tensor:
        ones = torch.ones(1, *self.project.source.shape, device=self.project.source.places.device)
        return (self.project.target.pack(self.project(ones), 1) > 0).float()

    def pack(self, data: Tensor) -> Tensor:
        return self.project.target.pack(data[:, self.views], self.project.lanes(len(data)))

    def total(self, y: Tensor) -> Tensor:
        return y.sum(0)

    def by_slice(self, values: Tensor) -> Tensor:
        return values

    def forward(self, x: Tensor) -> Tensor:
        return self.project.multiply(x)

    def backward(self, y: Tensor) -> Tensor:
        return self.adjoint.multiply(y)


@lru_cache(maxsize=6)
def ordered_subsets(
    geometry: Geometry,
    device: torch.device,
    oversample: int,
    blur_mm: float,
    subsets: tuple[range, ...],
) -> list[Views]:
    """Build the operators for some subsets of the views."""
    blocks = []
    for views in (slice(each.start, None, each.step) for each in subsets):
        pixels, lines = (Space.of(layout, device) for layout in layouts(geometry, views))
        forward, backward = products(geometry, oversample, device, views, blur_mm)
        operators = Operator(forward, pixels, lines), Operator(backward, lines, pixels)
        blocks.append(Views(views, *operators))
    return blocks


def interleave(measured: np.ndarray, views: int, count: int) -> tuple[range, ...]:
    """Deal views into `count` subsets in turn. If only every k-th is `measured`, deal those."""
    stride = max(1, int(np.gcd.reduce(np.diff(measured))))
    first = int(measured[0]) % stride if len(measured) else 0
    subsets = (range(first + number * stride, views, count * stride) for number in range(count))
    return tuple(filter(None, subsets))


def lanes_for(slices: int, widths: Sequence[int]) -> int:
    """Round a number of slices up to one of a product's widths, or a multiple of the widest."""
    return next((w for w in widths if w >= slices), -(-slices // widths[-1]) * widths[-1])


def as_tensor(values: Any) -> Tensor:
    """Return a tensor as it is, and copy anything else, such as a flipped NumPy array."""
    return values if isinstance(values, Tensor) else torch.from_numpy(np.array(values, "f"))

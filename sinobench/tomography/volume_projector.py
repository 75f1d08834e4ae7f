"""The projector for timed and oblique lines, with its exact adjoint."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import pad

from sinobench.errors import InputError
from sinobench.tomography.binning import Binning
from sinobench.tomography.factored import along_line_matrix, depth_nodes, in_plane_matrix
from sinobench.tomography.geometry import Geometry
from sinobench.tomography.matrix import layouts, system_matrix
from sinobench.tomography.operators import Space, System, interleave, lanes_for
from sinobench.tomography.products import Product, product_pair, product_widths
from sinobench.tomography.projector import Projector
from sinobench.tomography.stacks import distinct

BLOCK_VALUES = {"cpu": 2**21, "cuda": 2**27}  # of a block's samples at the depth nodes
CACHED = 8  # matrices of each kind: enough for one scenario's simulation and methods


class VolumeProjector(Projector):
    """Line integrals, in pixel units, by tilt and time bin.

    Calling it maps (slices, rows, columns) to (slices, tilts, time bins, views, bins), as
    `binning` defines them, and `adjoint` is its exact transpose. Both are differentiable. If lines
    are oblique, the slices must be adjacent, and there is no activity beyond them.
    """

    binning: Binning

    def __init__(
        self,
        geometry: Geometry,
        binning: Binning,
        device: str | torch.device = "cpu",
        oversample: int = 1,
        blur_mm: float = 0.0,
    ) -> None:
        super().__init__(geometry, device, oversample, blur_mm)
        self.binning = binning

    @property
    def data_shape(self) -> tuple[int, ...]:
        return self.binning.tilts, self.binning.time_bins, *self.geometry.sinogram_shape

    def untimed(self) -> VolumeProjector:
        """Return the projector along the same lines, without timing."""
        settings = self.device, self.oversample, self.blur_mm
        return VolumeProjector(self.geometry, self.binning.untimed(), *settings)

    def to_time_bins(self, values: Tensor) -> Tensor:
        """Give each time bin its line's value, such as its attenuation, from untimed data."""
        if not (self.binning.oblique and self.binning.tof_ps):
            return values.expand(-1, *self.data_shape)
        # Lines that leave the slices before depth zero take the value of the last slice.
        values = values.expand(-1, *self.untimed().data_shape)
        out = values.new_empty((len(values), *self.data_shape))
        for tilt, shift in enumerate(self._shifts(len(values))):
            out[:, tilt] = torch.tensordot(shift, values[:, tilt, 0], dims=1)
        return out

    def prepare(self, slices: int) -> None:
        """Compile the kernels for such a stack now, outside any timing."""
        one_line = self._subsets_of(self._part_size(slices), np.arange(1))[0][0]
        one_line.backward(one_line.in_view)

    def systems(
        self, mask: Tensor, factors: Tensor, subsets: int, together: bool
    ) -> Iterator[tuple[slice, System]]:
        """Split a stack for the solver, which then computes only the lines that are measured."""
        live = map(torch.logical_and, map(distinct, mask), map(distinct, factors), strict=True)
        used = reduce(torch.logical_or, live)
        used = used.view(torch.uint8).amax((0, 1)).expand(self.geometry.sinogram_shape)
        lines = np.flatnonzero(used.cpu().numpy())
        for part in self._parts(len(mask), together):
            slices = part.stop - part.start
            blocks = self._subsets_of(slices, lines if len(lines) else np.arange(1), subsets)
            lanes = blocks[0][0].lanes
            yield part, System(self._pixels, slices, lanes, blocks, self.binning.oblique)

    def batch_shape(self, data: Tensor) -> tuple[int, ...]:
        self._check(data, self.data_shape, "(tilts, time bins, views, bins)")
        return self._one_stack(data.shape[:-4])

    def _forward(self, images: Tensor) -> Tensor:
        out = images.new_empty((*self._one_stack(images.shape[:-2]), *self.data_shape)).float()
        for part in self._parts(len(images)):
            blocks = self._blocks(part.stop - part.start)
            x = self._pixels.pack(images[part], blocks[0].lanes)
            for block in blocks:
                block.unpack(block.forward(x), out[part])
        return out

    def _backward(self, data: Tensor) -> Tensor:
        images = []
        for part in self._parts(len(data)):
            slices = part.stop - part.start
            x = sum(block.backward(block.pack(data[part])) for block in self._blocks(slices))
            images.append(self._pixels.unpack(torch.as_tensor(x), slices))
        return torch.cat(images)

    @property
    def _pixels(self) -> Space:
        return Space.of(layouts(self.geometry)[0], self.device)

    def _part_size(self, slices: int) -> int:
        return slices if self.binning.oblique else min(slices, product_widths(self.device)[-1])

    def _parts(self, slices: int, together: bool = False) -> list[slice]:
        size = slices if together else self._part_size(slices)
        return [slice(first, min(first + size, slices)) for first in range(0, slices, size)]

    def _blocks(self, slices: int) -> list[Lines]:
        return self._subsets_of(slices, np.arange(np.prod(self.geometry.sinogram_shape)))[0]

    def _subsets_of(self, slices: int, lines: np.ndarray, count: int = 1) -> list[list[Lines]]:
        """Sort lines into ordered subsets, and cut each into blocks that stay in the cache."""
        model = Model(self.geometry, self.binning, self.device, self.oversample, self.blur_mm)
        widths = product_widths(self.device)
        lanes, width = lanes_for(slices, widths), widths[-1]
        values = len(model.nodes_mm) * max(lanes, width) * width
        size = width * max(2, BLOCK_VALUES.get(self.device.type, 2**24) // values)
        subsets = _in_plane(model, lines.astype(np.int64).tobytes(), count, size)
        along = _along_line(model, slices, lanes)
        return [[Lines(model, slices, lanes, *each, *along) for each in part] for part in subsets]

    def _one_stack(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        if len(shape) != 1 or not shape[0]:
            raise InputError("with tilts or time bins, the slices must lie along one first axis")
        return shape

    def _shifts(self, slices: int) -> Tensor:
        """Return (tilts, slices, time bins, slices): where each bin's line is at depth zero."""
        binning, z = self.binning, torch.arange(slices)
        rise = torch.outer(torch.tensor(binning.slopes()), torch.tensor(binning.depths_mm))
        place = (z[:, None] - rise[:, None] / binning.slice_mm).clamp(0, slices - 1)
        return (1 - (place[..., None] - z).abs()).clamp(min=0).float().to(self.device)

    def __repr__(self) -> str:
        return f"VolumeProjector({self.geometry}, {self.binning}, device='{self.device}')"


@dataclass(frozen=True)
class Model:
    """All that the weights depend on."""

    geometry: Geometry
    binning: Binning
    device: torch.device
    oversample: int
    blur_mm: float

    @cached_property
    def nodes_mm(self) -> np.ndarray:
        return depth_nodes(self.geometry, self.binning, self.oversample)


@dataclass(frozen=True, eq=False)
class Lines:
    """Lines of response, as a `Block`. Packed bins are (groups, time bins x tilts, slices, lines).

    Slices are the lanes of the first product, and a group's lines are those of the second.
    """

    model: Model
    slices: int
    lanes: int
    lines: Tensor
    to_nodes: Product
    from_nodes: Product
    to_bins: Product
    from_bins: Product

    @property
    def in_view(self) -> Tensor:
        ones = torch.ones(layouts(self.model.geometry)[0].size, self.to_nodes.widths[0])
        samples = self.to_nodes(ones.to(self.model.device))[:, :1]  # the same in every slice
        columns = samples.view(-1, len(self.model.nodes_mm), 1, self.to_bins.widths[-1])
        return self._along(columns.expand(-1, -1, self.lanes, -1)).sign_()

    def pack(self, data: Tensor) -> Tensor:
        width, planes = self.to_bins.widths[-1], distinct(data, 3).flatten(3).transpose(0, 2)
        index = pad(self.lines, (0, -len(self.lines) % width)).view(-1, 1, 1, 1, width)
        index = index.expand(-1, *planes.shape[:3], -1)
        packed = planes.expand(len(index), *planes.shape).gather(4, index).float()
        packed[-1, ..., len(self.lines) % width or width :] = 0
        return packed.expand(-1, *data.shape[2::-1], -1).flatten(1, 2).contiguous()

    def unpack(self, y: Tensor, into: Tensor) -> None:
        """Write packed bins into data. The block's lines must be consecutive."""
        target = into.flatten(3).narrow(3, int(self.lines[0]), len(self.lines))
        planes = y.unflatten(1, (into.shape[2], into.shape[1])).permute(3, 2, 1, 0, 4)
        groups, rest = divmod(len(self.lines), width := y.shape[-1])
        whole, last = target.split([groups * width, rest], 3)
        whole.unflatten(3, (groups, width)).copy_(planes[..., :groups, :])
        last.copy_(planes[..., -1, :rest])

    def total(self, y: Tensor) -> Tensor:
        return pad(y.flatten(0, 1).sum(0).sum(1), (0, self.lanes - self.slices))

    def by_slice(self, values: Tensor) -> Tensor:
        return values[: self.slices, None]

    def forward(self, x: Tensor) -> Tensor:
        width = self.to_bins.widths[-1]
        stacks = x.unflatten(1, (-1, min(self.lanes, width))).transpose(0, 1)
        samples = self.to_nodes(stacks).unflatten(1, (-1, width))
        return self._along(samples.permute(1, 0, 3, 2))

    def backward(self, y: Tensor) -> Tensor:
        width = self.to_bins.widths[-1]
        narrow = min(self.lanes, width)
        columns = self.from_bins(y.flatten(1, 2))
        samples = columns.reshape(-1, self.lanes // narrow, narrow, width).permute(1, 0, 3, 2)
        stacks = self.from_nodes(samples.flatten(1, 2))
        return stacks.transpose(0, 1).flatten(1)

    def _along(self, samples: Tensor) -> Tensor:
        """Take samples, in the order (groups, nodes, lanes, lines), to packed bins."""
        columns = samples.reshape(-1, len(self.model.nodes_mm) * self.lanes, samples.shape[-1])
        return self.to_bins(columns).unflatten(1, (-1, self.slices))


@lru_cache(maxsize=2)
def _matrix(geometry: Geometry, oversample: int, blur_mm: float) -> csr_array:
    return system_matrix(geometry, oversample, blur_mm=blur_mm)


@lru_cache(maxsize=CACHED)
def _in_plane(
    model: Model, lines: bytes, subsets: int, size: int
) -> list[list[tuple[Tensor, Product, Product]]]:
    """Return each subset's blocks of `size` lines, with their products in the plane."""
    matrix = _matrix(model.geometry, model.oversample, model.blur_mm)

    def block(part: np.ndarray) -> tuple[Tensor, Product, Product]:
        width = product_widths(model.device)[-1]
        weights = in_plane_matrix(matrix, model.geometry, part, model.nodes_mm, width)
        return torch.tensor(part, device=model.device), *product_pair(weights, model.device)

    every = np.frombuffer(lines, np.int64)
    view = every // model.geometry.bins
    dealt = interleave(np.unique(view), model.geometry.views, subsets)
    groups = [group for views in dealt if len(group := every[np.isin(view, views)])]
    return [[block(each[i : i + size]) for i in range(0, len(each), size)] for each in groups]


@lru_cache(maxsize=CACHED)
def _along_line(model: Model, slices: int, lanes: int) -> tuple[Product, Product]:
    settings = slices, lanes, model.oversample, model.blur_mm
    return product_pair(along_line_matrix(model.binning, model.nodes_mm, *settings), model.device)

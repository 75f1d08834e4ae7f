"""The Radon transform of a stack of slices, with its exact adjoint."""

from collections.abc import Callable, Iterator
from copy import copy
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from sinobench.errors import InputError, check_range
from sinobench.tomography.binning import Binning
from sinobench.tomography.geometry import Geometry
from sinobench.tomography.matrix import field_of_view
from sinobench.tomography.operators import System, Views, as_tensor, interleave, ordered_subsets
from sinobench.tomography.products import resolve_device

MOST_BLUR_MM = 50


class Projector:
    """Line integrals, in pixel units, through the field of view of each slice.

    Calling it maps (..., rows, columns) to (..., views, bins) in float32, and `adjoint` is its
    exact transpose. Both are differentiable. The matrix is built on first use, and equal
    projectors share it.

    Args:
        geometry: The grid.
        device: Where the data are.
        oversample: How many times finer than the grid the projection is computed, from 1 to 4.
        blur_mm: The FWHM of the detectors' Gaussian blur, across the lines.
    """

    binning: Binning | None = None
    """The tilts and time bins, if the data have any."""

    def __init__(
        self,
        geometry: Geometry,
        device: str | torch.device = "cpu",
        oversample: int = 1,
        blur_mm: float = 0.0,
    ) -> None:
        if oversample not in range(1, 5):
            raise InputError(f"oversample must be 1, 2, 3 or 4, not {oversample!r}")
        self.geometry, self.device, self.oversample = geometry, resolve_device(device), oversample
        self.blur_mm = blur_mm
        check_range(self, "blur_mm", 0, MOST_BLUR_MM)

    def __call__(self, images: Tensor) -> Tensor:
        images = as_tensor(images)
        self._check(images, self.geometry.image_shape, "(rows, columns)")
        return _Linear.apply(images, self._forward, self._backward)

    def adjoint(self, sinograms: Tensor) -> Tensor:
        self.batch_shape(sinograms := as_tensor(sinograms))
        return _Linear.apply(sinograms, self._backward, self._forward)

    @property
    def data_shape(self) -> tuple[int, ...]:
        """The shape of one slice's data."""
        return self.geometry.sinogram_shape

    @property
    def oblique(self) -> bool:
        """Whether lines cross slices, so that a stack is one volume and cannot be split."""
        return self.binning is not None and self.binning.oblique

    @property
    def field_of_view(self) -> Tensor:
        """(rows, columns), True inside the inscribed circle."""
        return torch.from_numpy(field_of_view(self.geometry.pixels)).to(self.device)

    def batch_shape(self, data: Tensor) -> tuple[int, ...]:
        """Check that data fit this projector, and return the axes in front of `data_shape`."""
        self._check(data, self.data_shape, "(views, bins)")
        return data.shape[: -len(self.data_shape)]

    def to(self, device: str | torch.device) -> Self:
        moved = copy(self)
        moved.device = resolve_device(device)
        return moved

    def prepare(self, slices: int) -> None:
        """Build the matrix and compile the kernels for such a stack now, outside any timing."""
        for operator in self._subsets()[0].project, self._subsets()[0].adjoint:
            for lanes in {lanes for _, lanes in operator.chunks(slices)} - operator.compiled:
                operator.product(torch.zeros(operator.source.size, lanes, device=self.device))
                operator.compiled.add(lanes)

    def systems(
        self, mask: Tensor, factors: Tensor, subsets: int, together: bool
    ) -> Iterator[tuple[slice, System]]:
        """Split a stack into parts for the solver: as wide as the kernels, or all `together`."""
        blocks = self._subsets()
        if subsets > 1:
            measured = np.flatnonzero((mask > 0).any(2).any(0).cpu().numpy())
            blocks = self._subsets(interleave(measured, self.geometry.views, subsets))
        project = blocks[0].project
        for part, lanes in project.chunks(len(mask), len(mask) * together):
            yield part, System(project.source, part.stop - part.start, lanes, [[b] for b in blocks])

    def _forward(self, images: Tensor) -> Tensor:
        return self._subsets()[0].project(images)

    def _backward(self, data: Tensor) -> Tensor:
        return self._subsets()[0].adjoint(data)

    def _subsets(self, subsets: tuple[range, ...] = ()) -> list[Views]:
        # The matrix is in pixel units, so grids that differ only in scale share one.
        grid, blur = self.geometry, self.blur_mm / self.geometry.pixel_mm
        unit_grid = Geometry(grid.pixels, 1, grid.views, grid.bins)
        return ordered_subsets(
            unit_grid, self.device, self.oversample, blur, subsets or (range(grid.views),)
        )

    def _check(self, values: Tensor, shape: tuple[int, ...], axes: str) -> None:
        if values.shape[-len(shape) :] != shape:
            swapped = "; are the axes swapped?" if values.shape[-2:] == shape[::-1] else ""
            raise InputError(
                f"expected {axes} of {shape} as the last axes, "
                f"but the shape is {tuple(values.shape)}{swapped}"
            )
        if values.device != self.device:
            raise InputError(f"the data are on {values.device}, not {self.device}")

    def __repr__(self) -> str:
        return f"Projector({self.geometry}, device='{self.device}')"


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, operator: Callable[..., Tensor], adjoint: Any) -> Tensor:
        ctx.operators = adjoint, operator
        return operator(x.detach()).detach()

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        return _Linear.apply(gradient, *ctx.operators), None, None

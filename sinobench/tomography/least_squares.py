"""The Poisson log-likelihood to second order, for methods that take many gradient steps."""

from collections.abc import Iterable
from functools import reduce

import torch
from torch import Tensor

from sinobench.tomography.projector import Projector, _Linear


class LeastSquares:
    """Weighted least squares that approximates counts y ~ Poisson(f Ax + b) near an image.

        gradient(x) = A' W ((y - b) / f - A x),    W = m f^2 / (f A around + b)

    Only measured lines are stored and computed, so with tilts and time bins a gradient costs one
    MLEM iteration, which is several times less than a projection and a back projection.

    Args:
        sinogram: The counts y, (slices, ...). `mask`, `factors` and `background` have its shape.
        around: Positive images whose expected counts stand in for the variances.
    """

    @torch.no_grad()
    def __init__(
        self,
        sinogram: Tensor,
        project: Projector,
        around: Tensor,
        *,
        mask: Tensor,
        factors: Tensor,
        background: Tensor,
    ) -> None:
        ((_, self._system),) = project.systems(mask, factors, subsets=1, together=True)
        self._shape, self._blocks = sinogram.shape, self._system.subsets[0]
        x, self._weights, data_terms = self._system.pack(around), [], []
        for block in self._blocks:
            y, m, f, b = map(block.pack, (sinogram, mask, factors, background))
            expected = block.forward(x).mul_(f).add_(b)
            gain = m.mul_(f).div_(expected).nan_to_num_(0, 0, 0)
            self._weights.append(gain * f)
            data_terms.append(block.backward(y.sub_(b).mul_(gain)))
        self._data_term = self._images(data_terms)

    def gradient(self, images: Tensor) -> Tensor:
        """Return the log-likelihood's gradient at (slices, rows, columns). It is differentiable."""
        return self._data_term - _Linear.apply(images, self._normal, self._normal)

    def back_project(self, values: Tensor) -> Tensor:
        """Return A' W values, for values that broadcast against the sinogram."""
        values = values.expand(self._shape)
        pairs = zip(self._blocks, self._weights, strict=True)
        return self._images(block.backward(block.pack(values).mul_(w)) for block, w in pairs)

    def _normal(self, images: Tensor) -> Tensor:
        x, pairs = self._system.pack(images), zip(self._blocks, self._weights, strict=True)
        return self._images(block.backward(block.forward(x).mul_(w)) for block, w in pairs)

    def _images(self, terms: Iterable[Tensor]) -> Tensor:
        return self._system.unpack(reduce(Tensor.add_, terms))

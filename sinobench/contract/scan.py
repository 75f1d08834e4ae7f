"""What a method is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor, device

    from sinobench.tomography.least_squares import LeastSquares
    from sinobench.tomography.projector import Projector

BINNED = ("sinogram", "mask", "factors", "background")


@dataclass(frozen=True, eq=False)
class Scan:
    """One patient's measurement: expected counts are `factors * projector(image) + background`.

    With timing or oblique lines, a `volumetric` method gets (slices, tilts, time bins, views, bins)
    in place of (slices, views, bins), and `projector.binning` defines those axes.

    Attributes:
        sinogram: The counts, (slices, views, bins), zero where a bin is missing.
        mask: True where a bin is measured; the same shape.
        projector: The system model, with the `geometry` and `device`.
        factors: Sensitivity times attenuation, in every bin; the same shape.
        background: Expected scatter and randoms, in every bin; the same shape.
        positions_mm: Each slice's distance from the volume's first, (slices,).
        seeds: One integer for each slice, for any randomness that a method needs.
        iterations: How many MLEM iterations a completed sinogram will go through.
        noisy: Whether the sinogram holds Poisson counts, and not nearly exact line integrals.
        attenuation: The attenuation image in 1/mm, (slices, rows, columns), if the study has a CT
            or is a phantom. Otherwise None.
    """

    sinogram: Tensor
    mask: Tensor
    projector: Projector
    factors: Tensor
    background: Tensor
    positions_mm: Tensor
    seeds: tuple[int, ...]
    iterations: int
    noisy: bool
    attenuation: Tensor | None = None

    def __len__(self) -> int:
        return len(self.sinogram)

    def __getitem__(self, part: slice | int) -> Scan:
        """Copy some slices. One slice is still a stack."""
        if not isinstance(part, slice):
            part = slice(index := range(len(self))[part], index + 1)
        view = self.view(part)
        copies: dict[str, Any] = {name: _copy(values) for name, values in view._tensors().items()}
        return replace(view, **copies)

    def view(self, part: slice) -> Scan:
        """Select some slices without copying them."""
        stacks = {name: values[part] for name, values in self._tensors().items()}
        return replace(self, seeds=self.seeds[part], **stacks)

    @staticmethod
    def concatenate(scans: Sequence[Scan]) -> Scan:
        """Stack the slices of scans that share a projector."""
        import torch

        stacks: dict[str, Any] = dict.fromkeys(scans[0]._tensors())
        for name in stacks:
            parts = [getattr(scan, name) for scan in scans]
            stacks[name] = None if any(part is None for part in parts) else torch.cat(parts)
        return replace(scans[0], seeds=tuple(seed for s in scans for seed in s.seeds), **stacks)

    def map(self, function: Callable[[Tensor], Tensor], attenuation: Tensor | None = None) -> Scan:
        """Apply a function, such as a reflection, to every field of the sinogram's shape.

        The attenuation image would no longer match, so `attenuation` takes its place.
        """
        stacks: dict[str, Any] = {k: function(v) for k, v in self._tensors().items() if k in BINNED}
        return replace(self, attenuation=attenuation, **stacks)

    def to(self, device: str | device) -> Scan:
        """Move the scan to another device."""
        moved = {name: values.to(device) for name, values in self._tensors().items()}
        return replace(self, projector=self.projector.to(device), **moved)

    def _tensors(self) -> dict[str, Any]:
        """The fields whose first axis is the slice."""
        return {name: value for name, value in vars(self).items() if hasattr(value, "clone")}

    def expected(self, image: Tensor) -> Tensor:
        """Return the counts that images would give in every bin, measured or not."""
        return self.background.addcmul(self.factors, self.projector(image))

    def corrected(self, counts: Tensor) -> Tensor:
        """Convert counts to line integrals, by taking out the background and the factors."""
        return ((counts - self.background) / self.factors).where(self.factors > 0, 0)

    def mlem(
        self,
        iterations: int | Tensor | None = None,
        start: Tensor | None = None,
        momentum: bool = False,
        **options: Any,
    ) -> Tensor:
        """Run `sinobench.mlem` on the measured bins. `options` are its `subsets` and `penalty`."""
        from sinobench.tomography.em import mlem

        steps = self.iterations if iterations is None else iterations
        options |= {"start": start, "momentum": momentum}
        return mlem(self.sinogram, self.projector, steps, **self._model(), **options)

    def accelerated(self, iterations: int | Tensor, start: Tensor | None = None) -> Tensor:
        """Go about as far as so many iterations of MLEM with momentum, by the quickest way.

        On 2D sinograms without noise, ordered subsets take as few as a twelfth of the passes.
        """
        import torch

        from sinobench.tomography.em import shortcut

        if self.noisy or self.projector.binning:
            return self.mlem(iterations, start, momentum=True)
        steps = torch.as_tensor(iterations)
        views = int(self.mask.sum((1, 2)).amin()) // self.mask.shape[2]  # in whole views' bins
        subsets, worth = shortcut(float(steps.amax()), views)
        return self.mlem((steps / worth).ceil(), start, momentum=True, subsets=subsets)

    def least_squares(self, around: Tensor) -> LeastSquares:
        """Approximate the log-likelihood near positive images, for a differentiable `gradient`."""
        from sinobench.tomography.least_squares import LeastSquares

        return LeastSquares(self.sinogram, self.projector, around, **self._model())

    def _model(self) -> dict[str, Any]:
        return {"mask": self.mask, "factors": self.factors, "background": self.background}

    def completed(self, fill: Tensor) -> Scan:
        """Return this scan with its missing bins taken from `fill`, as if they were measured."""
        return fully_measured(self, self.sinogram.where(self.mask, fill.clamp(min=0)))


@dataclass(frozen=True, eq=False)
class Sinogram:
    """A completion: counts for every bin, (slices, views, bins). Only the missing ones are used.

    `samples`, (count, slices, views, bins), are a stochastic method's draws, if it has several.
    `fallback` is as in `Image`.
    """

    values: Tensor
    samples: Tensor | None = None
    fallback: Tensor | None = None


@dataclass(frozen=True, eq=False)
class Image:
    """A reconstruction: activity in the truth's units, (slices, rows, columns).

    `fallback`, (slices,), is True where the method gave up and returned a simpler one's result.
    """

    values: Tensor
    fallback: Tensor | None = None


def fully_measured(scan: Scan, counts: Tensor) -> Scan:
    """Return a scan with these counts, and no bin missing."""
    return replace(scan, sinogram=counts, mask=scan.mask.new_ones(()).expand_as(counts))


def _copy(values: Tensor) -> Tensor:
    """Copy a tensor. With tilts and time bins, its broadcast axes stay broadcast to save memory."""
    from sinobench.tomography.stacks import distinct

    return values.clone() if values.ndim <= 3 else distinct(values).clone().expand_as(values)

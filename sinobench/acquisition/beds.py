"""Splitting a study into the scans that a method is given, and joining their results."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sinobench.acquisition.subject import Subject
from sinobench.tomography.geometry import Slab

TIMED_SLICES = 64  # in one scan of a 2D scenario with timing, which bounds its memory


@dataclass(frozen=True, eq=False)
class Part:
    """The slices of one scan, and their place among the study's scored slices.

    Attributes:
        slices: Indices into the subject's activity.
        weights: Each one's share in the joined image. Over all parts, a slice's add up to 1.
        scored: The study's scored slices.
    """

    slices: np.ndarray
    weights: np.ndarray
    scored: np.ndarray

    @property
    def whole(self) -> bool:
        """Whether this scan is the scored slices, and nothing need be joined."""
        return self.slices is self.scored

    def image(self, values: Tensor) -> Tensor:
        """Return this scan's term in the sum that gives the scored slices' image."""
        if self.whole:
            return values
        weights = torch.from_numpy(self.weights).to(values)[:, None, None]
        return self._placed(values).mul_(self._placed(weights))

    def sinogram(self, values: Tensor) -> Tensor:
        """Return this scan's term in the scored sinograms, with tilts and time bins added up."""
        return self._placed(values.sum((1, 2)) if values.ndim > 3 else values)

    def _placed(self, values: Tensor) -> Tensor:
        """Copy the scored ones among this scan's slices to their places. The others are zero."""
        _, places, rows = np.intersect1d(self.scored, self.slices, return_indices=True)
        if len(places) == len(self.scored):
            return values[rows]
        out = values.new_zeros((len(self.scored), *values.shape[1:]))
        out[places] = values[rows]
        return out


def split_study(subject: Subject, reach: float = 0, timed: bool = False) -> list[Part]:
    """List the scans that the scored slices need.

    In 3D they are bed positions that overlap by half, weighted by their sensitivity, which rises
    linearly from both ends. In 2D they include the body's slices within `reach` of a scored one.
    """
    scored, grid = subject.scored, subject.geometry
    if isinstance(grid, Slab):
        z = np.arange(grid.slices)
        starts = range(0, len(subject.activity) - grid.slices + 1, max(1, grid.slices // 2))
        beds, sensitivity = [start + z for start in starts], np.minimum(z, z[::-1]) + 0.5
        total = np.bincount(np.concatenate(beds), np.tile(sensitivity, len(beds)))
        return [Part(b, sensitivity / total[b], scored) for b in beds if np.isin(b, scored).any()]
    if reach:
        body = np.arange(subject.active[0], subject.active[-1] + 1)
        near = body[abs(body[:, None] - scored).min(1) <= reach]
        stacks = [scored if len(near) == len(scored) else near]
    elif timed and len(scored) > TIMED_SLICES:
        stacks = np.split(scored, range(TIMED_SLICES, len(scored), TIMED_SLICES))
    else:
        stacks = [scored]
    return [Part(stack, np.ones(len(stack)), scored) for stack in stacks]

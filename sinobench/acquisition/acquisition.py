"""A measurement, simulated or read from a file, and what a method must not see of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from torch import Tensor

from sinobench.acquisition.subject import Subject
from sinobench.contract.scan import Scan, fully_measured
from sinobench.errors import InputError
from sinobench.io.grid import Grid
from sinobench.tomography.geometry import Geometry

Signs = tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class Truth:
    """What scoring needs beyond the scan.

    Attributes:
        subject: The patient. Its scored slices are the scan's.
        expected: The expected counts in every bin, shaped like the sinogram.
        counts: The counts in every bin, the missing ones included.
        closed: Makes the scan with no detector missing, if filling the missing bins does not: a
            timed bin holds a range of directions, of which a part may be missing.
    """

    subject: Subject
    expected: Tensor
    counts: Tensor
    closed: Callable[[], Scan] | None = None


@dataclass(frozen=True, eq=False)
class Acquisition:
    """One measurement. All methods in a run share it, and it can be scored if it has a truth.

    Attributes:
        scan: What methods are given.
        grid: Where the voxels of the study's slices lie, in the scanner's coordinates.
        truth: The patient behind it, if known.
        files: Those that were read.
        notes: What was read, derived and left out, for the user.
    """

    scan: Scan
    grid: Grid
    truth: Truth | None = None
    files: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()

    def with_truth(self, subject: Subject) -> "Acquisition":
        """Attach the known patient to measured data. Missing bins get the model's counts."""
        expected = self.scan.expected(subject.truth)
        counts = self.scan.completed(expected).sinogram
        return replace(self, truth=Truth(subject, expected, counts))

    @property
    def known(self) -> Truth:
        if self.truth is None:
            raise InputError("these data have no truth, so they cannot be scored")
        return self.truth

    @property
    def subject(self) -> Subject:
        return self.known.subject

    @property
    def expected(self) -> Tensor:
        return self.known.expected

    @property
    def counts(self) -> Tensor:
        return self.known.counts

    def closed(self) -> Scan:
        """Return the scan that the scanner would give with no detector missing."""
        return self.known.closed() if self.known.closed else fully_measured(self.scan, self.counts)

    @cached_property
    def full_image(self) -> Tensor:
        """The scenario's MLEM of this acquisition with no detector missing."""
        return self.closed().mlem()


def axial_grid(
    geometry: Geometry, slices: int, slice_mm: float, first_mm: float = 0, signs: Signs = (1, 1, 1)
) -> Grid:
    """Return the grid of slices that start at z = `first_mm`, centred on the scanner's axis.

    `signs` turn the directions of the columns, rows and slices into left, posterior and superior.
    """
    size, corner = geometry.pixel_mm, -(geometry.pixels // 2) * geometry.pixel_mm
    affine = [[0, 0, size, corner], [0, size, 0, corner], [slice_mm, 0, 0, first_mm], [0, 0, 0, 1]]
    return Grid((slices, *geometry.image_shape), np.diag([*signs, 1]) @ np.array(affine))

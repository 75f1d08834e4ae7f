"""A measurement, simulated or read from a file, and what a method must not see of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from torch import Tensor

from sinobench.acquisition.noise import poisson
from sinobench.acquisition.subject import Subject
from sinobench.contract.scan import Scan, fully_measured
from sinobench.errors import InputError
from sinobench.io.grid import Grid


@dataclass(frozen=True, eq=False)
class Truth:
    """What scoring needs beyond the scan.

    Attributes:
        subject: The patient. Its scored slices are the scan's.
        expected: The expected counts in every bin, shaped like the sinogram.
        counts: The counts in every bin, the missing ones included.
        closed: Makes the scan with no detector missing. Only timed data need it: their bins hold a
            range of directions, so a measured bin may lack some of its counts too.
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

    def with_truth(self, subject: Subject, seeds: Sequence[int] | None = None) -> Acquisition:
        """Attach the known patient to measured data. Missing bins get the model's counts.

        With a seed for each slice, those have noise.
        """
        expected = self.scan.expected(subject.truth)
        counts = self.scan.completed(poisson(expected, seeds) if seeds else expected).sinogram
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

"""The record that registers a data set."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sinobench.contract.volume import Volume
from sinobench.errors import InputError
from sinobench.scanners.scenario import Scenario
from sinobench.tomography.geometry import Geometry

SPLITS = ("test", "validation", "train")


@dataclass(frozen=True)
class Dataset:
    """A named collection of studies. Nothing is read until one of its functions is called.

    A study's id is `patient` or `patient/study`. Studies of one patient count as one patient
    and belong in one split.

    Attributes:
        name: What `--data` selects.
        studies: The ids in the split "test", "validation" or "train", in a fixed order.
        load: The study with an id. The geometry is the grid that it will be resampled to,
            which a generator can draw on directly and a reader of files ignores.
        fingerprint: A string that changes whenever that study's content does, such as a hash
            of its files. It is the same on every machine.
        summary: One line that says what the data are.
        citation: The credit and licence, shown with published results.
        synthetic: Whether a generator makes the studies. Its "train" split may be endless.
        fetch: For data that must be downloaded, what `sinobench data fetch` calls, with the
            number of patients wanted (None for all).
        fresh: For a generator, the id of a new study for a seed and an index. It is drawn like
            the test split's, and exposes a method that has memorised those.
        training_studies: For data that declare no split, and so are all "test", what replaces
            `studies` when they are given for training. It divides them and has no "test".
        recorded: Whether the volumes have a `recording`. Such data cannot be trained on.
        scenario: The one that they were recorded in, if known. It becomes the default.
    """

    name: str
    studies: Callable[[str], Sequence[str]]
    load: Callable[[str, Geometry], Volume]
    fingerprint: Callable[[str], str]
    summary: str = ""
    citation: str = ""
    synthetic: bool = False
    fetch: Callable[[int | None], None] | None = None
    fresh: Callable[[int, int], str] | None = None
    training_studies: Callable[[str], Sequence[str]] | None = None
    recorded: bool = False
    scenario: Scenario | None = None

    def for_training(self) -> Dataset:
        """Return the data set that a trainer sees: this one, unless it declares no split."""
        if self.recorded:
            raise InputError(f"{self.name} holds GATE's data, which are for scoring, not training")
        if self.training_studies is None:
            return self
        logging.getLogger("sinobench").warning(
            "%s declares no split, so all its patients are used for training and validation. "
            "Score the result on other patients",
            self.name,
        )
        return replace(self, studies=self.training_studies, training_studies=None)


def patient_of(study: str) -> str:
    return study.partition("/")[0]

"""The phantoms' ids and seeds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sinobench

PATIENTS = 24  # in the test split, and in the validation split
TRAINING_PATIENTS = 10**9
STREAMS = ("test", "validation", "train", "fresh", "whole")
_ID = re.compile(r"(test|validation|train|fresh)(?:(?<=fresh)-([0-9]{1,40}))?-([0-9]{1,9})")


@dataclass(frozen=True)
class Study:
    """A patient's index in one of the independent random streams."""

    stream: str
    index: int
    seed: int = 0

    @classmethod
    def parse(cls, study: str) -> Study:
        if match := _ID.fullmatch(study):
            stream, seed, index = match.groups()
            if seed if stream == "fresh" else int(index) < len(studies(stream)):
                return cls(stream, int(index), int(seed or 0))
        raise sinobench.InputError(
            f"phantoms has no study {study!r:.60}; its ids are test-00 to test-{PATIENTS - 1}, "
            f"validation-00 to validation-{PATIENTS - 1}, train-INDEX and fresh-SEED-INDEX"
        )

    @property
    def entropy(self) -> tuple[int, int, int]:
        return STREAMS.index(self.stream), self.index, self.seed


@dataclass(frozen=True)
class _Ids(Sequence[str]):
    """A split's ids, generated lazily."""

    split: str
    indices: range

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, item: Any) -> Any:
        if isinstance(item, slice):
            return _Ids(self.split, self.indices[item])
        return f"{self.split}-{self.indices[item]:02d}"

    def __contains__(self, study: object) -> bool:
        index = str(study).removeprefix(f"{self.split}-")
        return index != study and index.isdecimal() and int(index) in self.indices


def studies(split: str) -> Sequence[str]:
    if sinobench.one_of("split", split, STREAMS[:3]) == "train":
        return _Ids(split, range(TRAINING_PATIENTS))
    return list(_Ids(split, range(PATIENTS)))

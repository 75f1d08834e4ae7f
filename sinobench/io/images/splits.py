"""The splits that folders and manifests declare."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from sinobench.contract.dataset import patient_of
from sinobench.errors import InputError
from sinobench.io.images.study import Study, warn_left_out
from sinobench.io.images.words import read_folder


def sorting_folders(root: Path, files: Iterable[Path]) -> dict[Path, str | None]:
    """Find the folders below `root` that group images but are not patients, with their splits.

    They are named after a split, or after a role as their siblings are, such as ct/ beside pet/.
    In a test-retest study, a folder `test` at the depth of a folder `retest` is a visit.
    """
    parents = {path.parent for path in files}
    below = {f for p in parents for f in (p, *p.parents) if len(f.parts) > len(root.parts)}
    visits = {len(f.parts) for f in below if f.name.lower().replace("-", "") == "retest"}
    named = {f: read_folder(f.name) for f in below if len(f.parts) not in visits}
    with_roles = Counter(folder.parent for folder, name in named.items() if name.words)
    return {
        folder: name.split
        for folder, name in named.items()
        if name.split or (name.words and with_roles[folder.parent] > 1)
    }


def with_folder_splits(
    root: Path, studies: list[Study], folders: Mapping[Path, str | None]
) -> list[Study]:
    """Give each study the split of the innermost such folder around it.

    If all are in training folders, as nnU-Net keeps any data set, no split is declared.
    """

    def split_of(study: Study) -> str | None:
        return study.split or next(filter(None, map(folders.get, study.image[0].parents)), None)

    studies = [replace(study, split=split_of(study)) for study in studies]
    declared = {study.split for study in studies if study.split}
    outside = [study.image[0] for study in studies if not study.split]
    if not declared or (declared == {"train"} and not outside):
        return [replace(study, split=None) for study in studies]
    if outside and len(declared) == 1:
        raise InputError(
            f"{root} has a folder for the {min(declared)} split, but {outside[0]} is in no split's "
            "folder. Move it into train, validation or test, or write a manifest"
        )
    warn_left_out(outside, "in no split's folder")
    return [study for study in studies if study.split]


def check_disjoint(source: Path, studies: Iterable[Study]) -> None:
    """Refuse a patient who is in two splits."""
    by_patient = defaultdict(list)
    for study in studies:
        by_patient[patient_of(study.id).casefold()].append(study)
    for own in by_patient.values():
        if len(splits := {study.split or "" for study in own}) > 1:
            raise InputError(
                f"{source}: patient {patient_of(own[0].id)} is in {' and '.join(sorted(splits))}. "
                "A patient's studies belong in one split, and two patients need two names"
            )

"""A user's own files as a data set."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from sinobench.contract.dataset import SPLITS, Dataset, patient_of
from sinobench.contract.volume import Volume
from sinobench.errors import InputError, one_of
from sinobench.files import hash_files, hash_values
from sinobench.io.gate_folder import has_gate_files
from sinobench.io.images.find import find_studies
from sinobench.io.images.study import Study, absolute
from sinobench.tomography.geometry import Geometry

VALIDATION_FRACTION = 0.1


def open_dataset(path: str | Path) -> Dataset:
    """List the studies at a path. No voxels are read until a study is loaded.

    Args:
        path: An image file, a folder of image files or DICOM, or a CSV manifest. If it declares
            no split, every study is in "test", until `for_training` divides them.
            Or a folder of GATE's output with its images, or of such folders.
    """
    if has_gate_files(absolute(path)):
        from sinobench.io.images.gate_studies import open_gate_studies

        if recorded := open_gate_studies(path):
            return recorded
    found = find_studies(path)

    def study_of(study: str) -> Study:
        if study not in found:
            raise InputError(f"{path} has no study {study!r}")
        return found[study]

    def load(study: str, geometry: Geometry | None = None) -> Volume:
        from sinobench.io.images.load import load_study

        return load_study(study_of(study))

    def splits(undeclared: str) -> Callable[[str], list[str]]:
        return partial(_studies_in, {s.id: s.split or undeclared for s in found.values()})

    declared = any(study.split for study in found.values())
    patients = len({patient_of(study) for study in found})
    return Dataset(
        name=re.sub(r"\.(nii|nii\.gz|hv|csv|tsv)$", "", absolute(path).name, flags=re.IGNORECASE),
        studies=splits("test"),
        training_studies=None if declared else splits("train"),
        load=load,
        fingerprint=lambda study: _fingerprint(study_of(study)),
        summary=f"{len(found)} {'study' if len(found) == 1 else 'studies'} "
        f"of {patients} {'patient' if patients == 1 else 'patients'}",
    )


def _studies_in(splits: dict[str, str], split: str) -> list[str]:
    """List a split's studies. If none is declared for validation, take some from training."""
    one_of("split", split, SPLITS)
    if split == "test" or "validation" in splits.values():
        return [study for study, own in splits.items() if own == split]
    pool = [study for study, own in splits.items() if own == "train"]
    patients = sorted({patient_of(study) for study in pool}, key=hash_values)
    count = max(1, round(VALIDATION_FRACTION * len(patients))) if len(patients) > 1 else 0
    held_out = set(patients[:count])
    return [study for study in pool if (patient_of(study) in held_out) == (split == "validation")]


def _fingerprint(study: Study) -> str:
    """Hash the files, or the id if they are unreadable, so that other studies still run."""
    if not study.problem:
        with suppress(OSError):
            return hash_values([hash_files(part) for part in (study.image, study.mask, study.ct)])
    return hash_values("unreadable", study.id)

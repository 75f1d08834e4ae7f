"""Images that are one file, or one header and its data file: NIfTI and STIR's Interfile."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from sinobench.errors import InputError
from sinobench.io.images.sidecars import nnunet_set
from sinobench.io.images.study import absolute, is_nifti, warn_left_out
from sinobench.io.images.words import SUFFIX
from sinobench.io.raw.interfile_header import Header

if TYPE_CHECKING:
    from sinobench.io.grid import GridImage


def is_image_file(path: Path) -> bool:
    """Whether the name is that of a file which `read_image_file` reads."""
    return bool(SUFFIX.search(path.name))


def files_of(path: Path, role: str = "pet") -> tuple[Path, ...]:
    """Return an image file, followed by any other file that its voxels depend on.

    Those are an Interfile header's data, and a dataset.json that picks a mask's lesion labels.
    """
    with suppress(InputError, OSError):  # reading the image reports the cause
        if not is_nifti(path):
            return path, absolute(path.parent / Header.read(path).text("name of data file"))
        if role == "mask" and (declared := nnunet_set(path)) and declared.other_labels:
            return path, declared.path
    return (path,)


def read_image_file(path: Path, role: str) -> GridImage:
    """Read the voxels: boolean for the role "mask", float32 for "pet" and "ct"."""
    from sinobench.io.images.interfile import read_interfile
    from sinobench.io.images.nifti import read_nifti

    if not is_nifti(path):
        return read_interfile(path, role)
    if role != "mask" or not (declared := nnunet_set(path)) or not declared.other_labels:
        return read_nifti(path, role)
    others = ", ".join(declared.other_labels)
    if not declared.lesion_labels:
        raise InputError(f"{declared.path} names none of its labels as a lesion: {others}")
    warn_left_out([f"the labels {others}"], f"{declared.path} does not name them as lesions")
    return read_nifti(path, role, declared.lesion_labels)

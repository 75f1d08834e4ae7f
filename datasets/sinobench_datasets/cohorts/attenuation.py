"""A fetched CT, kept as attenuation on the PET's grid in one compressed byte a voxel."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import sinobench

if TYPE_CHECKING:
    import numpy as np

STEP_PER_MM = 1e-4  # about 10 HU; 255 steps reach 3,100 HU


def write(path: Path, attenuation: np.ndarray) -> None:
    import numpy as np

    steps = np.rint(attenuation / STEP_PER_MM).clip(0, 255).astype(np.uint8)
    with sinobench.replacing(path) as partial:
        np.savez_compressed(partial, steps=steps)


def read(path: Path) -> np.ndarray:
    """Return the attenuation in 1/mm."""
    import numpy as np

    with _checked(path), zipfile.ZipFile(path) as archive, archive.open("steps.npy") as file:
        return np.lib.format.read_array(file) * np.float32(STEP_PER_MM)


def checksum(path: Path) -> int:
    """Return the CRC of the voxels, without reading them."""
    with _checked(path), zipfile.ZipFile(path) as archive:
        return archive.getinfo("steps.npy").CRC


@contextmanager
def _checked(path: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError) as error:
        raise sinobench.InputError(f"{path} is damaged") from error

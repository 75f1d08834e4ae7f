"""Sinograms in NumPy's files: a bare .npy, or a .npz that also holds the geometry."""

import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from sinobench.errors import InputError
from sinobench.files import replacing
from sinobench.scanners.scenario import MAX_BED_BINS

FORMATS = {3: 1, 5: 2}  # by the sinogram's number of axes
MAX_BINS = {3: 200_000_000, 5: MAX_BED_BINS}
MAX_SLICES = 4096
STACKS = ("sinogram", "mask", "factors", "background")
BINNING = ("tilt_degrees", "tof_ps", "time_bin_mm")
SCALARS = ("pixel_mm", "slice_mm", "pixels", *BINNING, "blur_mm", "format")
SHAPES = dict.fromkeys(SCALARS, ()) | {"affine": (4, 4)}


def check_size(shape: tuple[int, ...]) -> None:
    """Refuse a stack of three or five axes that is empty, or too large to reconstruct."""
    limit = MAX_BINS[len(shape)]
    if not 0 < math.prod(shape) <= limit or shape[0] > MAX_SLICES:
        raise InputError(
            f"a stack of {' x '.join(map(str, shape))} is outside the limits of "
            f"1 to {limit:,} bins and {MAX_SLICES} slices"
        )


def read_stack(path: Path) -> np.ndarray:
    """Memory-map a .npy file as (slices, views, bins), or with tilts and time bins too."""
    try:
        values = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise InputError(f"it is cut short, or is no .npy array of numbers ({error})") from error
    return _as_stack("it", values)


def read_archive(path: Path) -> dict[str, np.ndarray]:
    """Read a .npz file. The arrays in `STACKS` have three or five axes, as in `read_stack`."""
    if not zipfile.is_zipfile(path):
        raise InputError("it is cut short, or is no .npz file")
    with np.load(path, allow_pickle=False) as file:
        if unknown := set(file) - {*STACKS, *SHAPES}:
            raise InputError(
                f"it holds '{min(unknown)}', which is none of {', '.join([*STACKS, *SHAPES])}"
            )
        if "sinogram" not in file:
            raise InputError("it holds no array named 'sinogram'")
        for member in file.zip.namelist():
            with file.zip.open(member) as stream:
                check_declared_size(stream)
        arrays = dict(file)
    for name, values in arrays.items():
        if name in STACKS:
            arrays[name] = _as_stack(f"'{name}'", values)
        elif values.shape != SHAPES[name] or values.dtype.kind not in "iuf":
            raise InputError(f"'{name}' must be {'4 x 4 numbers' if SHAPES[name] else 'a number'}")
    if arrays.get("format", 1) not in FORMATS.values():
        raise InputError(f"it has format {arrays['format']}, and this version reads 1 and 2")
    return arrays


def check_declared_size(stream: IO[bytes]) -> None:
    """Refuse a large array from its header, before it is unpacked."""
    form = np.lib.format
    old = form.read_magic(stream) == (1, 0)
    shape, _, dtype = (form.read_array_header_1_0 if old else form.read_array_header_2_0)(stream)
    limit = MAX_BINS.get(len(shape), MAX_BINS[3])
    if math.prod(shape) * max(1, dtype.itemsize // 8) > limit:
        raise InputError(f"it is past the limit of {limit:,} bins")


def write_archive(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write the oldest format that holds the sinogram's axes."""
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez_compressed(file, format=FORMATS[arrays["sinogram"].ndim], **arrays)


def _as_stack(name: str, values: np.ndarray) -> np.ndarray:
    if values.ndim not in (2, 3, 5) or values.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must hold real numbers as (views, bins), (slices, views, bins) or "
            f"(slices, tilts, time bins, views, bins), not {values.dtype} of shape {values.shape}"
        )
    stack = values if values.ndim > 2 else values[None]
    check_size(stack.shape)
    return stack

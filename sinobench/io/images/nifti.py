"""Reading NIfTI-1 and NIfTI-2 files, and writing NIfTI-1."""

import gzip
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.nifti1 import Nifti1Header, Nifti1Image
from nibabel.nifti2 import Nifti2Header

from sinobench.errors import InputError
from sinobench.files import replacing
from sinobench.io.grid import Grid, GridImage
from sinobench.io.images.voxels import from_planes

MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # the codes of metres and microns; any other is taken as mm


def read_nifti(path: Path, role: str, labels: list[int] | None = None) -> GridImage:
    """Read the voxels. `from_planes` describes the role and the labels."""
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        header = _read_header(file)
        grid = _grid(header)
        return from_planes(grid, _planes(file, header, grid.shape), role, labels)


def _planes(file: Any, header: Nifti1Header, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    stored = header.get_data_dtype()
    if stored.kind not in "iuf":
        raise InputError("its voxels are colours or complex numbers")
    slope, intercept = header.get_slope_inter()
    scaled = slope is not None and (slope, intercept) != (1, 0)
    size = shape[0] * shape[1] * stored.itemsize
    file.seek(max(header.get_data_offset(), header.single_vox_offset))
    for _ in range(shape[2]):
        if len(data := file.read(size)) < size:
            raise EOFError
        values = np.frombuffer(data, stored)
        yield values * np.float64(slope) + intercept if scaled else values
    file.read(1)  # gzip compares its checksum only at the end


def _read_header(file: Any) -> Nifti1Header:
    block = file.read(Nifti2Header.sizeof_hdr)
    for kind in (Nifti1Header, Nifti2Header):
        if kind.may_contain_header(block):
            return kind(block[: kind.sizeof_hdr], check=False)
    raise InputError("it is not a NIfTI file, or is cut short")


def _grid(header: Nifti1Header) -> Grid:
    shape = header.get_data_shape()
    if any(size != 1 for size in shape[3:]):
        sizes = " x ".join(map(str, shape))
        raise InputError(f"it is 4D ({sizes}); save one frame, or the frames' sum, as a 3D image")
    if not header["sform_code"] and not header["qform_code"]:
        raise InputError("its header states no orientation; save it with a qform or an sform")
    if header["pixdim"][0] == 0:  # the standard reads an unset handedness as 1
        header["pixdim"][0] = 1
    affine, zooms = header.get_best_affine(), np.abs(header["pixdim"][1:4])
    identity = np.allclose(np.abs(affine[:3, :3]), np.eye(3))
    if identity and zooms[:2].all() and not np.allclose(zooms[:2], 1):
        sizes = " x ".join(f"{size:g}" for size in zooms)
        raise InputError(f"its pixdim is {sizes}, but its sform gives voxels of 1 x 1 x 1")
    scale = MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    ras_to_lps = np.diag([-scale, -scale, scale, 1])
    return Grid((*shape, 1, 1)[:3], ras_to_lps @ affine)


def write_nifti(path: Path, values: np.ndarray, affine: np.ndarray, description: str = "") -> None:
    """Save (slices, rows, columns), where `affine` takes such an index to LPS in mm.

    The file's axes are (columns, rows, slices), and its coordinates are RAS.
    """
    ras = np.diag([-1, -1, 1, 1]) @ affine[:, [2, 1, 0, 3]]
    image = Nifti1Image(values.astype(np.float32, copy=False).T, ras)
    image.set_qform(ras, "scanner")
    image.set_sform(ras, "scanner")
    image.header.set_xyzt_units("mm")
    image.header["descrip"] = description.encode()
    with replacing(path) as temporary:
        image.to_filename(temporary)

"""Reading STIR's Interfile images: a .hv header and its data file."""

from math import prod
from pathlib import Path

import numpy as np

from sinobench.errors import InputError
from sinobench.io.grid import Grid, GridImage, StirFrame
from sinobench.io.images.voxels import from_planes
from sinobench.io.raw.interfile import map_data, patient_signs
from sinobench.io.raw.interfile_header import Header

AXES = (1, 2, 3)
STATED_POSITIONS = {"head in", "feet in", "supine", "prone"}


def read_interfile(path: Path, role: str) -> GridImage:
    """Read the voxels, in the coordinates that `reconstruct` gives STIR's projection data."""
    header = Header.read(path)
    _refuse_unsupported(header)
    grid = _grid(header)
    stored = map_data(header, path.parent / header.text("name of data file"), prod(grid.shape))
    planes = stored.reshape(grid.shape[2], -1)
    scales = _scales(header, len(planes))
    if (scales == 1).all():
        return from_planes(grid, planes, role)
    return from_planes(grid, map(np.multiply, planes, scales, strict=True), role)


def _refuse_unsupported(header: Header) -> None:
    labels = [header.word(f"matrix axis label [{axis}]", "xyz"[axis - 1]) for axis in AXES]
    if header.count("number of dimensions", "3") != 3 or labels != list("xyz"):
        raise InputError("it does not describe an image with the axes x, y and z")
    for key in ("number of time frames", "number of image data types"):
        if (count := header.count(key, "1", least=0)) > 1:
            raise InputError(f"its {key} is {count}; save one image")


def _grid(header: Header) -> Grid:
    """As in STIR, the scanner's axis lies on pixel n // 2 unless the header gives offsets."""
    shape = np.array([header.count(f"matrix size [{axis}]") for axis in AXES])
    steps = np.array([header.number(f"scaling factor (mm/pixel) [{a}]", above=0) for a in AXES])
    x, y, z = (
        header.number(f"first pixel offset (mm) [{axis}]", str(default))
        for axis, default in zip(AXES, -(shape // 2) * steps * [1, 1, 0], strict=True)
    )
    affine = np.eye(4)
    affine[:3] = np.column_stack([np.diag(steps), [x, y, z]])
    position = {header.word(f"patient {key}", "") for key in ("orientation", "rotation")}
    frame = StirFrame(patient_signs(header), bool(position & STATED_POSITIONS), abs(z) > 1e-3)
    return Grid(tuple(shape.tolist()), np.diag([*frame.to_patient, 1]) @ affine, frame)


def _scales(header: Header, planes: int) -> np.ndarray:
    """Return each plane's scale. `quantification units` is an older key for the same factor."""
    scales = header.numbers("image scaling factor [1]", header.text("image scaling factor", "1"))
    if set(scales) == {1} and header.text("quantification units", "none")[0] in ".0123456789":
        scales = header.numbers("quantification units")
    if len(scales) not in (1, planes):
        raise InputError(f"it has {len(scales)} image scaling factors for {planes} planes")
    return np.broadcast_to(scales, planes)

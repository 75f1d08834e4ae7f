"""Stacking the frames of a PET or CT series into an image.

highdicom's volumes are not used: they refuse rounded pixel sizes, tilted or uneven CT, and copies.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset

from sinobench.errors import InputError, naming
from sinobench.io.grid import Grid, GridImage, allocate
from sinobench.io.images.dicom_frames import (
    Frame,
    frames_of,
    heights_mm,
    is_damaged,
    name_series,
    positions_mm,
    read_file,
    role_of,
)
from sinobench.io.images.study import log, optional, warn_left_out
from sinobench.io.images.suv import scaling_of

GEOMETRY = {"ImagePositionPatient": 3, "ImageOrientationPatient": 6, "PixelSpacing": 2}
SAME_PLACE_MM = 0.01
MAX_CT_GAP_MM = 20


@dataclass(frozen=True, eq=False)
class Stack:
    """A series' rescaled values, in the unit that its header states.

    Attributes:
        planes: A view of the image's values, with one plane for each of `frames`.
    """

    image: GridImage
    planes: np.ndarray
    frames: list[Frame]


def read_pet(files: Sequence[Path]) -> Stack:
    """Read a static PET series as float32. Copies of a slice count once."""
    frames = _read_frames(files, "pet")
    if len({frame.get("SeriesInstanceUID") for frame in frames}) > 1:
        raise InputError("it holds several PET series; give each a folder of its own")
    stacks = _parallel_stacks(frames)
    if len(stacks) == len(frames) > 2:
        raise InputError("its images face different ways, so they are not a stack of slices")
    best = max(stacks, key=len)
    _warn_unused(set(frames) - set(best), "it is not parallel to the PET slices")
    places = _by_place(best)
    if not all(_is_copy(first, other) for first, *others in places for other in others):
        raise InputError(
            "several slices share a position, as in a dynamic or gated series; "
            "export one frame, or the frames' sum"
        )
    frames = [first for first, *_ in places]
    if not _evenly_spaced(frames):
        raise InputError("its slices are not an evenly spaced stack; is a file missing?")
    if len(frames) < (stated := frames[0].number("NumberOfSlices")):
        log.warning("%s has only %d of its %d slices", files[0].parent, len(frames), stated)
    return _stack(frames)


def read_ct(files: Sequence[Path], pet: Grid) -> Stack:
    """Read the series that covers most of the PET, as float32, in evenly spaced slices."""
    frames = _read_frames(files, "ct")
    best = max(_parallel_stacks(frames), key=lambda stack: _ct_rank(stack, pet))
    used = [first for first, *_ in _by_place(best)]
    _warn_unused(set(frames) - set(used), "other CT slices cover the PET as well or better")
    frames = used
    if _evenly_spaced(frames):
        return _stack(frames)

    heights = heights_mm(frames)
    gaps = np.diff(heights)
    if gaps.max() > MAX_CT_GAP_MM:
        raise InputError(f"its slices have a gap of {gaps.max():.0f} mm; are files missing?")
    count = round(np.ptp(heights) / max(np.median(gaps), 0.5)) + 1
    image, planes = allocate(_grid(frames, count), np.float32)
    given = [_rescaled(frame) for frame in frames]
    levels = np.interp(np.linspace(heights[0], heights[-1], count), heights, range(len(frames)))
    for plane, level in zip(planes, levels.tolist(), strict=True):
        below = min(int(level), len(frames) - 2)
        plane[:] = given[below] + (level - below) * (given[below + 1] - given[below])
    return Stack(image, planes, [frames[round(level)] for level in levels])


def _read_frames(files: Sequence[Path], role: str) -> list[Frame]:
    """Return the PET or CT frames, and warn of other files. A damaged PET slice is an error."""
    frames, others = [], []
    for path in files:
        with naming(path.name) if role == "pet" else optional(path):
            if is_damaged(file := read_file(path)):
                raise InputError("it is not a DICOM image, or is cut short")
            if role_of(file) == role:
                frames += _placed_frames(file)
            else:
                others.append(Frame(file))
    _warn_unused(others, f"not a {role.upper()} slice")
    if not frames:
        raise InputError(f"it holds no {role.upper()} slices")
    return frames


def _placed_frames(file: Dataset) -> list[Frame]:
    if not any(kind + "PixelData" in file for kind in ("", "Float", "DoubleFloat")):
        raise EOFError
    frames = frames_of(file)
    for keyword, size in GEOMETRY.items():
        if any(np.array(frame.get(keyword), float).size != size for frame in frames):
            raise InputError(f"it lacks {keyword}")
    return frames


def _parallel_stacks(frames: list[Frame]) -> list[list[Frame]]:
    """Group the frames by series and orientation."""
    stacks: dict[tuple, list[Frame]] = defaultdict(list)
    for frame in frames:
        series, own = frame.text("SeriesInstanceUID"), tuple(frame.get("ImageOrientationPatient"))
        alike = (key for key in stacks if key[0] == series and np.allclose(key[1], own, atol=2e-3))
        stacks[next(alike, (series, own))].append(frame)
    return list(stacks.values())


def _ct_rank(frames: list[Frame], pet: Grid) -> tuple[bool, int, int]:
    """Prefer axial slices, then those that cover most of the PET, to 2 %, then more slices."""
    ends = pet.affine[2, 3] + pet.affine[2, 0] * np.array([-0.5, pet.shape[0] - 0.5])
    covered = np.ptp(positions_mm(frames)[:, 2].clip(*ends)) / np.ptp(ends)
    return abs(frames[0].affine()[2, 0]) > 0.7, round(50 * covered), len(frames)


def _by_place(frames: list[Frame]) -> list[list[Frame]]:
    """Group the frames by position, in order along their normal. Earlier scans come first."""
    frames = sorted(frames, key=lambda frame: frame.text("AcquisitionNumber").zfill(12))
    heights = heights_mm(frames)
    order = heights.argsort()
    starts = np.flatnonzero(np.diff(heights[order]) > SAME_PLACE_MM) + 1
    return [[frames[index] for index in sorted(place)] for place in np.split(order, starts)]


def _warn_unused(unused: Iterable[Frame], reason: str) -> None:
    """Name the first file of each series among the frames."""
    frames = sorted(unused, key=lambda frame: frame.path, reverse=True)
    files = {frame.text("SeriesInstanceUID"): frame.file for frame in frames}
    warn_left_out(map(name_series, files.values()), reason)


def _is_copy(first: Frame, second: Frame) -> bool:
    keywords = ("AcquisitionTime", "FrameReferenceTime", "TriggerTime", "RescaleSlope")
    return (
        first.file is not second.file
        and all(first.get(keyword) == second.get(keyword) for keyword in keywords)
        and np.array_equal(first.stored(), second.stored())
    )


def _evenly_spaced(frames: list[Frame]) -> bool:
    heights = heights_mm(frames)
    even = np.linspace(heights[0], heights[-1], len(heights))
    return len(frames) < 3 or bool(np.abs(heights - even).max() < 0.2 * (even[1] - even[0]))


def _grid(frames: list[Frame], count: int) -> Grid:
    """Return `count` even steps from the first frame to the last. A tilted gantry shears them."""
    for keyword in ("Rows", "Columns", "PixelSpacing"):
        values = np.array([frame.get(keyword) for frame in frames], float)
        if not np.allclose(values, values[0], rtol=5e-4):
            raise InputError(f"its slices differ in {keyword}")
    first = frames[0]
    affine = first.affine()
    if len(frames) > 1:
        offsets, heights = positions_mm(frames) - affine[:3, 3], heights_mm(frames)
        on_axis = np.outer((heights - heights[0]) / np.ptp(heights), offsets[-1])
        if np.abs(offsets - on_axis).max() > float(min(first.get("PixelSpacing"))) / 2:
            raise InputError("its slices are shifted sideways against each other")
        affine[:3, 0] = offsets[-1] / (count - 1)
    else:
        affine[:3, 0] *= float(first.get("SliceThickness") or 1)
    return Grid((count, first.get("Rows"), first.get("Columns")), affine)


def _stack(frames: list[Frame]) -> Stack:
    image, planes = allocate(_grid(frames, len(frames)), np.float32)
    for plane, frame in zip(planes, frames, strict=True):
        plane[:] = _rescaled(frame)
    return Stack(image, planes, frames)


def _rescaled(frame: Frame) -> np.ndarray:
    """Return stored value x slope + intercept, and free the pixels of a single slice's file."""
    with naming(f"the pixel data of {frame.path.name}"):
        scaling = scaling_of(frame)
        values = (frame.stored() * scaling.slope + scaling.intercept).astype(np.float32)
    if not frame.groups:
        frame.file.pop("PixelData", None)
    return values

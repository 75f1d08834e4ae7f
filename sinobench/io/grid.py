"""Voxel grids in patient coordinates, and resampling between them."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from sinobench.errors import InputError
from sinobench.tomography.geometry import Geometry, Slab
from sinobench.tomography.overlap import overlaps

MAX_VOXELS = 1_000_000_000

Signs = tuple[int, int, int]


@dataclass(frozen=True)
class StirFrame:
    """What an Interfile header says of its image's place. STIR works in the scanner's axes.

    Attributes:
        to_patient: The signs that turned STIR's x, y and z into left, posterior and superior.
        has_position: Whether the header states the patient's position that gives those signs.
        has_origin: Whether it states an axial offset. As in STIR, zero is the same as none.
    """

    to_patient: tuple[int, int, int]
    has_position: bool
    has_origin: bool


@dataclass(frozen=True, eq=False)
class Grid:
    """An array's shape, and the (4, 4) affine from an index to the voxel's centre in LPS mm.

    Only an Interfile image has a `stir` frame.
    """

    shape: tuple[int, ...]
    affine: np.ndarray
    stir: StirFrame | None = None

    def __post_init__(self) -> None:
        if min(self.shape) < 1:
            raise InputError("it holds no voxels")
        if np.prod(self.shape, dtype=float) > MAX_VOXELS:
            sizes = " x ".join(map(str, self.shape))
            raise InputError(f"{sizes} voxels are past the limit of {MAX_VOXELS:,}")
        if not np.isfinite(self.affine).all() or np.linalg.matrix_rank(self.affine[:3, :3]) < 3:
            raise InputError("its voxel size or orientation is zero or not a number")

    @property
    def voxel_mm(self) -> tuple[float, float, float]:
        first, second, third = np.linalg.norm(self.affine[:3, :3], axis=0).round(5).tolist()
        return first, second, third

    def index_map(self, other: Grid) -> np.ndarray:
        """Return the (4, 4) matrix from this grid's indices to `other`'s."""
        return np.linalg.solve(other._affine_completed_from(self), self.affine)

    def _affine_completed_from(self, other: Grid) -> np.ndarray:
        """Take from `other` what an Interfile header leaves out, as STIR's projectors do.

        With no patient position, the image shares `other`'s. With no axial offset, it is centred
        on the scanner, and so on `other`, unless that has an offset of its own.
        """
        affine = self.affine.copy()
        if self.stir and not self.stir.has_position:
            # The columns, rows and slices of a scan's grid run along STIR's x, y and -z.
            signs = np.where(other.affine[[0, 1, 2], [2, 1, 0]] < 0, -1, 1) * [1, 1, -1]
            turn = np.multiply(self.stir.to_patient, other.stir.to_patient if other.stir else signs)
            affine[:3] *= turn[:, None]
        if self.stir and not self.stir.has_origin and not (other.stir and other.stir.has_origin):
            affine[2, 3] += _middle_z(other.affine, other.shape) - _middle_z(affine, self.shape)
        return affine


@dataclass(frozen=True, eq=False)
class GridImage:
    """An image whose axes run towards superior, posterior and left."""

    values: np.ndarray
    grid: Grid


def axial_grid(
    geometry: Geometry, slices: int, slice_mm: float, first_mm: float = 0, signs: Signs = (1, 1, 1)
) -> Grid:
    """Return the grid of slices that start at z = `first_mm`, centred on the scanner's axis.

    `signs` turn the directions of the columns, rows and slices into left, posterior and superior.
    """
    size, corner = geometry.pixel_mm, -(geometry.pixels // 2) * geometry.pixel_mm
    affine = [[0, 0, size, corner], [0, size, 0, corner], [slice_mm, 0, 0, first_mm], [0, 0, 0, 1]]
    return Grid((slices, *geometry.image_shape), np.diag([*signs, 1]) @ np.array(affine))


def bed_grid(bed: Slab) -> Grid:
    """Return the grid of a bed position about the origin, as in GATE."""
    return axial_grid(bed, bed.slices, bed.slice_mm, (bed.slice_mm - bed.length_mm) / 2)


def allocate(stored: Grid, dtype: type) -> tuple[GridImage, np.ndarray]:
    """Return a zero image in `Volume`'s orientation, and a view of it in the file's axis order.

    Filling the view reorients the image without a copy. Axes are only swapped and flipped, so an
    oblique image is not resampled.
    """
    cosines = (stored.affine[:3, :3] / np.linalg.norm(stored.affine[:3, :3], axis=0))[::-1]
    order = max(permutations(range(3)), key=lambda axes: np.abs(cosines[range(3), axes]).sum())
    flipped = [axis for axis in range(3) if cosines[axis, order[axis]] < 0]
    shape = tuple(stored.shape[axis] for axis in order)
    affine = stored.affine[:, [*order, 3]]
    for axis in flipped:
        affine[:, 3] += affine[:, axis] * (shape[axis] - 1)
        affine[:, axis] *= -1
    values: np.ndarray = np.zeros(shape, dtype)
    view = np.flip(values, tuple(flipped)).transpose(np.argsort(order))
    return GridImage(values, Grid(shape, affine, stored.stir)), view


def regrid(source: GridImage, target: Grid) -> np.ndarray:
    """Resample to `target`, as float32, with zeros outside the source.

    Parallel grids use the exact mean over each voxel, and others linear interpolation. On the
    same grid, the values are returned unchanged.
    """
    mapping = target.index_map(source.grid)
    if source.grid.shape == target.shape and _close(mapping, np.eye(4), target):
        return source.values

    from scipy import ndimage, sparse

    steps, starts = np.diag(mapping)[:3], mapping[:3, 3]
    if not _close(mapping[:3, :3], np.diag(steps), target):
        return ndimage.affine_transform(
            source.values, mapping, output_shape=target.shape, output=np.float32, order=1,
            mode="grid-constant",
        )  # fmt: skip
    axes = zip(starts, steps, target.shape, source.grid.shape, strict=True)
    weights = [_overlaps(*axis) for axis in axes]
    if source.values.dtype != bool:  # beyond its edge a mask is empty, but an image is unknown
        weights = [axis / axis.sum(axis=1, keepdims=True).clip(min=1e-3) for axis in weights]
    slices, rows, columns = map(sparse.csr_array, weights)
    result = np.zeros(target.shape, np.float32)
    for index, plane in enumerate(result):
        span = slice(slices.indptr[index], slices.indptr[index + 1])
        mixed = np.tensordot(slices.data[span], source.values[slices.indices[span]], axes=1)
        plane[:] = (columns @ (rows @ mixed).T).T
    return result


def fraction_within(source: GridImage, other: Grid) -> float:
    """Estimate the fraction of the source's sum in voxels that overlap `other`."""
    strides = np.maximum(np.array(source.grid.shape) // [256, 32, 32], 1)
    sample = source.values[tuple(slice(None, None, stride) for stride in strides)]
    mapping = source.grid.index_map(other)
    indices = (np.indices(sample.shape).reshape(3, -1).T * strides) @ mapping[:3, :3].T
    indices += mapping[:3, 3]
    reach = np.array(other.shape) / 2 + np.abs(mapping[:3, :3]).sum(axis=1) / 2
    inside = (np.abs(indices - (np.array(other.shape) - 1) / 2) < reach).all(axis=1)
    return float(np.average(inside, weights=sample.ravel() if sample.any() else None))


def _middle_z(affine: np.ndarray, shape: tuple[int, ...]) -> float:
    return float(affine[2, :3] @ (np.array(shape) - 1) / 2 + affine[2, 3])


def _close(first: np.ndarray, second: np.ndarray, grid: Grid) -> bool:
    """Whether two index maps stay within a fiftieth of a voxel across the grid."""
    corner = np.array([*grid.shape, 1])[: len(first)]
    return bool((np.abs(first - second) @ corner).max() < 0.02)


def _overlaps(start: float, step: float, count: int, source_count: int) -> np.ndarray:
    """Return (count, source_count): the fraction of each new cell in each source cell."""
    low = start + step * np.arange(count) + (1 - abs(step)) / 2
    return (overlaps(low, low + abs(step), source_count) / abs(step)).astype(np.float32)

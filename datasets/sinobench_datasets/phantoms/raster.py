"""Paint `SEGMENT` rows on transaxial slices."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numba
import numpy as np

import sinobench
from sinobench_datasets.imaging import axis_mm

TILE = 8  # side, in pixels, of the tiles used to cull shapes
LATTICE = 24  # period of a random field, in knots
FIELDS_MM = (
    100,
    26,
    100,
    26,
    11,
    9,
)  # the knots' spacing: two warps each of x and y, mottle, folds
AXIAL_BLUR_MM = 4.5  # adds in quadrature to the thickness over which a slice averages
MOTTLE_LIMIT = 2.5


@dataclass(frozen=True, eq=False)
class Posture:
    """How a patient lies, and the smooth random fields that make their outlines irregular.

    Attributes:
        placement: The centre's x and y in mm, the roll in radians and the skew along the couch.
        couch: How much the couch widens, flattens and bends the body, per mm.
        knots: (6, LATTICE, LATTICE, LATTICE), one random field for each of `FIELDS_MM`.
        scale: The patient's size on the grid, relative to their shapes.
    """

    placement: np.ndarray
    couch: np.ndarray
    knots: np.ndarray
    scale: float = 1.0

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Posture:
        return cls(
            rng.normal(size=4).clip(-2, 2) * (8, 15, 0.05, 0.012),
            rng.uniform((-0.3, 0, -0.4), (1.5, 1.2, 0.5)) / 1000,
            rng.normal(size=(len(FIELDS_MM), *(LATTICE,) * 3)).astype(np.float32),
        )

    def coordinates(self, x_mm: np.ndarray, y_mm: np.ndarray, z_mm: np.ndarray) -> list[np.ndarray]:
        """Return the body's x and y, mottle and folds on a grid, each (slices, rows, columns)."""
        centre_x, centre_y, roll, skew = self.placement
        widening, flattening, sag = self.couch
        across = x_mm - centre_x - skew * (z_mm[:, None, None] - 300)
        down = y_mm[:, None] - centre_y
        x = math.cos(roll) * across + math.sin(roll) * down
        y = math.cos(roll) * down - math.sin(roll) * across
        coarse_x, fine_x, coarse_y, fine_y, *textures = (
            _basis(y_mm / mm) @ np.tensordot(_basis(z_mm / mm), knots, 1) @ _basis(x_mm / mm).T
            for knots, mm in zip(self.knots, FIELDS_MM, strict=True)
        )
        return [
            x * np.exp(-widening * y) + (5.5 * coarse_x + 1.3 * fine_x),
            y + flattening * np.maximum(y, 0) ** 2 + sag * x**2 + (5.5 * coarse_y + 1.3 * fine_y),
            *(texture.clip(-MOTTLE_LIMIT, MOTTLE_LIMIT) for texture in textures),
        ]


def rasterise(
    rows: np.ndarray,
    posture: Posture,
    z_mm: np.ndarray,
    geometry: sinobench.Geometry,
    slice_mm: float,
    shift_mm: Iterable[float] = (0, 0, 0),
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return unblurred activity, attenuation and lesion mask, each (slices, pixels, pixels).

    `z_mm` are heights among the shapes. `shift_mm` moves the patient along x, y and z.
    """
    axis, pixel_mm = axis_mm(geometry) / posture.scale, geometry.pixel_mm / posture.scale
    x_mm, y_mm, z_mm = (mm - shift for mm, shift in zip((axis, axis, z_mm), shift_mm, strict=True))
    voxel_mm = pixel_mm, pixel_mm, thickness_mm(slice_mm) / posture.scale
    boxes = bounding_boxes(rows, max(voxel_mm))
    painted = np.zeros((3, len(z_mm), *geometry.image_shape), np.float32)
    planes = zip(z_mm, *posture.coordinates(x_mm, y_mm, z_mm), strict=True)
    for index, (z, *fields) in enumerate(planes):
        near = (boxes[:, 2] < z) & (z < boxes[:, 5])
        painted[:, index] = _paint(rows[near], boxes[near], z, *fields, voxel_mm)
    return painted[0], painted[1], painted[2] > 0.5


def thickness_mm(slice_mm: float) -> float:
    """Return the length over which slices this far apart average."""
    return math.hypot(slice_mm, AXIAL_BLUR_MM)


def bounding_boxes(rows: np.ndarray, margin_mm: float) -> np.ndarray:
    """Return (rows, 6): the least x, y and z that each row can reach, then the greatest."""
    margin = (MOTTLE_LIMIT * rows["rough_mm"] + margin_mm)[:, None]
    centres, radii = rows["ends"][..., :3], rows["ends"][..., 3:]
    return np.hstack([(centres - radii).min(1) - margin, (centres + radii).max(1) + margin])


def _basis(positions: np.ndarray) -> np.ndarray:
    """Return the weights of a field's knots at positions in knots. The field has unit variance."""
    offset = (positions[:, None] - np.arange(LATTICE)) % LATTICE
    distance = np.minimum(offset, LATTICE - offset)
    weights = np.exp(-1.2 * distance**2) * (distance < 4)
    return (weights / np.linalg.norm(weights, axis=1, keepdims=True)).astype(np.float32)


@numba.njit(cache=True, error_model="numpy", inline="always")
def _coverage(
    row: np.void, x: float, y: float, z: float, grow_mm: float, voxel_mm: tuple[float, ...]
) -> float:
    """Return the fraction of the voxel at (x, y, z) inside a segment grown by `grow_mm`."""
    a, b = row["ends"][0], row["ends"][1]
    point = (x, y, z)
    along, length = 0.0, 1e-12
    for axis in range(3):  # the nearest point of the axis, with distances counted in radii
        step = (b[axis] - a[axis]) / (a[axis + 3] + b[axis + 3]) ** 2
        along += step * (point[axis] - a[axis])
        length += step * (b[axis] - a[axis])
    t = min(max(along / length, 0.0), 1.0)

    squares = fourths = slope = blur = 1e-12
    for axis in range(3):
        inverse = 1 / (a[axis + 3] + t * (b[axis + 3] - a[axis + 3]))
        u2 = ((point[axis] - a[axis] - t * (b[axis] - a[axis])) * inverse) ** 2
        squares += u2
        fourths += u2**2
        slope += u2 * inverse**2
        blur += u2 * (inverse * voxel_mm[axis]) ** 2
    level = math.sqrt(squares + row["square"] * (math.sqrt(fourths) - squares))  # 1 on the surface
    depth = (1 - level) * math.sqrt(squares) + grow_mm * math.sqrt(slope)
    return min(max(0.5 + depth / math.sqrt(blur), 0.0), 1.0)


@numba.njit(cache=True, error_model="numpy")
def _paint(
    rows: np.ndarray,
    boxes: np.ndarray,
    z: float,
    x: np.ndarray,
    y: np.ndarray,
    mottle: np.ndarray,
    folds: np.ndarray,
    voxel_mm: tuple[float, ...],
) -> np.ndarray:
    """Return activity, attenuation and lesion fraction at the pixels (x, y, z)."""
    pixels = len(x)
    out = np.zeros((3, pixels, pixels))
    regions = np.zeros((3, pixels, pixels))
    regions[0] = 1
    for top in range(0, pixels, TILE):
        for left in range(0, pixels, TILE):
            bottom, right = min(top + TILE, pixels), min(left + TILE, pixels)
            xs, ys = x[top:bottom, left:right], y[top:bottom, left:right]
            x_low, x_high, y_low, y_high = xs.min(), xs.max(), ys.min(), ys.max()
            for index in range(len(rows)):
                row, box = rows[index], boxes[index]
                if box[0] > x_high or box[3] < x_low or box[1] > y_high or box[4] < y_low:
                    continue
                for i in range(top, bottom):
                    for j in range(left, right):
                        weight = regions[row["within"], i, j]
                        if not (weight and box[0] < x[i, j] < box[3] and box[1] < y[i, j] < box[4]):
                            continue
                        grow_mm = row["rough_mm"] * folds[i, j]
                        weight *= _coverage(row, x[i, j], y[i, j], z, grow_mm, voxel_mm)
                        if not weight:
                            continue
                        suv = row["suv"] * math.exp(row["mottle"] * mottle[i, j])
                        out[0, i, j] += weight * (suv - out[0, i, j])
                        out[1, i, j] += weight * (row["attenuation"] - out[1, i, j])
                        out[2, i, j] = max(out[2, i, j], weight * row["lesion"])
                        regions[row["adds_to"], i, j] = max(regions[row["adds_to"], i, j], weight)
    return out

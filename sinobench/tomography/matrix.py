"""The system matrix. Its weights are defined here; the CPU and CUDA products only apply them."""

from dataclasses import dataclass
from functools import lru_cache

import numba
import numpy as np
from scipy.linalg import toeplitz
from scipy.sparse import csr_array, eye_array, kron
from scipy.special import ive

from sinobench.tomography.binning import FWHM_PER_SIGMA
from sinobench.tomography.geometry import Geometry

ALL = slice(None)
LEAST_BLUR = 1e-3  # of a Gaussian's peak; smaller weights are left out
TILE = 64
PIXEL_TILE = (8, 8)  # rows x columns
LINE_TILE = (4, 16)  # views x bins


@dataclass(frozen=True, eq=False)
class Layout:
    """Where each cell of a 2D grid sits in a vector of `size` entries.

    Cells are kept in tiles of 64, and tiles in Z order. Neighbours in the vector then meet
    nearly the same entries on the other side of the matrix, which every back end relies on.
    """

    shape: tuple[int, int]
    places: np.ndarray
    size: int

    @classmethod
    @lru_cache(maxsize=32)
    def tiled(cls, shape: tuple[int, int], tile: tuple[int, int]) -> Layout:
        (down, across), (row, column) = np.divmod(np.indices(shape), np.reshape(tile, (2, 1, 1)))
        z_order = sum(((down >> i & 1) * 2 + (across >> i & 1)) << 2 * i for i in range(12))
        tiles, rank = np.unique(z_order, return_inverse=True)
        places = rank.reshape(shape) * TILE + row * tile[1] + column
        return cls(shape, places.ravel(), len(tiles) * TILE)


def layouts(geometry: Geometry, views: slice = ALL) -> tuple[Layout, Layout]:
    """Return the layouts of an image's pixels and of some views' lines."""
    return (
        Layout.tiled(geometry.image_shape, PIXEL_TILE),
        Layout.tiled((len(range(geometry.views)[views]), geometry.bins), LINE_TILE),
    )


def field_of_view(pixels: int) -> np.ndarray:
    """The inscribed circle as a boolean image, centred on pixel `pixels // 2`."""
    y, x = np.indices((pixels, pixels)) - pixels // 2
    return x**2 + y**2 <= (pixels // 2) ** 2


def coordinates_mm(geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's x, along the columns, and y, from back to front."""
    rows, columns = np.indices(geometry.image_shape) - geometry.pixels // 2
    return columns * geometry.pixel_mm, -rows * geometry.pixel_mm


def sub_samples(count: int) -> np.ndarray:
    """Return the centres of `count` equal parts of a cell of width 1 about 0."""
    return (np.arange(count) + 0.5) / count - 0.5


def blur_matrix(size: int, sigma: float) -> csr_array:
    """Return the discrete Gaussian, whose variance is exact even for a sigma under one cell."""
    kernel = ive(np.arange(size), sigma**2)
    kernel[kernel < LEAST_BLUR * kernel[0]] = 0
    return csr_array(toeplitz(kernel / (2 * kernel.sum() - kernel[0])).astype(np.float32))


def line_blur(geometry: Geometry, blur_mm: float, views: slice = ALL) -> csr_array:
    """Return the (lines, lines) matrix of a Gaussian of this FWHM along the bins."""
    lines = layouts(geometry, views)[1]
    along_bins = blur_matrix(geometry.bins, blur_mm / FWHM_PER_SIGMA / geometry.pixel_mm)
    blur = kron(eye_array(lines.shape[0], dtype=np.float32), along_bins, "coo")
    indices = tuple(lines.places[index].astype(np.int32) for index in blur.coords)
    return csr_array((blur.data, indices), (lines.size,) * 2)


def system_matrix(
    geometry: Geometry,
    oversample: int = 1,
    views: slice = ALL,
    blur_mm: float = 0.0,
    region: np.ndarray | None = None,
) -> csr_array:
    """The (lines, pixels) matrix of line integrals in pixel units, in the order of `layouts`.

    Joseph's method: a line at angle theta that passes a pixel's centre at distance d weighs it

        max(0, 1 - d / c) / c,    c = max(|cos theta|, |sin theta|).

    With `oversample` = k, each pixel is split into k x k equal ones and each bin is the mean of
    k lines across its width: the same method on a grid k times as fine. `views` selects the rows.
    `blur_mm` is the FWHM of a Gaussian along the bins. `region` is a boolean image of the pixels
    that are weighed, by default the field of view.
    """
    pixels, lines = layouts(geometry, views)
    inside = np.flatnonzero(field_of_view(geometry.pixels) if region is None else region)
    inside = inside[np.argsort(pixels.places[inside])]
    y, x = np.subtract(np.divmod(inside, geometry.pixels), geometry.pixels // 2)

    theta = np.arange(geometry.views)[views] * np.pi / geometry.views
    cos, sin = np.cos(theta), np.sin(theta)
    steps = sub_samples(oversample)
    dx, dy, ds = np.reshape(np.meshgrid(steps, steps, steps), (3, -1))
    offsets = np.outer(cos, dx) - np.outer(sin, dy) + ds
    width = np.maximum(abs(cos), abs(sin)) / oversample

    places = lines.places.reshape(lines.shape)
    counts, rows, weights = _weigh(x, y, cos, sin, offsets, width, places)
    starts = np.zeros(pixels.size + 1, np.int32)
    starts[pixels.places[inside] + 1] = counts
    transpose = csr_array(
        (weights, rows, starts.cumsum(dtype=np.int32)), shape=(pixels.size, lines.size)
    )
    return (transpose @ line_blur(geometry, blur_mm, views) if blur_mm else transpose).T.tocsr()


@numba.njit(cache=True, error_model="numpy")
def _weigh(
    x: np.ndarray,
    y: np.ndarray,
    cos: np.ndarray,
    sin: np.ndarray,
    offsets: np.ndarray,
    width: np.ndarray,
    places: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each pixel in turn: how many lines meet it, which ones, and their weights."""
    views, bins = places.shape
    reach = width + np.array([offset.max() for offset in offsets]) - 1e-6
    most = len(x) * int(np.ceil(2 * reach).sum())
    counts = np.zeros(len(x), np.int32)
    rows, weights = np.empty(most, np.int32), np.empty(most, np.float32)
    n = 0
    for pixel in range(len(x)):
        first = n
        for view in range(views):
            centre = bins // 2 + x[pixel] * cos[view] - y[pixel] * sin[view]
            low, high = int(np.ceil(centre - reach[view])), int(np.ceil(centre + reach[view]))
            for line in range(max(low, 0), min(high, bins)):
                total = 0.0
                for part in range(offsets.shape[1]):
                    total += max(0.0, width[view] - abs(centre + offsets[view, part] - line))
                rows[n] = places[view, line]
                weights[n] = total / (width[view] ** 2 * offsets.shape[1])
                n += 1
        counts[pixel] = n - first
    return counts, rows[:n], weights[:n]

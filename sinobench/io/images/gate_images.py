"""The images that were given to GATE, and where it put them."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from sinobench.errors import InputError, naming
from sinobench.io.grid import Grid, GridImage
from sinobench.io.images.image_files import files_of, is_image_file, read_image_file
from sinobench.io.images.metaimage import data_file, is_metaimage, read_metaimage


def is_gate_image(path: Path) -> bool:
    """Whether the name is that of a NIfTI, Interfile or MetaImage image."""
    return is_image_file(path) or is_metaimage(path)


def gate_image_files(path: Path, role: str = "pet") -> tuple[Path, ...]:
    """Return an image file, followed by any other file that its voxels depend on."""
    with suppress(InputError, OSError):  # reading the image reports the cause
        return (path, data_file(path)) if is_metaimage(path) else files_of(path, role)
    return (path,)


def read_any_image(path: Path, role: str) -> GridImage:
    """Read a NIfTI, Interfile or MetaImage image."""
    return read_metaimage(path, role) if is_metaimage(path) else read_image_file(path, role)


def read_gate_image(path: Path, role: str, centred: bool = False) -> GridImage:
    """Read an image. If `centred`, put its middle on the origin, as GATE does by default."""
    with naming(path):
        image = read_any_image(path, role)
    return moved(image, centring_mm(image.grid)) if centred else image


def centring_mm(grid: Grid) -> np.ndarray:
    """Return the shift that puts a grid's middle on the origin."""
    return np.asarray(-grid.affine[:3] @ [*np.subtract(grid.shape, 1) / 2, 1])


def moved(image: GridImage, shift_mm: np.ndarray) -> GridImage:
    if not shift_mm.any():
        return image
    affine = image.grid.affine.copy()
    affine[:3, 3] += shift_mm
    return GridImage(image.values, Grid(image.grid.shape, affine))


def misses_origin(grid: Grid) -> bool:
    """Whether the origin lies outside an image or in a corner, so it is no scanner's centre."""
    index = np.linalg.solve(grid.affine, [0, 0, 0, 1])[:3]
    to_edge = np.minimum(index, np.subtract(grid.shape, 1) - index)
    return not grid.stir and bool((to_edge < -0.5).any() or (to_edge < 0.5).all())

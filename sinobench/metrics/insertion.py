"""Inserting small lesions into a subject, and reading an image where they lie.

A site is a lesion's centre, as (slice, row, column) indices into the scored slices.
"""

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial import KDTree
from torch import Tensor

from sinobench.acquisition.noise import seed_from
from sinobench.acquisition.subject import Subject

CANDIDATES = 500  # in each slice; enough to fill it with sites 30 mm apart


def site_in_each_slice(subject: Subject, seed: int, depth_mm: float) -> np.ndarray:
    """Return (sites, 3): a random site in each slice that has pixels `depth_mm` inside the body."""
    return _candidates(subject, seed, depth_mm, 1)


def sites_apart(subject: Subject, seed: int, depth_mm: float, apart_mm: float) -> np.ndarray:
    """Return (sites, 3): random sites that fill the body, over `apart_mm` apart in 3D."""
    candidates = _candidates(subject, seed, depth_mm, CANDIDATES)
    voxels = np.column_stack([subject.scored[candidates[:, 0]], candidates[:, 1:]])
    points_mm = voxels * voxel_mm(subject)
    tree, free, chosen = KDTree(points_mm), np.ones(len(candidates), bool), []
    for index, point in enumerate(points_mm):
        if free[index]:
            chosen.append(index)
            free[tree.query_ball_point(point, apart_mm)] = False
    return candidates[chosen]


def _candidates(subject: Subject, seed: int, depth_mm: float, count: int) -> np.ndarray:
    """Draw up to `count` sites in each slice, and return them all in random order.

    Each pixel has a random priority, so the choice survives a rounding error in the outline.
    """
    sites, priorities = [], []
    for place, body in enumerate(subject.body.cpu().numpy()):
        deep = ndimage.distance_transform_edt(body, sampling=subject.geometry.pixel_mm) >= depth_mm
        rng = np.random.default_rng(seed_from(seed, int(subject.scored[place])))
        draws = rng.random(body.shape)[deep]
        first = np.argsort(-draws)[:count]
        sites.append(np.insert(np.argwhere(deep)[first], 0, place, axis=1))
        priorities.append(draws[first])
    return np.concatenate(sites)[np.argsort(-np.concatenate(priorities))]


def voxel_mm(subject: Subject) -> tuple[float, float, float]:
    return subject.volume.voxel_mm[0], subject.geometry.pixel_mm, subject.geometry.pixel_mm


def distances_mm(spacing_mm: tuple[float, ...], reach_mm: float, split: int = 1) -> np.ndarray:
    """Return the distance from the middle of a block of voxels that covers a sphere of `reach_mm`.

    The block has an odd number of voxels along each axis, each sampled `split` times.
    """
    counts = (split * (2 * round(reach_mm / mm) + 1) for mm in spacing_mm)
    axes = (
        (np.arange(n) - (n - 1) / 2) * mm / split for n, mm in zip(counts, spacing_mm, strict=True)
    )
    return np.linalg.norm(np.meshgrid(*axes, indexing="ij"), axis=0)


def lesions_at(
    subject: Subject, sites: np.ndarray, shape: np.ndarray, levels: np.ndarray
) -> Tensor:
    """Return `shape` times each level at each site, shaped like `subject.activity`.

    `shape` is (slices, rows, columns), each odd. What falls outside the volume is left out.
    """
    added = np.zeros(subject.activity.shape, np.float32)
    offsets = np.argwhere(shape) - np.array(shape.shape) // 2
    voxels = np.column_stack([subject.scored[sites[:, 0]], sites[:, 1:]])[:, None] + offsets
    inside = ((voxels >= 0) & (voxels < added.shape)).all(axis=2)
    np.add.at(added, tuple(voxels[inside].T), np.outer(levels, shape[shape > 0])[inside])
    return torch.from_numpy(added)


def read_at(image: Tensor, sites: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return (sites, ...): the weighted sums of the pixels round each site, in its own slice.

    `weights` is (..., side, side), with an odd side. Past the image's edge, the edge repeats.
    """
    offsets = np.arange(weights.shape[-1]) - weights.shape[-1] // 2
    slices, rows, columns = sites.T[..., None, None]
    rows, columns = (
        index.clip(0, image.shape[-1] - 1) for index in (rows + offsets[:, None], columns + offsets)
    )
    windows = image.cpu().numpy()[slices, rows, columns].astype(float)
    return np.einsum("sij,...ij->s...", windows, weights)

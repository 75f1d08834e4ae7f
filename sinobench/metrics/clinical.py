"""Lesion metrics: errors of SUV, false hot spots, and the response to an inserted lesion."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from sinobench.contract.metric import Outcome
from sinobench.metrics.insertion import (
    distances_mm,
    lesions_at,
    read_at,
    site_in_each_slice,
    sites_apart,
    voxel_mm,
)

HOT_RATIO = 1.5
HOT_REACH_MM = 10.0
HOT_AREA_MM2 = 40.0

LESION_DIAMETER_MM = 15.0
LESION_CONTRAST = 4.0
LESION_DEPTH_MM = 15.0
LESIONS_APART_MM = 60.0


def suvmax_bias(outcome: Outcome) -> Tensor:
    return _lesion_errors(outcome, torch.max)


def suvmax_error(outcome: Outcome) -> Tensor:
    return suvmax_bias(outcome).abs()


def suvmean_bias(outcome: Outcome) -> Tensor:
    return _lesion_errors(outcome, torch.mean)


def suvmean_error(outcome: Outcome) -> Tensor:
    return suvmean_bias(outcome).abs()


def _lesion_errors(outcome: Outcome, measure: Callable[[Tensor], Tensor]) -> Tensor:
    """For each lesion with any activity, the error of a measure over its voxels, in per cent."""
    pairs = [
        (float(measure(outcome.image[voxels])), float(measure(outcome.truth[voxels])))
        for voxels in outcome.subject.lesions
    ]
    return torch.tensor([100 * (found / true - 1) for found, true in pairs if true > 0])


def hot_spots(outcome: Outcome) -> Tensor:
    """For each slice, the patches of at least 40 mm^2 that are far hotter than anything near.

    A pixel is hot if it passes the tissue level plus 1.5 times the highest true value within
    10 mm along rows and columns. Pixels that touch, even at a corner, are one patch.
    """
    pixel_mm, level = outcome.subject.geometry.pixel_mm, outcome.subject.tissue_level
    window = 2 * round(HOT_REACH_MM / pixel_mm) + 1

    def count(image: np.ndarray, truth: np.ndarray) -> int:
        if not (image > level + HOT_RATIO * truth).any():  # the usual case, and far quicker
            return 0
        hot = image > level + HOT_RATIO * ndimage.maximum_filter(truth, window)
        patches, _ = ndimage.label(hot, np.ones((3, 3)))
        return int((np.bincount(patches[hot]) * pixel_mm**2 >= HOT_AREA_MM2).sum())

    images, truths = outcome.image.cpu().numpy(), outcome.truth.cpu().numpy()
    return torch.tensor(list(map(count, images, truths, strict=True)), dtype=torch.float64)


def lesion_response(outcome: Outcome) -> Tensor | None:
    """For each inserted lesion, the image's rise in its central slice, over the true rise.

    In 2D each slice gets a disc, and in 3D the body is filled with spheres. Each raises the
    activity under it fourfold. Cold surroundings count as being at the tissue level.
    """
    if outcome.rerun is None:
        return None
    subject, radius_mm = outcome.subject, LESION_DIAMETER_MM / 2
    sphere = distances_mm(voxel_mm(subject), radius_mm) <= radius_mm
    disc = sphere[len(sphere) // 2]
    if subject.geometry.length_mm:
        shape, sites = sphere, sites_apart(subject, outcome.seed, LESION_DEPTH_MM, LESIONS_APART_MM)
    else:
        shape, sites = disc[None], site_in_each_slice(subject, outcome.seed, LESION_DEPTH_MM)
    if not len(sites):
        return None
    mean = disc / disc.sum()
    levels = (LESION_CONTRAST - 1) * read_at(outcome.truth, sites, mean).clip(subject.tissue_level)
    rise = outcome.rerun(lesions_at(subject, sites, shape, levels), 0) - outcome.image
    return torch.from_numpy(read_at(rise, sites, mean) / levels)

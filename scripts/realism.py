"""Compare the texture, contrast and hot spots of real scans with those of the phantoms.

    python scripts/realism.py SCAN...

Each scan is a whole-body PET in SUV, in any form that `sinobench.load_volume` reads. It is put on
the standard grid. The phantoms run from thigh to neck, and belong to no split.
"""

import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import ndimage

import sinobench
from sinobench.acquisition.subject import Subject
from sinobench_datasets.phantoms.generate import whole_body

GRID = sinobench.Geometry()
PHANTOMS = 12
BELOW_THE_HEAD = 0.8  # of a phantom's length
BODY_SUV, HOT_SUV = 0.15, 4.0
SCALES_MM = (0, 4, 8, 16)  # the standard deviations of the Gaussians that separate the bands

Figures = Iterator[tuple[str, float]]


def smoothed(images: np.ndarray, sigma_mm: float) -> np.ndarray:
    return ndimage.gaussian_filter(images, sigma_mm / GRID.pixel_mm, axes=(1, 2))


def depth_mm(images: np.ndarray) -> np.ndarray:
    """Return each pixel's distance from the skin in its slice: positive inside the body."""
    bodies = map(ndimage.binary_fill_holes, np.minimum(images, smoothed(images, 5)) > BODY_SUV)
    distance = ndimage.distance_transform_edt
    return GRID.pixel_mm * np.array([distance(body) - distance(~body) for body in bodies])


def texture(images: np.ndarray, interior: np.ndarray) -> Figures:
    """Measure detail relative to the local mean. Clipping keeps organs' edges from dominating."""
    levels = [smoothed(images, mm) + 1e-6 for mm in SCALES_MM]
    for index, mm in enumerate(SCALES_MM[1:]):
        band = levels[index] / levels[index + 1] - 1
        yield f"Detail from {SCALES_MM[index]} to {mm} mm, %", 148 * np.median(abs(band[interior]))
    fine = (levels[0] / levels[1] - 1).clip(-0.3, 0.3)
    for name, low, high in [("fat and muscle", 0, 0.8), ("liver and blood", 1.5, 3)]:
        tissue = interior & (low < levels[2]) & (levels[2] < high)
        yield f"Finest detail in {name}, %", 148 * np.median(abs(fine[tissue]))
    steps = {"pixel": (2, 1), "slice": (0, 1), "slice but one": (0, 2)}
    for name, (axis, step) in steps.items():
        both = interior & np.roll(interior, step, axis)
        pairs = fine[both], np.roll(fine, step, axis)[both]
        yield f"Its correlation with the next {name}", np.corrcoef(*pairs)[0, 1]


def contrast(images: np.ndarray, depth: np.ndarray) -> Figures:
    for centile in (5, 25, 50, 75, 95, 99):
        yield f"SUV in the body, centile {centile}", np.percentile(images[depth > 0], centile)
    for near, far in [(0, 5), (5, 10), (10, 20), (20, 50), (50, 100)]:
        shell = (near < -depth) & (-depth <= far)
        yield f"SUV {near} to {far} mm outside it", images[shell].mean()
    slope = np.hypot(*np.gradient(images, GRID.pixel_mm, axis=(1, 2)))
    skin, under = (depth > 0) & (depth < 5), (depth > 5) & (depth < 15)
    yield "Width of the skin's edge, mm", np.median(images[under]) / np.median(slope[skin])


def hot_spots(images: np.ndarray, slice_mm: float) -> Figures:
    """Measure each local maximum above SUV 4 by the connected voxels above half of it."""
    peaks = np.argwhere((images > HOT_SUV) & (images == ndimage.maximum_filter(images, 5)))
    diameters, ratios = [], []
    for peak in peaks:
        corner = np.maximum(peak - 10, 0)
        box = images[tuple(map(slice, corner, peak + 11, strict=True))]
        centre = tuple(peak - corner)
        labels, _ = ndimage.label(box > box[centre] / 2)
        spot = box[labels == labels[centre]]
        if spot.max() == box[centre]:
            diameters.append(np.cbrt(6 / np.pi * spot.size * slice_mm * GRID.pixel_mm**2))
            ratios.append(spot.max() / spot.mean())
    yield "Hot spots a metre", 1000 * len(ratios) / (len(images) * slice_mm)
    yield "Their median diameter, mm", np.median(diameters)
    yield "Their median peak over mean", np.median(ratios)


def figures(volume: sinobench.Volume, share: float = 1) -> dict[str, float]:
    """Measure the lowest `share` of a volume's slices."""
    subject = Subject.prepare("scan", volume, GRID)
    images = subject.activity.numpy()[subject.active[: round(share * len(subject.active))]]
    depth = depth_mm(images)
    return {
        name: float(value)
        for group in (
            texture(images, depth > 15),
            contrast(images, depth),
            hot_spots(images, volume.voxel_mm[0]),
        )
        for name, value in group
    }


def main(paths: list[str]) -> None:
    phantoms = [figures(whole_body(seed, GRID), BELOW_THE_HEAD) for seed in range(PHANTOMS)]
    table = pd.DataFrame(phantoms).agg(["median", "min", "max"]).T.add_prefix("phantoms' ")
    for path in paths:
        table[path] = pd.Series(figures(sinobench.load_volume(path)))
    print(table.to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main(sys.argv[1:])

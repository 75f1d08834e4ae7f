"""Generate a training study. These vary far more than the test patients do."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import ndimage

import sinobench
from sinobench_datasets.imaging import blurred
from sinobench_datasets.phantoms.body import draw_body
from sinobench_datasets.phantoms.patient import (
    CALF,
    FOREHEAD,
    THIGH,
    Patient,
    Slices,
    draw_metastases,
    in_field_of_view,
    scan_patient,
)
from sinobench_datasets.phantoms.raster import Posture
from sinobench_datasets.phantoms.scanner import mask_fov
from sinobench_datasets.phantoms.shapes import crossing, knot_at, log_uniform
from sinobench_datasets.phantoms.uptake import Uptake, draw_lesions, draw_uptake

SLICES, SLICE_MM = 16, (2.0, 6.5)
INJECTION_SUV = (100, 5000)
ADULT_WIDTH_MM = 420.0
SMALLEST_SCALE = 0.25

# The chance of each variation.
SOURCES_IN_AIR = 0.03
PSMA = 0.12
LONE_LEG = 0.06
LOWER_LEGS = 0.1
HEALTHY = 0.2
CHILD = 0.06
SHRUNK_TO_FIT = 0.6  # on a grid too small for an adult
OFF_CENTRE = 0.2
CROPPED = 0.12
INJECTION = 0.05


def training_study(rng: np.random.Generator, geometry: sinobench.Geometry) -> sinobench.Volume:
    slices = Slices.of(geometry, 0, log_uniform(rng, *SLICE_MM), SLICES)
    if rng.random() < SOURCES_IN_AIR:
        return sources_in_air(rng, slices, geometry)
    patient, centre_mm = _draw_patient(rng, slices, geometry)
    volume = scan_patient(rng, patient, replace(slices, centre_mm=centre_mm), geometry)
    if rng.random() < INJECTION:
        volume = with_injection_site(rng, volume, geometry)
    return cropped(rng, volume, geometry) if rng.random() < CROPPED else volume


def _draw_patient(
    rng: np.random.Generator, slices: Slices, geometry: sinobench.Geometry
) -> tuple[Patient, float]:
    """Draw a patient, and the height on which the slices are centred."""
    body = draw_body(rng)
    uptake = draw_uptake(rng, body, psma=rng.random() < PSMA)
    heights = (CALF, THIGH) if rng.random() < LOWER_LEGS else (THIGH, FOREHEAD)
    if lone_leg := rng.random() < LONE_LEG:
        uptake, heights = _one_leg(uptake, int(rng.choice([-1, 1]))), (CALF, THIGH + 100)
    centre_mm = body.stature * rng.uniform(*heights)

    width_mm = geometry.pixels * geometry.pixel_mm
    posture = replace(Posture.draw(rng), scale=_draw_scale(rng, width_mm))
    if lone_leg or width_mm / posture.scale < ADULT_WIDTH_MM:
        x, y = _point_in_body(rng, uptake, centre_mm)
        posture = replace(posture, placement=np.array([-x, -y, 0, 0]))
    elif rng.random() < OFF_CENTRE:
        shift_mm = width_mm / posture.scale * rng.uniform(-0.15, 0.15, 2)
        posture = replace(posture, placement=posture.placement + np.append(shift_mm, (0, 0)))

    lesions = []
    if rng.random() >= HEALTHY:
        reach_mm = 0.4 * SLICES * slices.slice_mm / posture.scale
        offsets_mm = rng.uniform(-reach_mm, reach_mm, rng.choice([1, 1, 2, 3, 4, 8]))
        lesions = draw_lesions(rng, uptake, centre_mm + offsets_mm)
        if geometry.length_mm:
            lesions += draw_metastases(rng, uptake, body.stature, centre_mm)
    return Patient(uptake, lesions, posture), centre_mm


def _one_leg(uptake: Uptake, side: int) -> Uptake:
    """Keep the left (1) or right (-1) leg alone."""
    centres = uptake.healthy["ends"][..., :3].mean(axis=1)
    kept = (side * centres[:, 0] > 30) & (centres[:, 2] < -60)
    return replace(uptake, healthy=uptake.healthy[kept], tissues=uptake.tissues[kept])


def _draw_scale(rng: np.random.Generator, width_mm: float) -> float:
    """Draw the patient's size relative to an adult, for a field of view of this width."""
    if width_mm < ADULT_WIDTH_MM and rng.random() < SHRUNK_TO_FIT:
        return max(width_mm / ADULT_WIDTH_MM * rng.uniform(0.65, 1), SMALLEST_SCALE)
    return rng.uniform(0.55, 0.9) if rng.random() < CHILD else 1.0


def _point_in_body(rng: np.random.Generator, uptake: Uptake, z_mm: float) -> np.ndarray:
    """Draw the x and y of a point inside the skin at a height."""
    skin = uptake.healthy[uptake.tissues == "skin"]
    if not (cut := skin[crossing(skin, z_mm)]).size:
        return np.zeros(2)
    knot = knot_at(cut[rng.integers(len(cut))], z_mm)
    return knot[:2] + knot[3:5] * rng.uniform(-0.5, 0.5, 2)


def sources_in_air(
    rng: np.random.Generator, slices: Slices, geometry: sinobench.Geometry
) -> sinobench.Volume:
    """Generate points, spheres and rods along the axis, with no body and no attenuation."""
    shape, mm = (slices.count, *geometry.image_shape), geometry.pixel_mm
    voxel_mm, activity = (slices.slice_mm, mm, mm), np.zeros(shape, np.float32)
    for _ in range(rng.integers(1, 9)):
        row, column = geometry.pixels // 2 + geometry.pixels * rng.uniform(-0.3, 0.3, 2)
        radius_mm = mm * log_uniform(rng, 0.4, max(geometry.pixels / 20, 1))
        spacing_mm = (0, mm, mm) if rng.random() < 0.3 else voxel_mm  # a rod, or a sphere
        distance_mm = _distance_mm(shape, (rng.integers(slices.count), row, column), spacing_mm)
        activity += log_uniform(rng, 5, 100) * (0.5 + (radius_mm - distance_mm) / mm).clip(0, 1)
    if rng.random() < 0.6:
        activity = blurred(activity, rng.uniform(1, 2) * mm, mm)
    stacks = activity, np.zeros(shape, bool), np.zeros(shape, np.float32)
    return in_field_of_view(*stacks, slice_mm=slices.slice_mm, geometry=geometry)


def with_injection_site(
    rng: np.random.Generator, volume: sinobench.Volume, geometry: sinobench.Geometry
) -> sinobench.Volume:
    """Add a very hot spot at the skin, most often far to one side, where the arms are."""
    assert volume.attenuation is not None
    body = volume.attenuation > sinobench.WATER_PER_MM / 8
    skin = np.argwhere(body & ~ndimage.binary_erosion(body, np.ones((1, 3, 3))))
    if not len(skin):
        return volume
    site = max(rng.choice(skin, 4), key=lambda voxel: abs(voxel[2] - geometry.pixels // 2))
    sigma_mm = rng.uniform(2, 4.5)
    distance_mm = _distance_mm(body.shape, site + rng.uniform(-0.5, 0.5, 3), volume.voxel_mm)
    exponent = 0.5 * (distance_mm**2 - distance_mm.min() ** 2) / sigma_mm**2
    spot = log_uniform(rng, *INJECTION_SUV) * np.exp(-exponent) * (exponent < 20)
    return replace(volume, activity=volume.activity + mask_fov(spot, geometry))


def cropped(
    rng: np.random.Generator, volume: sinobench.Volume, geometry: sinobench.Geometry
) -> sinobench.Volume:
    """Keep a box round a lesion, or else round some tissue, and centre it, with zeros outside."""
    assert volume.lesions is not None and volume.attenuation is not None
    wanted = volume.lesions if volume.lesions.any() else volume.attenuation > 0.005
    if not len(pixels := np.argwhere(wanted.any(axis=0))):
        return volume
    half = np.ceil(rng.uniform(50, 130) * rng.uniform(0.8, 1.2, 2) / geometry.pixel_mm).astype(int)
    centre = rng.choice(pixels)
    box = np.s_[:, *map(slice, np.maximum(centre - half, 0), centre + half + 1, strict=True)]

    def crop(stack: np.ndarray) -> np.ndarray:
        spare = geometry.pixels - np.array(stack[box].shape[1:])
        return np.pad(stack[box], [(0, 0), *zip(spare // 2, spare - spare // 2, strict=True)])

    stacks = map(crop, (volume.activity, volume.lesions, volume.attenuation))
    return in_field_of_view(*stacks, slice_mm=volume.voxel_mm[0], geometry=geometry)


def _distance_mm(
    shape: tuple[int, ...], centre: Iterable[Any], voxel_mm: tuple[float, ...]
) -> np.ndarray:
    """Return each voxel's distance from a point that is given as indices."""
    axes = zip(np.indices(shape, sparse=True), centre, voxel_mm, strict=True)
    return np.sqrt(sum(((index - at) * mm) ** 2 for index, at, mm in axes))

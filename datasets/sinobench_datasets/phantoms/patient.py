"""A drawn patient with the slices to scan, and their simulated PET and CT."""

from dataclasses import dataclass

import numpy as np

import sinobench
from sinobench_datasets.imaging import centred, noise_by_slice, scanner_slices
from sinobench_datasets.phantoms.ct import scan_ct
from sinobench_datasets.phantoms.raster import Posture, bounding_boxes, rasterise
from sinobench_datasets.phantoms.scanner import mask_fov, scan_image
from sinobench_datasets.phantoms.shapes import log_uniform
from sinobench_datasets.phantoms.uptake import Uptake, draw_lesions

# Heights in the anatomy table, in mm.
CALF, THIGH, CHIN, FOREHEAD, ABOVE_HEAD = -700, -250, 660, 790, 880
MOST_METASTASES = 24
REGIONAL_SD_MM = 80.0


@dataclass(frozen=True)
class Slices:
    """Adjacent slices about a height of the body, in mm."""

    centre_mm: float
    slice_mm: float
    count: int

    @classmethod
    def of(
        cls, geometry: sinobench.Geometry, centre_mm: float, slice_mm: float, count: int
    ) -> Slices:
        """Return these slices or, if the geometry has a length, the scanner's about that centre."""
        count, slice_mm = scanner_slices(geometry) or (count, slice_mm)
        return cls(centre_mm, slice_mm, count)


@dataclass(frozen=True, eq=False)
class Patient:
    """A patient's uptake, the `SEGMENT` rows of each lesion, and how they lie."""

    uptake: Uptake
    lesions: list[np.ndarray]
    posture: Posture


def draw_metastases(
    rng: np.random.Generator, uptake: Uptake, stature: float, centre_mm: float
) -> list[np.ndarray]:
    """Draw further lesions. Half are near a height, and half anywhere in the body."""
    count = int(log_uniform(rng, 3, MOST_METASTASES + 1))
    regional = rng.normal(centre_mm, REGIONAL_SD_MM, count)
    distant = stature * rng.uniform(THIGH, CHIN, count)
    heights_mm = np.where(rng.random(count) < 0.5, regional, distant)
    return draw_lesions(rng, uptake, heights_mm[heights_mm < stature * CHIN])


def scan_patient(
    rng: np.random.Generator, patient: Patient, slices: Slices, geometry: sinobench.Geometry
) -> sinobench.Volume:
    """Simulate a PET and a CT. Each slice is the same however many there are."""
    uptake, lesions, posture = patient.uptake, patient.lesions, patient.posture
    numbers, step_mm = centred(slices.count), slices.slice_mm / posture.scale
    z_mm, boxes = slices.centre_mm + step_mm * numbers, bounding_boxes(uptake.healthy, step_mm)
    start, stop = np.searchsorted(z_mm, [boxes[:, 2].min(), boxes[:, 5].max()]).tolist()
    z_mm, first, air = z_mm[start:stop], int(numbers[start]), (start, slices.count - stop)

    rows = np.concatenate([uptake.healthy, *lesions])
    pet_rng, ct_rng = rng.spawn(2)
    white = noise_by_slice(pet_rng, first)
    activity, attenuation, mask = rasterise(rows, posture, z_mm, geometry, slices.slice_mm)
    pixel_mm = geometry.pixel_mm / posture.scale  # a smaller patient gets a sharper scanner
    image = scan_image(pet_rng, white, activity, attenuation, slices.slice_mm, pixel_mm)
    ct = scan_ct(ct_rng, uptake, lesions, posture, z_mm, first, geometry, slices.slice_mm)
    stacks = (np.pad(stack, (air, (0, 0), (0, 0))) for stack in (image, mask, ct))
    return in_field_of_view(*stacks, slice_mm=slices.slice_mm, geometry=geometry)


def in_field_of_view(
    *stacks: np.ndarray, slice_mm: float, geometry: sinobench.Geometry
) -> sinobench.Volume:
    """Make a volume of the activity, lesion mask and attenuation inside the field of view."""
    image, mask, ct = (mask_fov(stack, geometry) for stack in stacks)
    voxel_mm = slice_mm, geometry.pixel_mm, geometry.pixel_mm
    return sinobench.Volume(image, voxel_mm, lesions=mask, attenuation=ct, units="SUV")

"""The patient as a CT shows them, minutes before the PET.

Methods are given this map, so it must not show uptake, nor outline it exactly.
"""

import numpy as np

import sinobench
from sinobench_datasets.imaging import ct_image, ct_shift_mm, noise_by_slice
from sinobench_datasets.phantoms.raster import Posture, rasterise
from sinobench_datasets.phantoms.tissues import SOFT, WATER, Region
from sinobench_datasets.phantoms.uptake import Uptake

VISIBLE_LESIONS = 0.2  # the chance that a lesion is painted, as soft tissue
# These shapes are drawn only where they are hot.
ONLY_ON_PET = ("bowel focus", "brown fat", "injection", "ureter")
BOWEL = ("small bowel", "colon", "chyme")
BOWEL_SHIFT_MM = 4.0
DENSITY_SD = 0.02 * WATER  # from one patient to the next
AXIAL_SHIFT_MM = 3.0
BREATH_MM = 10.0  # the most that the diaphragm moves
DIAPHRAGM_MM, BREATH_REACH_MM = 300, 120


def scan_ct(
    rng: np.random.Generator,
    uptake: Uptake,
    lesions: list[np.ndarray],
    posture: Posture,
    z_mm: np.ndarray,
    first: int,
    geometry: sinobench.Geometry,
    slice_mm: float,
) -> np.ndarray:
    """Return attenuation in 1/mm at the heights `z_mm`, whose slices are numbered from `first`."""
    shift_mm = (*ct_shift_mm(rng), rng.uniform(-AXIAL_SHIFT_MM, AXIAL_SHIFT_MM))
    white, healthy = noise_by_slice(rng, first), _anatomy_on_ct(rng, uptake)
    visible = [lesion for lesion in lesions if rng.random() < VISIBLE_LESIONS]
    rows = np.concatenate([healthy, *visible])
    rows["attenuation"][len(healthy) :] = healthy["attenuation"][0]  # the skin's: soft tissue
    _, attenuation, _ = rasterise(rows, posture, z_mm, geometry, slice_mm, shift_mm)
    return ct_image(attenuation, white, geometry.pixel_mm)


def _anatomy_on_ct(rng: np.random.Generator, uptake: Uptake) -> np.ndarray:
    """Return the healthy rows with this patient's densities, in another breath."""
    shown = ~np.isin(uptake.tissues, ONLY_ON_PET)
    rows, tissues = uptake.healthy[shown], uptake.tissues[shown]
    centres, radii = rows["ends"][..., :3], rows["ends"][..., 3:]

    # Organs of one density vary together, or the map would outline them.
    densities, kinds = np.unique(rows["attenuation"], return_inverse=True)
    rows["attenuation"] = rng.normal(densities, DENSITY_SD).clip(min=0)[kinds]

    bowel = np.isin(tissues, BOWEL)
    rows["attenuation"][bowel] = SOFT * (1 - 0.6 * rng.random(bowel.sum()) ** 3)  # some hold gas
    centres[bowel] += rng.normal(0, BOWEL_SHIFT_MM, (bowel.sum(), 1, 3))
    radii[tissues == "urine"] *= rng.uniform(0.8, 1)  # the bladder has yet to fill

    inside = rows["within"] == Region.CAVITY
    nearness = np.exp(-0.5 * ((centres[inside, :, 2] - DIAPHRAGM_MM) / BREATH_REACH_MM) ** 2)
    centres[inside, :, 2] += rng.uniform(-BREATH_MM, BREATH_MM) * nearness
    return rows

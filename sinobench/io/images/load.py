"""Loading a study's files as a Volume."""

import math
from pathlib import Path

import numpy as np

from sinobench.contract.volume import WATER_PER_MM, Volume
from sinobench.errors import InputError, naming
from sinobench.io.grid import GridImage, fraction_within, regrid
from sinobench.io.images.attenuation import looks_like_ct, to_attenuation_per_mm
from sinobench.io.images.find import find_studies
from sinobench.io.images.image_files import is_image_file, read_image_file
from sinobench.io.images.study import Study, log, optional

MIN_CT_COVERAGE = 0.95
MIN_DENSITY = 0.2
"""The least attenuation at the activity, as a fraction of water's. Lung has about 0.3."""
MAX_LESION_LITRES = 5
MIN_BODY_LITRES = 0.5


def load_volume(path: str | Path) -> Volume:
    """Read one PET study, with its lesion mask and CT if it has them.

    Args:
        path: A NIfTI, Interfile or DICOM file, or a folder or manifest that holds one study.

    Returns:
        (slices, rows, columns) on the PET's grid, with attenuation in 1/mm. Activity from DICOM
        is converted to SUV if its header allows; other files keep their units.
    """
    studies = find_studies(path)
    if len(studies) > 1:
        raise InputError(f"{path} holds {len(studies)} studies; name one, or use open_dataset")
    return load_study(*studies.values())


def load_study(study: Study) -> Volume:
    """Read a study. A mask or CT that cannot be used is left out, with a warning."""
    if study.problem:
        raise InputError(study.problem)
    with naming(_path(study.image)):
        pet, units = _read_pet(study)
    lesions, attenuation = None, None
    # An image file is followed by the files that it depends on; each DICOM file is a mask.
    for path in study.mask[:1] if any(map(is_image_file, study.mask)) else study.mask:
        with optional(path):
            mask = _lesions(path, pet)
            lesions = mask if lesions is None else lesions | mask
    if study.ct:
        with optional(_path(study.ct)):
            attenuation = _attenuation(study.ct, pet)
    return Volume(
        pet.values, pet.grid.voxel_mm, lesions, attenuation, units, affine=pet.grid.affine
    )


def _path(files: tuple[Path, ...]) -> Path:
    return files[0] if len(files) == 1 or is_image_file(files[0]) else files[0].parent


def _read_pet(study: Study) -> tuple[GridImage, str | None]:
    """Return the activity and its units."""
    if is_image_file(study.image[0]):
        image = read_image_file(study.image[0], "pet")
        clean_activity(image.values)
        return image, study.units

    from sinobench.io.images.dicom import read_pet
    from sinobench.io.images.suv import Missing, suv_factors

    stack = read_pet(study.image)
    clean_activity(stack.image.values)
    try:
        factors = suv_factors(stack.frames, stack.planes, math.prod(stack.image.grid.voxel_mm))
    except Missing as cause:
        log.warning("%s is not converted to SUV: %s", _path(study.image), cause)
        return stack.image, None
    stack.planes[:] *= factors.astype(np.float32)[:, None, None]
    return stack.image, "SUV"


def clean_activity(values: np.ndarray) -> None:
    """In place, zero the negative voxels and the NaN padding that resampling tools leave."""
    if np.isnan(values.min()):
        from scipy import ndimage

        unknown = np.isnan(values)
        if unknown.all() or any((ndimage.binary_fill_holes(~gap) & gap).any() for gap in unknown):
            raise InputError("it has NaN voxels inside the image")
        values[unknown] = 0
    low, high = values.min(), values.max()
    if np.isinf(low) or np.isinf(high):
        raise InputError("it has infinite voxels")
    if looks_like_ct(values):
        raise InputError("by its values it is a CT, not a PET image")
    if low < 0:
        values.clip(min=0, out=values)


def _lesions(path: Path, pet: GridImage) -> np.ndarray:
    if is_image_file(path):
        mask = read_image_file(path, "mask")
    else:
        from sinobench.io.images.dicom_masks import read_mask

        mask = read_mask(path, pet.grid)
    return lesions_on(pet, mask, path)


def lesions_on(pet: GridImage, mask: GridImage, path: Path) -> np.ndarray:
    """Put the mask from `path` on the PET's grid. Refuse one that outlines the body."""
    values = regrid(mask, pet.grid)
    lesions = values if values.dtype == bool else values >= 0.5
    if not lesions.any():
        if mask.values.any() and not values.any():
            raise InputError("the mask lies outside the PET image")
        log.warning("%s is empty on the PET's grid, so it marks no lesion", path)
    litres = np.count_nonzero(lesions) * math.prod(pet.grid.voxel_mm) / 1e6
    if litres > MAX_LESION_LITRES or (
        litres > MIN_BODY_LITRES and pet.values.sum(where=lesions) > 0.9 * pet.values.sum()
    ):
        raise InputError(f"it marks {litres:.1f} litres, so it outlines the body and not lesions")
    return lesions


def _attenuation(files: tuple[Path, ...], pet: GridImage) -> np.ndarray:
    if is_image_file(files[0]):
        ct, hounsfield = read_image_file(files[0], "ct"), False
    else:
        from sinobench.io.images.dicom import read_ct

        stack = read_ct(files, pet.grid)
        ct, hounsfield = stack.image, stack.frames[0].get("Modality") == "CT"
    coverage = fraction_within(pet, ct.grid)
    if coverage == 0:
        raise InputError("the CT lies outside the PET image")
    if coverage < MIN_CT_COVERAGE:
        raise InputError(f"it covers {coverage:.0%} of the activity and is not used")
    to_attenuation_per_mm(ct.values, out=ct.values, hounsfield=hounsfield)
    per_mm = regrid(ct, pet.grid)
    check_aligned(per_mm, pet.values)
    return per_mm


def check_aligned(per_mm: np.ndarray, activity: np.ndarray) -> None:
    if np.vdot(per_mm, activity) < MIN_DENSITY * WATER_PER_MM * activity.sum():
        raise InputError("it shows air where the activity is, so it is not aligned with the PET")

"""From a CT or an attenuation map to attenuation coefficients at 511 keV.

Neither kind of file states its unit reliably, so the values are judged by their histogram.
"""

import math

import numpy as np

from sinobench.contract.volume import WATER_PER_MM
from sinobench.errors import InputError

BONE_PER_MM_PER_HU = 5.1e-6
AIR_HU = -900
"""Air, and the padding outside a CT's field of view, lie below this."""
FAT_HU = -120
TISSUE_PER_CM = (0.02, 0.14)
"""The range allowed for a map's median tissue: from lung to spongy bone."""
MAX_PER_CM = 3
MAX_HU = 40_000
SAMPLE_SIZE = 100_000


def to_attenuation_per_mm(
    values: np.ndarray, out: np.ndarray | None = None, hounsfield: bool = False
) -> np.ndarray:
    """Convert a CT in Hounsfield units, or a map in 1/cm, to 1/mm at 511 keV.

    Args:
        values: (slices, rows, columns). NaN is padding, and becomes air.
        out: A float32 array to fill, which may be `values`.
        hounsfield: Whether the file says that it is a CT.

    Raises:
        InputError: If the values are neither, as in a CT that is offset or windowed.
    """
    sample = _sample(values)
    in_hounsfield = hounsfield or np.abs(sample).max() > MAX_PER_CM
    if in_hounsfield:
        _check_hounsfield(sample, _rim(values), hounsfield)
    else:
        _check_per_cm(sample)
    result = np.empty(values.shape, np.float32) if out is None else out
    for plane, given in zip(result, values, strict=True):
        plane[:] = _bilinear(given) if in_hounsfield else np.fmax(given / 10, 0)
        if np.isinf(plane.max()):
            raise InputError("it has infinite voxels")
    return result


def _bilinear(hounsfield: np.ndarray) -> np.ndarray:
    """Convert Hounsfield units to attenuation at 511 keV, with the bilinear model.

    mu = 0.0096 (1 + HU / 1000) up to 0 HU, and 0.0096 + 5.1e-6 HU above.
    """
    slope = np.where(hounsfield > 0, np.float32(BONE_PER_MM_PER_HU), WATER_PER_MM / 1000)
    return np.fmax(WATER_PER_MM + slope * hounsfield, 0)


def looks_like_ct(values: np.ndarray) -> bool:
    """Whether an image given as PET holds Hounsfield units, even offset or windowed ones."""
    sample = _sample(values)
    return sample.max() <= MAX_HU and (
        _has_negative_air(sample) or _is_offset(sample) or _is_windowed(sample)
    )


def _has_negative_air(sample: np.ndarray) -> bool:
    """Detect air near -1000 HU, or at a negative floor. PET's negative noise has no such peak."""
    low = sample.min()
    return bool(
        _share(sample, -1100, -500) > max(0.005, 2 * _share(sample, 500, 1100))
        or _share(sample, -1100, -900) > max(0.005, 2 * _share(sample, -700, -500))
        or (low <= -50 and np.mean(sample == low) > 0.05)
    )


def _is_offset(sample: np.ndarray) -> bool:
    """Detect HU + 1024, where nearly all tissue lies between fat at 900 and muscle at 1080."""
    tissue = sample[sample > 400]
    if tissue.size < 0.02 * sample.size or _share(tissue, 860, 1140) < 0.6:
        return False
    has_air = _share(sample, 12, 36) > max(0.05, 3 * _share(np.abs(sample - 12), 24, 48))
    has_bone = _share(tissue, 1300, 2000) > max(0.01, 10 * _share(tissue, 2500, math.inf))
    # A phantom may well be filled with a round 900 or 1000 Bq/ml.
    level = np.median(tissue)
    is_round = abs(level - 1000) < 5 and _share(tissue, 990, 1010) > _share(tissue, 1030, 1050)
    whole_numbers = not (tissue % 1).any() and not is_round
    return has_air or bool(920 < level < 1095 and (whole_numbers or has_bone))


def _is_windowed(sample: np.ndarray) -> bool:
    """Detect a CT clipped to a display window: air at its minimum and bone at its maximum.

    Unlike it, a clipped PET has many voxels just above zero, and a drawn phantom has few levels.
    """
    low, high = sample.min(), sample.max()
    between = (sample[(sample > low) & (sample < high)] - low) / (high - low)
    return bool(
        np.mean(sample == low) > 0.15
        and 0.005 * between.size < np.count_nonzero(sample == high) < 0.8 * between.size
        and np.unique(between, return_counts=True)[1].max() < 0.1 * between.size
        and 0 < _share(between, 0, 0.1) < 0.125
        and np.median(between) > 0.3
    )


def _share(sample: np.ndarray, low: float, high: float) -> float:
    return np.count_nonzero((sample >= low) & (sample < high)) / sample.size


def _sample(values: np.ndarray) -> np.ndarray:
    """Return evenly spread voxels, without NaN."""
    stride = math.ceil((values.size / SAMPLE_SIZE) ** 0.5)
    sample = values[..., ::stride, ::stride].ravel()
    sample = sample[np.isfinite(sample)].astype(np.float32, copy=False)
    if not sample.size:
        raise InputError("its voxels are infinite or not numbers")
    return sample


def _check_per_cm(sample: np.ndarray) -> None:
    high = sample.max()
    tissue = sample[sample > min(high / 4, 0.05)]
    typical = np.median(tissue) if tissue.size else 0
    if not TISSUE_PER_CM[0] <= typical <= TISSUE_PER_CM[1] or sample.min() < -typical:
        hint = "; if they are in 1/mm, multiply them by 10" if 0.002 < typical < 0.014 else ""
        raise _neither(sample, hint)


def _check_hounsfield(sample: np.ndarray, rim: float, stated: bool) -> None:
    """Refuse a CT whose air or bone would get the wrong coefficient."""
    matter = sample[sample > AIR_HU]
    if not matter.size:
        raise InputError("it holds nothing but air")
    levels, counts = np.unique(matter, return_counts=True)
    has_air = _share(sample, -1100, AIR_HU) > 0
    # A drawn phantom has few levels, so any of them may be common, even bone.
    noisy = len(levels) > 100
    # Bone thins out from 400 HU upwards.
    near_1000 = _share(matter, 800, 1200)
    is_body = not has_air or (near_1000 > 0.1 and noisy) or (near_1000 > 0.2 and rim >= 0)
    if is_body and near_1000 > max(0.02, 3 * _share(matter, 400, 800)):
        raise InputError(
            "its air is near 0 and its tissue near 1000, so it is not a CT in Hounsfield units; "
            "subtract the offset, which is usually 1024"
        )
    if not stated and (sample.min() > -20 or 0 < np.ptp(sample) < 50):
        raise _neither(sample)
    if _share(matter, 4000, math.inf) > 0.05:
        raise _neither(sample)
    if noisy and has_air and rim == 0:
        raise InputError("it is padded with 0 HU, which is water; pad it with -1000")
    if len(levels) > 1 and rim == levels[0] and (rim < FAT_HU or not has_air):
        raise _windowed(rim)
    commonest = levels[counts.argmax()]
    if noisy and commonest < FAT_HU and counts.max() > 0.05 * matter.size:
        raise _windowed(commonest)
    if noisy and 0 < levels[-1] < 500 and counts[-1] > 0.02 * matter.size:
        raise _windowed(levels[-1])


def _rim(values: np.ndarray) -> float:
    """Return the one value that surrounds all else but air, or NaN if there is none.

    In a true CT the outermost voxels are skin and couch, which vary.
    """
    outermost = [np.zeros(0)]
    for plane in values[:: max(1, len(values) // 8)]:
        if len(np.unique(plane[plane > AIR_HU])) > 1:
            for lines in (plane, plane[:, ::-1], plane.T, plane.T[:, ::-1]):
                outermost.append(lines[range(len(lines)), (lines > AIR_HU).argmax(axis=1)])
    found = np.concatenate(outermost)
    levels, counts = np.unique(found[found > AIR_HU], return_counts=True)
    return levels[counts.argmax()] if counts.max(initial=0) > 0.7 * counts.sum() else math.nan


def _windowed(level: float) -> InputError:
    return InputError(
        f"its values are cut off at {level:g}, as by a display window, so it is not a CT in "
        "Hounsfield units; use the original CT"
    )


def _neither(sample: np.ndarray, hint: str = "") -> InputError:
    return InputError(
        f"it is not a CT or an attenuation map: its values, {sample.min():.3g} to "
        f"{sample.max():.3g}, are neither Hounsfield units nor attenuation in 1/cm, where water "
        f"is 0.096{hint}"
    )

"""One PET study in memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import isfinite
from typing import TYPE_CHECKING, Any

from sinobench.errors import InputError

if TYPE_CHECKING:
    from pathlib import Path

    import numpy as np

    from sinobench.scanners.scenario import Scenario

WATER_PER_MM = 0.0096
"""The linear attenuation coefficient of water at 511 keV."""
TISSUE_PER_MM = (0.002, 0.025)  # from below lung to above cortical bone


@dataclass(frozen=True)
class Recording:
    """What GATE recorded of a study. It is scored in place of a simulation of our own.

    Attributes:
        counts: A ROOT file of coincidences, or the counts.npz of `gate simulate --binned`.
        attenuation: The image of what was simulated, in 1/cm or Hounsfield units.
        scenario: The one that was simulated, if it is known.
        centred: Whether that image's middle, and not its origin, was at the scanner's centre.
    """

    counts: Path
    attenuation: Path
    scenario: Scenario | None = None
    centred: bool = False


@dataclass(frozen=True, eq=False)
class Volume:
    """A stack of transaxial slices, feet first, in LPS orientation.

    Rows run from front to back and columns from the patient's right to left. Arrays, tensors and
    nested lists of any real type are converted to the arrays below.

    Attributes:
        activity: (slices, rows, columns), float32 and finite.
        voxel_mm: The spacing of slices, rows and columns.
        lesions: Where the lesions are, boolean, on the same grid. Labels and probabilities count
            from 0.5.
        attenuation: The linear attenuation coefficient at 511 keV, per mm, on the same grid.
            Negative noise becomes zero, and values in another unit are refused.
        units: "SUV" when the source says so, otherwise None.
        recording: The coincidences of a study that GATE simulated. The voxels must then be those
            of the scenario's one bed position.
        affine: (4, 4), from an index of `activity` to mm along left, posterior and superior. If
            it is absent or has other voxel sizes, the first slice is centred on the origin.
    """

    activity: np.ndarray
    voxel_mm: tuple[float, float, float]
    lesions: np.ndarray | None = None
    attenuation: np.ndarray | None = None
    units: str | None = None
    recording: Recording | None = None
    affine: np.ndarray = field(default=None, kw_only=True)  # type: ignore[arg-type]

    def __post_init__(self) -> None:
        activity = _array("activity", self.activity).astype("float32", copy=False)
        shape = activity.shape
        if len(shape) != 3:
            raise InputError(f"activity must be (slices, rows, columns), not {shape}")
        sizes = _array("voxel_mm", self.voxel_mm)
        if sizes.shape != (3,) or sizes.min() <= 0:
            raise InputError(f"voxel_mm must be three positive sizes, not {self.voxel_mm}")
        object.__setattr__(self, "activity", activity)
        object.__setattr__(self, "voxel_mm", tuple(map(float, sizes)))
        check_physical_size(shape, self.voxel_mm)
        object.__setattr__(self, "affine", _affine(self.affine, shape, sizes))
        for name, convert in [("lesions", _lesions), ("attenuation", _attenuation)]:
            if (given := getattr(self, name)) is not None:
                values = _array(name, given)
                if values.shape != shape:
                    raise InputError(f"{name} has shape {values.shape}, but activity has {shape}")
                object.__setattr__(self, name, convert(values))


def check_physical_size(shape: Sequence[int], voxel_mm: Sequence[float]) -> None:
    """Refuse sizes that are in another unit than mm. Anything from a mouse to a horse passes."""
    _, middle, longest = sorted(count * size for count, size in zip(shape, voxel_mm, strict=True))
    if middle < 3 and min(voxel_mm) < 0.05:
        verdict = "small for a scan; they may be in metres"
    elif longest > 10_000 or min(voxel_mm) > 200:
        verdict = "large for a scan; they may be in microns"
    else:
        return
    sizes = " x ".join(f"{size:.3g}" for size in voxel_mm)
    raise InputError(f"voxels of {sizes} mm are too {verdict}. Give their size in mm")


def as_mask(values: np.ndarray) -> np.ndarray:
    """Return where labels or probabilities are at least 0.5. Refuse any other values."""
    if values.dtype.kind in "if":
        labels = values[abs(values) > 1.01]
        if (labels < 0).any() or (abs(labels - labels.round()) > 0.01).any():
            raise InputError("it holds neither labels nor probabilities, so it is not a mask")
    return values if values.dtype == bool else values >= 0.5


def _array(name: str, given: Any) -> np.ndarray:
    """Return an array of finite real numbers, with no copy if it already is one."""
    import numpy as np

    try:
        values = np.asarray(given.detach().cpu().float() if hasattr(given, "detach") else given)
    except ValueError, TypeError, RuntimeError:
        values = np.empty(0)
    if values.dtype.kind not in "biuf" or not values.size:
        raise InputError(f"{name} must be an array of real numbers, not {given!r:.60}")
    if values.dtype.kind == "f" and not (isfinite(values.min()) and isfinite(values.max())):
        raise InputError(f"{name} is not finite: it holds NaN or infinity")
    return values


def _affine(given: Any, shape: Sequence[int], voxel_mm: np.ndarray) -> np.ndarray:
    import numpy as np

    if given is not None:
        if (affine := _array("affine", given)).shape != (4, 4):
            raise InputError(f"affine must be (4, 4), not {affine.shape}")
        if np.allclose(np.linalg.norm(affine[:3, :3], axis=0), voxel_mm, rtol=1e-3):
            return affine.astype(float)
    affine = np.diag([*voxel_mm, 1.0])
    affine[1:3, 3] = -(np.array(shape[1:]) // 2) * voxel_mm[1:]
    return affine[[2, 1, 0, 3]]


def _lesions(values: np.ndarray) -> np.ndarray:
    try:
        return as_mask(values)
    except InputError as error:
        raise InputError(f"lesions: {error}") from None


def _attenuation(values: np.ndarray) -> np.ndarray:
    """Check that the values are in 1/mm, and zero negative noise."""
    values = values.astype("float32", copy=False)
    low, high, typical = values.min(), values.max(), _typical(values)
    if low < -100:
        cause = "they look like Hounsfield units, which load_volume converts from a CT file"
    elif typical > TISSUE_PER_MM[1]:
        cause = "divide values in 1/cm by 10" if typical < 0.25 else "they are in another unit"
    elif 0 < high < TISSUE_PER_MM[0]:
        cause = "even lung attenuates more"
    elif low < -WATER_PER_MM or high <= 0 < -low:
        cause = "they are too negative to be noise"
    else:
        return values.clip(min=0) if low < 0 else values
    raise InputError(
        f"attenuation must be in 1/mm, where water is {WATER_PER_MM}, "
        f"but its values are {low:.3g} to {high:.3g}: {cause}"
    )


def _typical(values: np.ndarray) -> float:
    """Estimate the median weighted by value, which neither air nor an implant moves."""
    sample = values[tuple(slice(None, None, max(size // 32, 1)) for size in values.shape)]
    if not (sample := sample[sample > 0]).size:
        return float(values.max())
    sample.sort()
    totals = sample.cumsum(dtype=float)
    return float(sample[totals.searchsorted(totals[-1] / 2)])

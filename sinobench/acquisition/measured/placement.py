"""Checking that a truth lies where the counts came from."""

from itertools import product

import numpy as np
from scipy.signal import correlate

from sinobench.acquisition.measured.stacks import block_sums
from sinobench.errors import InputError

LEAST_GAIN = 0.02  # in correlation, for a moved or mirrored truth to count as a better fit
BLOCK_MM = 9.0  # the size of the voxels that are compared


def check_placement(image: np.ndarray, truth: np.ndarray, voxel_mm: tuple[float, ...]) -> None:
    """Refuse a truth that matches a rough reconstruction better once it is moved or mirrored.

    Both are (slices, rows, columns), with pixel n // 2 on the scanner's axis.
    """
    sizes = [max(1, round(BLOCK_MM / size)) for size in voxel_mm]
    taper = np.sqrt(np.hanning(len(truth) + 2)[1:-1, None, None])  # the end slices are noisy

    def unit(values: np.ndarray) -> np.ndarray:
        blocks = block_sums(values * taper, sizes)
        return blocks / np.linalg.norm(blocks)

    seen = unit(image)
    best, cause = np.vdot(seen, unit(truth)) + LEAST_GAIN, None
    for flips in product((False, True), repeat=3):
        match = correlate(seen, unit(_mirrored(truth, flips)), method="fft")
        if match.max() > best:
            shift = np.unravel_index(match.argmax(), match.shape) - np.subtract(seen.shape, 1)
            z, y, x = shift * sizes * voxel_mm
            axes = " and ".join(name for name, flip in zip("zyx", flips, strict=True) if flip)
            changes = [f"mirrored in {axes}"] * any(flips)
            changes += [f"moved by about ({x:.0f}, {y:.0f}, {z:.0f}) mm"] * bool(shift.any())
            best, cause = match.max() + LEAST_GAIN / 2, " and ".join(changes)
    if cause:
        raise InputError(
            f"the coincidences fit its source image better {cause}. The images' LPS coordinates "
            "must be GATE's. GATE ignores their origin, and centres them on their translation"
        )


def _mirrored(values: np.ndarray, flips: tuple[bool, ...]) -> np.ndarray:
    for axis in np.flatnonzero(flips).tolist():
        step = axis > 0 and values.shape[axis] % 2 == 0  # which keeps pixel n // 2 in its place
        values = np.roll(np.flip(values, axis), int(step), axis)
    return values

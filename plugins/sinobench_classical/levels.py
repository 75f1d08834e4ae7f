"""Default settings that follow each slice's count level and resolution."""

import numpy as np
from torch import Tensor

import sinobench
from sinobench_classical.resolution import resolution_mm
from sinobench_classical.slices import axial_window, totals
from sinobench_classical.tables import LEVELS, RESOLUTION_MM, TABLES, Table

POWER_OF_LENGTH = {"fwhm_mm": 1, "beta_mm2": 2, "gamma_mm": 1, "beta_mm": 1, "epsilon_per_mm": -1}

MAX_ITERATIONS = 10_000
MAX_OTHER = 1_000_000


def count_level(scan: sinobench.Scan) -> Tensor:
    """Each slice's noise-equivalent counts in the measured bins: trues^2 / prompts."""
    prompts = totals(scan, scan.sinogram).flatten()
    trues = (prompts - totals(scan, scan.background * scan.mask).flatten()).clamp(min=0)
    return trues * (trues / prompts.clamp(min=1))


def settings(scan: sinobench.Scan, method: str, **given: float | None) -> list[Tensor]:
    """Return each option's value for each slice, (slices, 1, 1). `None` asks for the default."""
    table, columns, length = TABLES[method], [], None
    for name, value in given.items():
        limit = MAX_ITERATIONS if name == "iterations" else MAX_OTHER
        if value is None:
            column = _tabled(scan, table, name)
            if name in POWER_OF_LENGTH:
                if length is None:
                    length = _length_mm(scan, neighbours=given.get("axial", 0) != 0)
                column = column * (length / RESOLUTION_MM) ** POWER_OF_LENGTH[name]
        elif 0 <= value <= limit:
            column = scan.sinogram.new_full((len(scan),), value)
        else:
            raise sinobench.InputError(f"{name} must be from 0 to {limit:,}, not {value}")
        columns.append(column[:, None, None])
    return columns


def _tabled(scan: sinobench.Scan, table: Table, name: str) -> Tensor:
    """Read an option at each slice's count level, along straight lines on log-log axes."""
    *noisy, noise_free = table.values[name]
    if not scan.noisy:
        return scan.sinogram.new_full((len(scan),), noise_free)
    level, binning = count_level(scan).clamp(min=1).log().cpu().numpy(), scan.projector.binning
    values = np.exp(np.interp(level, np.log(LEVELS), np.log(noisy)))
    values *= table.with_timing.get(name, 1) if binning and binning.tof_ps else 1
    values *= table.in_3d.get(name, 1) if scan.projector.oblique else 1
    return scan.sinogram.new_tensor(values)


def _length_mm(scan: sinobench.Scan, neighbours: bool) -> Tensor:
    """Return each slice's unit of length: its resolution or, without noise, the pixel.

    Smoothing over n slices pools their counts, which refines the resolution by about n^(1/4).
    """
    if not scan.noisy:
        return scan.sinogram.new_full((len(scan),), scan.projector.geometry.pixel_mm)
    length = resolution_mm(scan)
    return length / axial_window(scan, 2 * length).sum(1) ** 0.25 if neighbours else length

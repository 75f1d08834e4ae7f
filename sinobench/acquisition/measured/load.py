"""Choosing the reader for a file, adding the corrections, and making scans of the result."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sinobench.acquisition.acquisition import Acquisition
from sinobench.acquisition.measured.background.summary import Fractions, estimate_background
from sinobench.acquisition.measured.binned import from_binned, is_binned
from sinobench.acquisition.measured.coincidences import from_events
from sinobench.acquisition.measured.corrections import corrected, with_attenuation_image
from sinobench.acquisition.measured.noise_level import count_unit
from sinobench.acquisition.measured.projections import from_interfile
from sinobench.acquisition.measured.sinograms import from_numpy
from sinobench.acquisition.measured.stacks import RawData, Stacks
from sinobench.contract.scan import Scan
from sinobench.errors import InputError, check_range, naming
from sinobench.io.grid import GridImage
from sinobench.io.raw.gate import open_gate
from sinobench.io.raw.petsird_file import is_petsird, open_petsird
from sinobench.scanners.scenario import Scenario
from sinobench.scanners.shapes import MaskFile, Wedge
from sinobench.tomography.projector import Projector
from sinobench.tomography.volume_projector import VolumeProjector

ITERATIONS = {True: 20, False: 50}  # with and without noise, as in the standard scenarios
UNSUPPORTED = {
    ".hdr": "Siemens' Interfile dialect",
    ".ptd": "Siemens' raw data",
    ".hroot": "STIR's header for a ROOT file",
    ".hv": "An Interfile image",
    ".s": "A data file without its header",
    ".h5": "HDF5, such as GE's RDF,",
    ".hdf5": "HDF5, such as GATE's,",
    ".blf": "GE's list mode",
    ".cdh": "CASToR's format",
    ".dcm": "DICOM",
}


@dataclass(frozen=True)
class Rebinning:
    """The options of `reconstruct` that say how a file is binned. None means the default."""

    slice_mm: float | None = None
    axial_mm: tuple[float, float] | None = None
    max_dz_mm: float | None = None
    tree: str | None = None

    def __post_init__(self) -> None:
        for name, least in [("slice_mm", 0.01), ("max_dz_mm", 0)]:
            if getattr(self, name) is not None:
                check_range(self, name, least)

    def only(self, *names: str) -> dict[str, Any]:
        """Return the settings that were given. Refuse one that the reader would ignore."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        if idle := set(given) - set(names):
            raise InputError(f"--{min(idle).replace('_', '-')} does not apply to this format")
        return given


@dataclass(frozen=True, eq=False)
class MeasuredAcquisition(Acquisition):
    """Measured data, whose `scan` holds 2D sinograms.

    Attributes:
        volumetric: The same data by tilt and time bin, if they have those and they were asked for.
        count_unit: The value of one count in the file's units. Both scans' counts, factors and
            background are divided by it, so their counts are effective ones and their image is
            the file's.
        fractions: Of scatter and of randoms, in `volumetric` if there is one.
    """

    volumetric: Scan | None = None
    count_unit: float = 1.0
    fractions: Fractions = field(default_factory=Fractions)


def load_acquisition(
    path: Path,
    scenario: Scenario | None,
    rebinning: Rebinning,
    *,
    volumetric: bool = False,
    attenuation: Path | GridImage | None = None,
    normalisation: Path | None = None,
    background: Path | None = None,
    estimate: bool = True,
    progress: Callable[[float], object] = lambda share: None,
) -> MeasuredAcquisition:
    """Read measured data onto the CPU. Of the scenario, only the scanner and the grid count.

    If `estimate`, data that have no background get one: randoms from their delayed events, and
    with an attenuation image also scatter.
    """
    parts = scenario.missing if scenario else ()
    if any(isinstance(p, Wedge) and p.gap_degrees and p.start_degrees is None for p in parts):
        raise InputError(
            "the scenario's gap starts at a random view, so it cannot describe measured data. "
            "Give its wedge a start_degrees in a scenario file"
        )
    given = {"background": background, "attenuation": attenuation, "normalisation": normalisation}
    corrections = {role: file for role, file in given.items() if isinstance(file, Path)}
    if path.suffix.lower() == ".hs":
        # Correction files of the same lines apply to each stored bin, before bins are added up.
        beside = {role: file for role, file in corrections.items() if file.suffix.lower() == ".hs"}
        corrections = {role: file for role, file in corrections.items() if role not in beside}
        with naming(path):
            settings = rebinning.only("max_dz_mm")
        data = from_interfile(path, scenario, volumetric, progress, beside, **settings)
    else:
        with naming(path):
            data = _read(
                path, scenario, rebinning, volumetric, progress, estimate and not background
            )
    _refuse_empty(data, path)
    for role, file in corrections.items():
        with naming(file):
            data = corrected(data, role, file)
        _refuse_empty(data, file)
    if isinstance(attenuation, GridImage):
        with naming("the attenuation image"):
            data = with_attenuation_image(data, attenuation)

    flat, cells = data.rebinned, data.volumetric if volumetric else None
    unit = 1.0 if data.list_mode else count_unit(flat, data.step)
    blur_mm = scenario.blur_mm if scenario else 0.0
    scans = [_scan(stacks, data, unit, blur_mm) for stacks in (cells, flat) if stacks]
    own = bool(background) or (not data.delayed and bool(flat.background.any()))
    scans, fractions, found = estimate_background(scans, data, own, estimate)
    return MeasuredAcquisition(
        scan=scans[-1],
        grid=data.grid,
        files=(*data.files, *(part.path for part in parts if isinstance(part, MaskFile))),
        notes=(*data.notes, *_noise_note(unit), *found, *_axes_note(cells, data.more_axes)),
        volumetric=scans[0] if cells else None,
        count_unit=unit or 1.0,
        fractions=fractions,
    )


def _read(
    path: Path,
    scenario: Scenario | None,
    rebinning: Rebinning,
    volumetric: bool,
    progress: Callable[[float], object],
    delayed: bool,
) -> RawData:
    suffix, for_events = path.suffix.lower(), ("slice_mm", "axial_mm", "max_dz_mm")
    if is_petsird(path) or suffix == ".petsird":
        opened, settings = open_petsird(path, delayed), rebinning.only(*for_events)
    elif suffix == ".root":
        times = bool(volumetric and scenario and scenario.tof_ps)
        opened = open_gate(path, rebinning.tree, times, delayed)
        settings = replace(rebinning, tree=None).only(*for_events)
    elif suffix == ".npz" and is_binned(path):
        return from_binned(path, scenario, volumetric, **rebinning.only())
    elif suffix in (".npy", ".npz"):
        return from_numpy(path, scenario, **rebinning.only("slice_mm"))
    else:
        raise InputError(
            f"{UNSUPPORTED.get(suffix, 'This format')} is not supported. "
            "Give GATE's .root, binary PETSIRD, STIR's .hs, or sinograms as .npy or .npz"
        )
    with opened as file:
        return from_events(path, file, scenario, volumetric, progress, **settings)


def _refuse_empty(data: RawData, file: Path) -> None:
    if not data.rebinned.counts.any():
        raise InputError(f"{file}: no measured bin holds a count")


def _noise_note(unit: float | None) -> list[str]:
    if unit is None:
        return ["The data show no counting noise, so they are taken as exact"]
    return [] if unit == 1 else [f"The data's noise is that of counts times {unit:.5g}"]


def _axes_note(cells: Stacks | None, more_axes: bool) -> list[str]:
    if not (cells and (binning := cells.binning)):
        return ["The method is given 2D sinograms: SSRB, with no timing"] if more_axes else []
    timing = "no timing"
    if binning.tof_ps:
        timing = f"{binning.time_bins} time bins at {binning.tof_ps:.0f} ps"
    return [
        f"The method is given {cells.geometry.views} views, {binning.tilts} tilt(s) and {timing}"
    ]


def _scan(stacks: Stacks, data: RawData, unit: float | None, blur_mm: float) -> Scan:
    """Make a scan in effective counts, in the stacks' own memory."""
    if unit and unit != 1:
        for values in (stacks.counts, stacks.factors, stacks.background):
            values /= np.float32(unit)
    projector = Projector(stacks.geometry, blur_mm=blur_mm)
    if stacks.binning:
        blur_mm = blur_mm if data.blur_mm is None else data.blur_mm
        projector = VolumeProjector(stacks.geometry, stacks.binning, blur_mm=blur_mm)

    def tensor(values: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(values).expand(stacks.counts.shape)

    return Scan(
        sinogram=tensor(stacks.counts),
        mask=tensor(stacks.mask),
        projector=projector,
        factors=tensor(stacks.factors),
        background=tensor(stacks.background),
        positions_mm=torch.arange(len(stacks.counts)) * data.grid.voxel_mm[0],
        seeds=(0,) * len(stacks.counts),
        iterations=ITERATIONS[unit is not None],
        noisy=unit is not None,
        attenuation=None if data.attenuation is None else torch.from_numpy(data.attenuation),
    )

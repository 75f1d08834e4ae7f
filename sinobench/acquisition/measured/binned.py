"""Storing a ROOT file's events in one scenario's bins, at a tenth of the size."""

import json
import zipfile
from dataclasses import asdict, replace
from math import inf
from pathlib import Path

import numpy as np

from sinobench.acquisition.measured.coincidences import Scanner
from sinobench.acquisition.measured.crystals import Crystals
from sinobench.acquisition.measured.stacks import RawData, non_negative, volumetric_shape
from sinobench.errors import InputError
from sinobench.files import replacing
from sinobench.io.raw.arrays import check_declared_size
from sinobench.scanners.scenario import Scenario
from sinobench.scanners.scenario_file import PARTS
from sinobench.tomography.binning import Binning

FORMAT = 1
LAYOUT = "layout.json"
BINNED_BY = ("missing", "geometry", "length_mm", "tof_ps")  # the settings that decide the counts


def is_binned(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as file:
        return LAYOUT in file.namelist()


def save_binned(path: Path, data: RawData, scenario: Scenario) -> None:
    """Write the counts that `from_events` made in a 3D scenario, and how it binned them."""
    assert data.scenario
    cells = data.volumetric
    layout = {
        "format": FORMAT,
        "scenario": _binned_by(scenario),
        "detectors": [asdict(detector) for detector in data.scenario.missing],
        "views": cells and cells.geometry.views,
        "binning": cells and cells.binning and asdict(cells.binning),
    }
    stacks = {"rebinned": data.rebinned, **({"volumetric": cells} if cells else {})}
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w", zipfile.ZIP_BZIP2) as file:
        file.writestr(zipfile.ZipInfo(LAYOUT), json.dumps(layout, indent=1))
        for name, stack in stacks.items():
            with file.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, stack.counts.astype(np.min_scalar_type(int(stack.counts.max()))))


def from_binned(path: Path, scenario: Scenario | None, volumetric: bool) -> RawData:
    """Read what `save_binned` wrote. It equals `from_events`' result without delayed events."""
    with np.load(path, allow_pickle=False) as file:
        layout = json.loads(file[LAYOUT])
        if layout["format"] != FORMAT:
            raise InputError(
                f"it has format {layout['format']!r:.20}, and this version reads {FORMAT}"
            )
        if scenario is None or not scenario.length_mm or layout["scenario"] != _binned_by(scenario):
            raise InputError(
                "its counts are binned, so they need the scenario that they were made in"
            )

        def counts(name: str, shape: tuple[int, ...]) -> np.ndarray:
            with file.zip.open(f"{name}.npy") as stream:
                check_declared_size(stream)
            if (values := file[name]).shape != shape:
                raise InputError(f"its {name} counts have shape {values.shape}, and not {shape}")
            return non_negative(values, "its counts")

        detectors = [PARTS[values["kind"]](**values) for values in layout["detectors"]]
        bed, geometry = scenario.bed, scenario.geometry
        along = -bed.length_mm / 2, bed.slices, bed.slice_mm
        scanner = Scanner(scenario, detectors, Crystals(0, 0), *along, planar=False, max_dz_mm=inf)
        binned, cells = None, None
        if volumetric and layout["binning"]:
            binned = replace(geometry, views=layout["views"]), Binning(**layout["binning"])
            cells = counts("volumetric", volumetric_shape(bed.slices, *binned))
        planes = counts("rebinned", (bed.slices, *geometry.sinogram_shape))
    return scanner.raw_data(planes, cells, binned, path, (f"{planes.sum():,.0f} coincidences",))


def _binned_by(scenario: Scenario) -> dict[str, object]:
    settings = scenario.settings
    return {name: settings.get(name) for name in BINNED_BY}

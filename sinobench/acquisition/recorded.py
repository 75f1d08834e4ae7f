"""A study's recorded coincidences as acquisitions that can be scored against its truth."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from sinobench.acquisition.acquisition import Acquisition
from sinobench.acquisition.measured.background.summary import CHECK
from sinobench.acquisition.measured.binned import save_binned
from sinobench.acquisition.measured.coincidences import from_events
from sinobench.acquisition.measured.load import Rebinning, load_acquisition
from sinobench.acquisition.measured.placement import check_placement
from sinobench.acquisition.measured.stacks import measured_total
from sinobench.acquisition.measured.timing import NO_TIMES
from sinobench.acquisition.noise import seed_from
from sinobench.acquisition.subject import Subject
from sinobench.contract.scan import Scan
from sinobench.contract.volume import Recording
from sinobench.errors import InputError, naming
from sinobench.io.grid import bed_grid
from sinobench.io.images.gate_images import read_gate_image
from sinobench.io.raw.gate import open_gate
from sinobench.scanners.acceptance import stopping_gain
from sinobench.scanners.recorded import check_recorded_in
from sinobench.scanners.scenario import Scenario

END_TOLERANCE = 0.02  # the share of the scenario's length that the detectors may lack at each end


@dataclass(frozen=True, eq=False)
class CalibratedScans:
    """A recording's scans, with estimated scatter and randoms, in the units of its truth.

    Attributes:
        full: With any tilts and time bins.
        rebinned: The same events as 2D sinograms.
        calibration: The decays in a voxel for each unit of the truth, times the chance that a
            pair is recorded if it meets the crystals head on. It is in both scans' factors.
    """

    subject: Subject
    scenario: Scenario
    full: Scan
    rebinned: Scan
    calibration: float

    @classmethod
    def load(cls, subject: Subject, recording: Recording, scenario: Scenario) -> CalibratedScans:
        """Bin the counts, and calibrate them so that the truth explains the trues' total."""
        check_recorded_in(scenario, recording.scenario)
        path, rebinning = recording.counts, Rebinning()
        if path.suffix.lower() == ".root":
            _check_length(path, scenario)
            rebinning = _onto_bed(scenario)
        tissue = read_gate_image(recording.attenuation, "ct", recording.centred)
        measured = load_acquisition(path, scenario, rebinning, volumetric=True, attenuation=tissue)
        if NO_TIMES in measured.notes:
            raise InputError(f"{path} has no times; give a scenario without tof_ps")
        for note in measured.notes:
            if note.endswith(CHECK):
                logging.getLogger("sinobench").warning("%s: %s", subject.study, note)

        def normalised(scan: Scan, gain: float = 1.0) -> Scan:
            gains = gain * stopping_gain(scenario.detector, scan.projector.geometry)
            factors = scan.factors * torch.from_numpy(gains)
            return replace(scan, factors=factors, iterations=scenario.iterations)

        full = normalised(measured.volumetric or measured.scan)
        if recording.scenario is None:
            with naming(path.parent):
                rough = full.mlem(2, subsets=4).numpy()
                check_placement(rough, subject.activity.numpy(), measured.grid.voxel_mm)
        trues = measured_total(full.sinogram, full) - measured_total(full.background, full)
        modelled = measured_total(full.projector(subject.activity).mul_(full.factors), full)
        if not (trues > 0 and modelled > 0):
            raise InputError(f"{path}: no counts are left once scatter and randoms are taken out")
        calibration = trues / modelled
        full.factors.mul_(calibration)
        return cls(subject, scenario, full, normalised(measured.scan, calibration), calibration)

    def acquire(self, rebinned: bool, seed: int) -> Acquisition:
        """Return the whole bed position. Its missing bins' counts are drawn from the model."""
        subject, slices = self.subject, np.arange(len(self.full))
        seeds = [seed_from(seed, subject.study, int(z)) for z in slices]
        scan = self.rebinned if rebinned else self.full
        scan = replace(scan, seeds=tuple(seed_from(each, "method") for each in seeds))
        acquisition = Acquisition(scan.to(subject.device), bed_grid(self.scenario.bed))
        return acquisition.with_truth(replace(subject, scored=slices), seeds)


def store_binned(events: Path, counts: Path, scenario: Scenario) -> None:
    """Bin a ROOT file as `CalibratedScans` would, and save the counts."""
    settings = _onto_bed(scenario).only("slice_mm", "axial_mm")
    with naming(events), open_gate(events, times=bool(scenario.tof_ps)) as file:
        data = from_events(events, file, scenario, True, lambda share: None, **settings)
    save_binned(counts, data, scenario)


def _onto_bed(scenario: Scenario) -> Rebinning:
    bed = scenario.bed
    return Rebinning(bed.slice_mm, (-bed.length_mm / 2, bed.length_mm / 2))


def _check_length(events: Path, scenario: Scenario) -> None:
    bed = scenario.bed
    with naming(events), open_gate(events) as file:
        low, high = file.sample.hits[..., 2].min(), file.sample.hits[..., 2].max()
        if min(-low, high) < bed.length_mm / 2 - max(END_TOLERANCE * bed.length_mm, bed.slice_mm):
            raise InputError(
                f"its hits lie from z = {low:.0f} to {high:.0f} mm, but {scenario.name} is "
                f"{bed.length_mm:g} mm long about z = 0. Give a scenario with a shorter length_mm"
            )

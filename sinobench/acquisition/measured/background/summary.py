"""Deciding what to estimate for a file, and telling the user what the model holds."""

from typing import NamedTuple

from sinobench.acquisition.measured.background.estimate import Corrected, with_background
from sinobench.acquisition.measured.stacks import RawData, measured_total
from sinobench.contract.scan import Scan
from sinobench.scanners.scenario import Scenario

CHECK = "check the energy window and the map"  # ends the note on an estimate that is in doubt


class Fractions(NamedTuple):
    """Shares of the measured counts. None means that one was not estimated."""

    scatter: float | None = None
    randoms: float | None = None


def estimate_background(
    scans: list[Scan], data: RawData, given: bool, estimate: bool
) -> tuple[list[Scan], Fractions, list[str]]:
    """Estimate what the scans' background lacks, unless it was `given`.

    Returns the scans, the first one's fractions, and notes for the user.
    """
    first = scans[0]
    share = measured_total(first.background, first) / (measured_total(first.sinogram, first) or 1)
    if given:
        return scans, Fractions(), [f"The given scatter and randoms are {share:.1%} of the counts"]
    if not estimate:
        return scans, Fractions(), ["The image is uncorrected for scatter and randoms, as asked"]
    if data.attenuation is None:
        lacking = "scatter" if data.delayed else "scatter and randoms"
        notes = [f"With no attenuation image, the image is uncorrected for {lacking}"]
        if not data.delayed:
            return scans, Fractions(), notes
        return scans, Fractions(randoms=share), [*notes, _randoms_note(share, delayed=True)]
    scenario = data.scenario or Scenario("the file's", ())
    results = with_background(scans, scenario, data.grid.voxel_mm[0], data.max_dz_mm, data.beyond)
    fractions = Fractions(results[0].scatter_fraction, results[0].randoms_fraction)
    notes = [
        _scatter_note(results[0], scenario),
        _randoms_note(results[0].randoms_fraction, data.delayed),
    ]
    return [result.scan for result in results], fractions, notes


def _scatter_note(result: Corrected, scenario: Scenario) -> str:
    if result.scale == 0:
        return f"Scatter: none, since the counts do not show what the map would give; {CHECK}"
    window = "{:g} to {:g} keV".format(*scenario.energy_window_kev)
    note = f"Scatter: {result.scatter_fraction:.1%} of the counts, simulated for {window}"
    if result.scale == 1:
        return note
    return f"{note} and scaled by {result.scale:.2g} to fit them; {CHECK}"


def _randoms_note(share: float, delayed: bool) -> str:
    source = "from the delayed events" if delayed else "as a fitted constant"
    return f"Randoms: {share:.1%} of the counts, {source}"

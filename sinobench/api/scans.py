"""Simulating scans and applying a method to one, outside a run."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

import torch

from sinobench.acquisition.batches import Batches
from sinobench.acquisition.prefetch import Prefetcher
from sinobench.acquisition.simulation import acquire
from sinobench.acquisition.subject import Subject
from sinobench.contract.dataset import Dataset
from sinobench.contract.method import Method
from sinobench.contract.scan import Scan
from sinobench.contract.volume import Volume
from sinobench.errors import InputError
from sinobench.io.images.load import load_volume
from sinobench.plugin.apply import Reconstruction, apply_method
from sinobench.plugin.registry import Files, Registry, Scenarios, loaded_plugin_files
from sinobench.runs.records import Sampling, whole_number
from sinobench.scanners.scenario import Scenario
from sinobench.tomography.products import resolve_device

_rebinned: WeakKeyDictionary[Scan, tuple[list[float], Callable[[], Scan]]] = WeakKeyDictionary()
"""For each timed or 3D scan from `simulate`: sums that show edits, and a maker of its 2D form."""


def simulate(
    volume: Volume | str | Path,
    scenario: str | Path | Scenario = "gap60",
    seed: int = 0,
    *,
    slices: int | None = None,
    study: str = "",
    device: str | torch.device = "cpu",
    rebinned: bool = False,
) -> tuple[Scan, torch.Tensor]:
    """Return the scan of a volume or file, and its truth: (slices, rows, columns), in its units.

    `scenario`, `seed` and `slices` are as in `run`. With the `study` id, it is a run's first draw.
    In a 3D scenario it is the middle bed position. `rebinned` reduces timed or oblique data to the
    2D sinograms that a method gets unless it is `volumetric`.
    """
    if isinstance(volume, str | Path):
        volume = load_volume(volume)
    if not isinstance(volume, Volume):
        raise InputError(
            f"give a path or sinobench.Volume(array, voxel_mm), not {type(volume).__name__}"
        )
    chosen, sampling = Registry().scenario(scenario), Sampling(slices, seed=seed)
    subject = Subject.prepare(study, volume, chosen.grid, sampling.slices, resolve_device(device))

    def measure(rebinned: bool) -> tuple[Scan, torch.Tensor]:
        acquisition = next(acquire(subject, chosen, sampling.seed, rebinned=rebinned))
        return acquisition.scan[:], acquisition.subject.truth.clone()

    scan, truth = measure(rebinned)
    if scan.projector.binning:
        _rebinned[scan] = _totals(scan), lambda: measure(rebinned=True)[0]
    return scan, truth


def apply(method: str | Method, scan: Scan, *, plugin: Files = ()) -> Reconstruction:
    """Return a method's `image` (slices, rows, columns) and its completed `sinogram`.

    They are in the truth's units and in counts. `method` and `plugin` are as in `run`. A method
    that is not `volumetric` gets the rebinned form of a timed or 3D scan from `simulate`,
    unless that has been changed.
    """
    choice = Registry(plugin).method(method)
    if not isinstance(scan, Scan):
        raise InputError(
            f"give a Scan, such as the first result of simulate, not {type(scan).__name__}"
        )
    if scan.projector.binning and not choice.volumetric:
        if scan not in _rebinned or _rebinned[scan][0] != _totals(scan):
            raise InputError(
                f"{choice.spec} takes only 2D sinograms; make the scan with rebinned=True"
            )
        scan = _rebinned[scan][1]()
    return apply_method(choice.load(scan.projector.device), scan, context=choice.context)


def training_batches(
    data: str | Path | Dataset = "phantoms",
    scenarios: Scenarios = "gap60",
    batch_size: int = 32,
    *,
    split: str = "train",
    seed: int = 0,
    device: str | torch.device = "auto",
    rebinned: bool = False,
    adjacent: int = 1,
    workers: int = 0,
) -> Batches:
    """Return endless (scan, truth) on the device, with truth of (batch_size, rows, columns).

    `split` is "train" or "validation". `rebinned` is as in `simulate`, and the rest as in `run`.
    Slices come in slabs of `adjacent` neighbours. In a 3D scenario a batch is one bed position,
    unless it is rebinned. `workers` processes load the studies in advance.
    """
    registry = Registry()
    chosen = registry.scenarios_named(scenarios)
    where, dataset = resolve_device(device), registry.dataset(data)
    setup = partial(Registry, loaded_plugin_files(), warn=False)
    ahead = Prefetcher(dataset, workers, setup) if whole_number("workers", workers, 0) else None
    return Batches(dataset, chosen, batch_size, split, seed, where, rebinned, adjacent, ahead)


def _totals(scan: Scan) -> list[float]:
    return [float(v.sum()) for v in (scan.sinogram, scan.mask, scan.factors, scan.background)]

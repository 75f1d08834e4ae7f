"""The record that registers a method, and what its trainer is given."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sinobench.contract.dataset import Dataset
from sinobench.scanners.scenario import Scenario

Function = Callable[..., Any] | str
"""A function, or its "module:name", which is imported only when it is needed."""


def resolve(function: Function) -> Callable[..., Any]:
    return pkgutil.resolve_name(function) if isinstance(function, str) else function


@dataclass(frozen=True)
class Method:
    """A way to turn a `Scan` into a `Sinogram` or an `Image`.

    Attributes:
        name: What `--method` selects.
        function: Called as `function(scan, **options)`, or as `function(scan, model, **options)`
            if there is a loader. Its keyword parameters are the method's options.
        version: Recorded with each result.
        summary: One line for lists and tables.
        citation: The paper to cite.
        training_data: What it was trained or tuned on.
        weights: The files or folders that it reads. A change to them makes results stale.
            An option named `weights` takes their place.
        loader: Called once, outside the timing, as `loader(device, **options)`; returns the
            model. Its keyword parameters are options too.
        trainer: Called by `sinobench train` with a `Training`.
        context: Whether it looks at neighbouring slices, and so needs all of a study's at once.
        baseline: Whether tables show every method's gain over this one.
        volumetric: Whether it takes data with tilts and time bins, of shape (slices, tilts, time
            bins, views, bins). Otherwise such data are rebinned to 2D sinograms for it.
        reach: With `context`, how many slices on either side of a scored one it needs, if not all.
            It may be a function of the scenario. A scan may then be several slabs, which
            `positions_mm` tells apart.
    """

    name: str
    function: Function
    version: str = "1"
    summary: str = ""
    citation: str = ""
    training_data: str = ""
    weights: Sequence[Path] = ()
    loader: Function | None = None
    trainer: Function | None = None
    context: bool = False
    baseline: bool = False
    volumetric: bool = False
    reach: int | Callable[[Scenario], int] | None = None


@dataclass(frozen=True)
class Training:
    """A request to train, as given to `sinobench train`. The recipe fills what is None or empty."""

    data: Dataset
    out: Path
    recipe: str | None = None
    scenarios: Sequence[Scenario] = ()
    steps: int | None = None
    epochs: float | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    minutes: float | None = None
    seed: int = 0
    device: str = "auto"
    options: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", self.data.for_training())

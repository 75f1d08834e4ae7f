"""What the user asked for. `run`, `compare` and `sweep` all go from here to a plan and its runs."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property
from inspect import Parameter, signature
from os import PathLike
from pathlib import Path
from typing import Any

from sinobench.analysis.comparison import Comparison, compare_runs
from sinobench.contract.dataset import SPLITS, Dataset
from sinobench.errors import InputError, one_of
from sinobench.plugin.registry import Files, Methods, Registry, Scenarios
from sinobench.report.terminal import progress_bar
from sinobench.runs.image_folder import ImageFolder
from sinobench.runs.plan import Plan, with_baselines_and_references
from sinobench.runs.records import LESION_METRICS, Run, Sampling, whole_number
from sinobench.runs.runner import execute
from sinobench.runs.store import Store
from sinobench.runs.task import Failure

OVER_DRAWS = ("image_bias", "image_spread")


@dataclass(frozen=True)
class Request:
    """The arguments of `sinobench.run`, which documents them."""

    method: Methods
    scenario: Scenarios | None = None
    data: str | Path | Dataset = "phantoms"
    baselines: bool = False
    _: KW_ONLY
    split: str = "test"
    patients: int | None = None
    slices: int | None = None
    draws: int = 1
    seed: int = 0
    lesion_response: bool = False
    device: str = "auto"
    plugin: Files = ()
    out: str | Path | None = "results"
    workers: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        whole_number("seed", self.seed, 0)
        for name in ("patients", "workers"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, whole_number(name, value, 1))
        for name in ("baselines", "lesion_response"):
            if not isinstance(value := getattr(self, name), Hashable) or value not in (True, False):
                raise InputError(f"{name} must be True or False, not {value!r:.40}")
        one_of("split", self.split, SPLITS)
        if not isinstance(self.out, str | PathLike | None):
            raise InputError(f"out must be a folder or None, not {self.out!r:.40}")
        if not isinstance(self.scheduler, str | None):
            raise InputError(f"scheduler must be an address, not {self.scheduler!r:.40}")

    @cached_property
    def registry(self) -> Registry:
        return Registry(self.plugin)

    @cached_property
    def dataset(self) -> Dataset:
        return self.registry.dataset(self.data)

    @property
    def data_path(self) -> Path | None:
        """The file or folder of the data, or None if they were given by name or as an object."""
        if isinstance(self.data, str | Path) and self.data not in self.registry.datasets:
            return Path(self.data).expanduser().resolve()
        return None

    def plan(self, scenarios: Scenarios = (), metrics: Collection[str] = ()) -> Plan:
        """Resolve and check the names. Lesions are inserted if any of the `metrics` needs them.

        `scenarios` replace the request's. With neither, use the data's own scenario, or gap60.
        """
        registry = self.registry
        choices = registry.methods_named(self.method)
        names = {one_of("metric", name, registry.metrics) for name in metrics}
        insert_lesions = not names.isdisjoint(LESION_METRICS)
        if (spread := names.intersection(OVER_DRAWS)) and self.draws == 1:
            raise InputError(f"{min(spread)} is measured over draws, so it needs --draws 2 or more")
        asked = (self.dataset.scenario or "gap60") if self.scenario is None else self.scenario
        return Plan(
            registry,
            with_baselines_and_references(choices, registry) if self.baselines else choices,
            registry.scenarios_named(scenarios or asked),
            self.dataset,
            self.split,
            self.patients,
            Sampling(self.slices, self.draws, self.seed, self.lesion_response or insert_lesions),
        )

    def execute(
        self,
        plan: Plan,
        only: Collection[tuple[str, str]] | None = None,
        images: ImageFolder | None = None,
    ) -> tuple[list[Run], list[Failure]]:
        """Score the plan behind a progress bar, as `runner.execute` does."""
        store, device = None if self.out is None else Store(self.out), str(self.device)
        with progress_bar("Scoring", 1) as bar:
            return execute(
                plan, store, device, bar.update, self.workers, self.scheduler, only, images=images
            )

    def compare(self, metric: str) -> tuple[list[Comparison], list[Failure]]:
        """Score two methods. Return each scenario's comparison in `metric`, and all errors."""
        plan = self.plan(metrics=[metric])
        specs = [choice.spec for choice in plan.choices]
        if len(specs) != 2 or specs[0] == specs[1]:
            raise InputError(f"the methods are {', '.join(specs)}; compare two different ones")
        runs, errors = self.execute(plan)
        comparisons, refusals = compare_runs(runs, self.registry.metrics[metric])
        return comparisons, [*errors, *refusals]


KEYWORDS = {field.name: field.type for field in fields(Request) if field.kw_only}


def with_keywords[Function: Callable[..., Any]](
    types: Mapping[str, Any] = KEYWORDS,
) -> Callable[[Function], Function]:
    """Show these fields of `Request` in place of a function's `**keywords`, to help() and Typer."""

    def decorate(function: Any) -> Any:
        *own, _ = signature(function).parameters.values()
        shared = [
            Parameter(name, Parameter.KEYWORD_ONLY, default=getattr(Request, name), annotation=kind)
            for name, kind in types.items()
        ]
        function.__signature__ = signature(function).replace(parameters=[*own, *shared])
        return function

    return decorate


def raise_first(errors: Sequence[Exception]) -> None:
    """Raise the first error, if any, with the others as its notes."""
    if errors:
        for other in errors[1:]:
            errors[0].add_note(f"Also: {other}")
        raise errors[0]

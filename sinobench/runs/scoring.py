"""Scoring tasks, in this process or in a worker."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from math import inf
from statistics import fmean

import torch

from sinobench.acquisition.simulation import Simulation
from sinobench.acquisition.subject import Subject
from sinobench.contract.dataset import Dataset
from sinobench.contract.method import resolve
from sinobench.contract.metric import Metric, Outcome
from sinobench.contract.volume import Volume
from sinobench.errors import InputError, MethodError, Unsupported, describe
from sinobench.metrics.draws import Moments
from sinobench.plugin.apply import Reconstruction, batch_size_on, check_one_track
from sinobench.plugin.choice import Choice
from sinobench.runs.draw import Draw
from sinobench.runs.environment import environment
from sinobench.runs.image_folder import RunFiles
from sinobench.runs.plan import UNREADABLE, Plan
from sinobench.runs.records import Result
from sinobench.runs.saving import StudyWriter
from sinobench.runs.task import Failure, StudyError, Task, TaskResult
from sinobench.scanners.scenario import Scenario

SLAB_VOXELS = 2**24  # the most in a slab, unless one batch or one lesion is longer


def load_subject(
    data: Dataset,
    study: str,
    scenario: Scenario,
    slices: int | None,
    device: torch.device,
    check: Callable[[Volume], None] = lambda volume: None,
) -> Subject:
    """Load a study, let `check` refuse it, and put it on the scenario's grid."""
    try:
        check(volume := data.load(study, scenario.grid))
        return Subject.prepare(study, volume, scenario.grid, slices, device)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{data.name} cannot load {study}: {describe(error)}") from error


def score(
    plan: Plan,
    subject: Subject,
    scenario: Scenario,
    choices: Sequence[Choice],
    on_draw: Callable[[Choice], None] = lambda choice: None,
    fingerprint: str | None = None,
    files: Mapping[str, RunFiles] | None = None,
) -> Iterator[tuple[Choice, Result | Failure]]:
    """Yield each method's result or error as soon as it is known. All share each acquisition.

    With `files`, each method's images are saved too. The study is then not split into slabs.
    """
    fingerprint = fingerprint or plan.studies[subject.study]
    whole, save = [slice(0, len(subject.scored))], StudyWriter(subject, files or {}).write
    slabs = whole if files else _slab_ranges(plan, subject, scenario)
    groups = defaultdict(list)
    for choice in choices:
        groups[len(slabs) > 1 and choice.reach(scenario) < inf].append(choice)
    for in_slabs, group in groups.items():
        pending = {choice: _Scores(plan.sampling.draws) for choice in group}
        for draw, shares in _draws(plan, subject, scenario, slabs if in_slabs else whole):
            on_start = partial(_announce, on_draw, group, shares)
            last = shares[1] == 1 and draw.number == plan.sampling.draws - 1
            for choice, error in _score_draw(plan, draw, pending, on_start, save):
                if error:
                    del pending[choice]
                    yield choice, error
                elif last or pending[choice].unsupported:
                    yield choice, pending.pop(choice).result(subject, fingerprint, draw.simulation)


def _slab_ranges(plan: Plan, subject: Subject, scenario: Scenario) -> list[slice]:
    """Split a large 2D study into slabs that are simulated, reconstructed and scored in turn.

    A slab is a whole number of batches, so methods are called just as they would be without slabs.
    """
    batch = batch_size_on(subject.device)
    size = batch * max(1, SLAB_VOXELS // (batch * scenario.geometry.pixels**2))
    if (
        len(subject.scored) <= size
        or scenario.length_mm
        or plan.sampling.lesion_response
        or any(metric.needs_whole(subject) for metric in plan.registry.metrics.values())
    ):
        return [slice(0, len(subject.scored))]
    return subject.slab_ranges(size)


def _draws(
    plan: Plan, subject: Subject, scenario: Scenario, slabs: Sequence[slice]
) -> Iterator[tuple[Draw, tuple[float, float]]]:
    """Yield each draw of each slab, with the slab's start and end as shares of the study."""
    sampling, slices = plan.sampling, len(subject.scored)
    for slab in slabs:
        simulation = Simulation(subject.slab(slab), scenario, sampling.seed, sampling.draws)
        for number in range(sampling.draws):
            yield Draw(simulation, number), (slab.start / slices, slab.stop / slices)


def _announce(
    on_draw: Callable[[Choice], None],
    choices: list[Choice],
    shares: tuple[float, float],
    choice: Choice,
) -> None:
    """Report each method's draw in one slab only, chosen so that progress advances evenly."""
    if shares[0] <= choices.index(choice) / len(choices) < shares[1]:
        on_draw(choice)


def _score_draw(
    plan: Plan,
    draw: Draw,
    pending: dict[Choice, _Scores],
    on_start: Callable[[Choice], None],
    save: Callable[[str, int, torch.Tensor], None],
) -> Iterator[tuple[Choice, Failure | None]]:
    """Add a draw to each pending method's scores. Yield the method, and its error if it failed."""
    for choice, made in draw.reconstruct(list(pending), on_start):
        try:
            if isinstance(made, Exception):
                raise made
            outcome = draw.outcome(choice, *made, plan.sampling.lesion_response)
            pending[choice].add(draw.number, made[0], outcome, plan.registry.metrics.values())
            save(choice.spec, draw.number, outcome.image)
            del made, outcome  # freed before the next method runs
        except Unsupported as reason:
            pending[choice] = _Scores(0, unsupported=str(reason) or "no reason given")
        except (InputError, MethodError) as error:
            yield choice, error
            continue
        yield choice, None


class Scorer:
    """Scores a plan's tasks on one device, keeping the last subject in memory."""

    def __init__(self, plan: Plan, device: torch.device) -> None:
        self.plan, self.device = plan, device
        self._subject: Subject | None = None

    def __call__(
        self, task: Task, on_draw: Callable[[Choice], None] = lambda choice: None
    ) -> Iterator[TaskResult]:
        """Yield a result or an error for each of the task's methods."""
        scenario = self.plan.scenario(task.scenario)
        due = [self.plan.choice(spec) for spec in task.identities]
        try:
            subject = self._load(task, scenario)
            results = score(
                self.plan, subject, scenario, list(due), on_draw, task.fingerprint, task.files
            )
            for choice, result in results:
                due.remove(choice)
                if isinstance(result, Result):
                    yield TaskResult(task, choice.spec, result)
                else:
                    yield task.failed(choice.spec, result)
        except (InputError, MemoryError, torch.OutOfMemoryError) as error:
            place = "" if isinstance(error, StudyError) else f"cannot simulate {task}: "
            failure = StudyError(place + describe(error))
            yield from (TaskResult(task, choice.spec, failure) for choice in due)

    def _load(self, task: Task, scenario: Scenario) -> Subject:
        plan, slices, subject = self.plan, self.plan.sampling.slices, self._subject
        if subject and (subject.study, subject.geometry) == (task.study, scenario.grid):
            return subject
        subject = self._subject = None  # freed before the next is loaded

        def check(volume: Volume) -> None:
            fingerprint = plan.fingerprint(task.study, volume)
            if fingerprint == UNREADABLE:
                raise InputError(f"{plan.data.name} fails to give the fingerprint of {task.study}")
            if fingerprint != task.fingerprint:
                raise InputError(f"the data of {task.study} differ from those at the run's start")

        try:
            self._subject = load_subject(
                plan.data, task.study, scenario, slices, self.device, check
            )
        except InputError as error:
            raise StudyError(str(error)) from error
        return self._subject


@dataclass
class _Scores:
    """One method's scores on one study. `values` holds those of all slabs, by metric and draw."""

    draws: int
    values: dict[str, list[list[float]]] = field(default_factory=dict)
    seconds: float = 0.0
    clipped: int = 0
    track: str | None = None
    unsupported: str | None = None
    moments: Moments = field(default_factory=Moments)

    def add(
        self, draw: int, made: Reconstruction, outcome: Outcome, metrics: Iterable[Metric]
    ) -> None:
        check_one_track({self.track or made.track, made.track})
        if self.draws > 1:
            self.moments.add(outcome)
            if draw == self.draws - 1:  # the next slab starts afresh
                outcome, self.moments = replace(outcome, moments=self.moments), Moments()
        for metric in metrics:
            by_draw = self.values.setdefault(metric.name, [[] for _ in range(self.draws)])
            by_draw[draw] += _evaluate(metric, outcome).flatten().tolist()
        self.seconds += made.seconds / self.draws
        self.clipped += made.clipped
        self.track = made.track

    def result(self, subject: Subject, fingerprint: str, simulation: Simulation) -> Result:
        means = {name: [fmean(v) for v in draws if v] for name, draws in self.values.items()}
        return Result(
            study=subject.study,
            fingerprint=fingerprint,
            slices=len(subject.scored),
            seconds=self.seconds,
            metrics={name: fmean(values) for name, values in means.items() if values},
            track=self.track,
            unsupported=self.unsupported,
            scored=subject.scored.tolist(),
            slice_psnr=[[round(v, 2) for v in draw] for draw in self.values.get("psnr", [])],
            clipped_bins=self.clipped,
            environment=environment(subject.device),
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            calibration=simulation.recorded.calibration if simulation.recorded else None,
        )


def _evaluate(metric: Metric, outcome: Outcome) -> torch.Tensor:
    try:
        with redirect_stdout(sys.stderr):
            returned = resolve(metric.function)(outcome)
        returned = returned.cpu() if isinstance(returned, torch.Tensor) else returned
        values = torch.as_tensor([] if returned is None else returned, dtype=torch.float64)
    except Unsupported, MethodError:  # from the method, which the metric ran again
        raise
    except (Exception, SystemExit) as error:
        raise MethodError(f"the metric {metric.name} failed: {describe(error)}") from error
    if not values.isfinite().all():
        raise MethodError(f"the metric {metric.name} is not finite")
    return values

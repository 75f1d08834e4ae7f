"""Executing a plan: reuse stored results, compute the rest, and store each one at once."""

from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product, takewhile

from sinobench.errors import InputError, MethodError
from sinobench.plugin.choice import Choice
from sinobench.runs.image_folder import ImageFolder, RunFiles
from sinobench.runs.plan import Plan
from sinobench.runs.records import Result, Run
from sinobench.runs.store import Store
from sinobench.runs.task import Failure, StudyError, Task, TaskResult
from sinobench.scanners.scenario import Scenario

MAX_STUDY_ERRORS = 5

Progress = Callable[[float, str], None]
"""Called with the fraction of the work that is done, and a note on the current step."""


def execute(
    plan: Plan,
    store: Store | None,
    device: str = "auto",
    progress: Progress = lambda *_: None,
    workers: int | None = None,
    scheduler: str | None = None,
    only: Collection[tuple[str, str]] | None = None,
    stop: Callable[[], bool] = lambda: False,
    images: ImageFolder | None = None,
) -> tuple[list[Run], list[Failure]]:
    """Score a plan here, on `workers` or at `scheduler`. Return all its runs, and the errors.

    A failing method is dropped from its scenario, and an unreadable study is skipped.
    Only this process writes to the store. `only` has the pairs of a scenario's name and a method's
    spec to score; by default, all. Once `stop()` is true, no further task begins. With `images`, a
    stored result counts only if its images are in that folder, and workers write them there.
    """
    check_workers(workers, scheduler)
    if scheduler is None and device not in ("auto", "cpu"):
        from sinobench.tomography.products import resolve_device

        resolve_device(device)

    queue = TaskQueue(plan, store, progress, only, images)
    if not stop() and (tasks := len(list(queue.tasks()))):
        due = takewhile(lambda _: not stop(), queue.tasks())
        if workers is None and scheduler is None:
            results = _in_this_process(queue, due, device)
        else:
            from sinobench.runs.cluster import on_cluster

            progress(0, "waiting for workers")
            results = on_cluster(plan, due, device, scheduler, min(workers or 1, tasks))
        with closing(results):
            for task, spec, result in results:
                queue.record(task, spec, result)
    return [state.run for state in queue.states.values()], queue.errors()


def check_workers(workers: int | None, scheduler: str | None) -> None:
    if workers is not None and scheduler is not None:
        raise InputError("give either workers or a scheduler, not both")


@dataclass
class _RunState:
    """A run, the store that keeps its results, if any, and the error that stopped it, if any."""

    run: Run
    store: Store | None
    error: Failure | None = None
    files: dict[str, RunFiles] = field(default_factory=dict)  # for its images, by study


class TaskQueue:
    """Hands out the tasks that a plan still needs, and records their results."""

    def __init__(
        self,
        plan: Plan,
        store: Store | None,
        progress: Progress,
        only: Collection[tuple[str, str]] | None = None,
        images: ImageFolder | None = None,
    ) -> None:
        self.plan, self._progress = plan, progress
        self.states = {
            (name, spec): _open_run(plan, plan.choice(spec), plan.scenario(name), store)
            for name in dict.fromkeys(scenario.name for scenario in plan.scenarios)
            for spec in dict.fromkeys(choice.spec for choice in plan.choices)
            if (only is None or (name, spec) in only)
            and plan.applies(plan.choice(spec), plan.scenario(name))
        }
        if images:
            self._reserve(images)
        for state in self.states.values():
            if state.store:
                state.store.save_study_list(state.run)
        self._skipped: dict[str, StudyError] = {}
        self._draws_begun = self._recorded = 0
        self._total = sum(len(task.identities) for task in self.tasks())

    def tasks(self) -> Iterator[Task]:
        """Yield tasks lazily, leaving out methods that have failed so far.

        They come by grid, then by study, so that each projector and subject is built once.
        """
        scenarios = {scenario.name: scenario.grid for scenario in self.plan.scenarios}
        for grid, study in product(dict.fromkeys(scenarios.values()), self.plan.studies):
            for name in (name for name, geometry in scenarios.items() if geometry == grid):
                active = (s for (n, _), s in self.states.items() if n == name and not s.error)
                if due := {s.run.setup.method: s for s in active if study not in s.run.results}:
                    identities = {spec: s.run.setup.identity for spec, s in due.items()}
                    files = {spec: s.files[study] for spec, s in due.items() if s.files}
                    fingerprint = next(iter(due.values())).run.studies[study]
                    yield Task(study, fingerprint, name, identities, files)

    def record(self, task: Task, spec: str, result: Result | Failure) -> None:
        state = self.states[task.scenario, spec]
        self._recorded += 1
        self._show_progress(task, spec)
        if isinstance(result, Result):
            result = _checked(result, task, state)
        if isinstance(result, Result):
            if state.store:
                state.store.save(state.run.setup, result)
            state.run.results[task.study] = result
            return
        state.run.failures[task.study] = str(result)
        if isinstance(result, StudyError):
            self._skipped.setdefault(task.study, result)
        elif state.error is None:
            state.error = result

    def begin_draw(self, task: Task, choice: Choice) -> None:
        self._show_progress(task, choice.spec)
        self._draws_begun += 1

    def errors(self) -> list[Failure]:
        errors = [state.error for state in self.states.values() if state.error]
        errors += list(self._skipped.values())[:MAX_STUDY_ERRORS]
        if len(self._skipped) > MAX_STUDY_ERRORS:
            errors.append(StudyError(f"in all, {len(self._skipped)} studies could not be scored"))
        return list({str(error): error for error in errors}.values())

    def _reserve(self, images: ImageFolder) -> None:
        """Give each run its files, and set aside the stored results whose images are missing."""
        states = self.states.values()
        for state, files in zip(states, images.reserve([s.run for s in states]), strict=True):
            state.files, results = files, state.run.results
            state.run.results = {s: r for s, r in results.items() if not _lacks_images(r, files)}

    def _show_progress(self, task: Task, spec: str) -> None:
        done = max(self._recorded, self._draws_begun / self.plan.sampling.draws)
        self._progress(done / self._total, f"{spec}, {task}")


def _checked(result: Result, task: Task, state: _RunState) -> Result | Failure:
    """Return a new result, or the reason why it cannot join its run."""
    if _lacks_images(result, state.files):
        return InputError(f"the images of {task} were not saved where the client sees them")
    if len({each.track for each in (result, *state.run.results.values())} - {None}) > 1:
        error = MethodError("returned a Sinogram for some studies and an Image for others")
        return task.failed(state.run.setup.method, error).result
    return result


def _lacks_images(result: Result, files: dict[str, RunFiles]) -> bool:
    return bool(files) and not result.unsupported and not files[result.study].written


def _open_run(plan: Plan, choice: Choice, scenario: Scenario, store: Store | None) -> _RunState:
    """Load stored results and check the method. Raise bad options; record other errors."""
    try:
        run = plan.run_of(choice, scenario)
    except InputError as error:
        if choice.options:
            raise
        # Planning without the weights re-raises the error unless they caused it.
        run = plan.run_of(Choice(choice.spec, replace(choice.method, weights=())), scenario)
        return _RunState(run, None, InputError(f"{choice.spec}: {error}"))

    state = _RunState(run, store if choice.storable else None)
    if state.store:
        state.store.fill(run)
    try:
        if not run.complete:
            choice.check()
    except MethodError as error:
        state.error = MethodError(f"{choice.spec} {error}")
    except InputError as error:
        if choice.options:
            raise
        state.error = error
    return state


def _in_this_process(queue: TaskQueue, tasks: Iterator[Task], device: str) -> Generator[TaskResult]:
    from sinobench.runs.scoring import Scorer
    from sinobench.tomography.products import resolve_device

    scorer = Scorer(queue.plan, resolve_device(device))
    for task in tasks:
        yield from scorer(task, partial(queue.begin_draw, task))

"""A cluster's worker: it rebuilds the plan from its own files, checks it, and scores tasks."""

import os
import pickle
import platform
import threading
import uuid
from collections.abc import Iterator
from contextlib import chdir
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import torch

from sinobench.errors import InputError, describe, require
from sinobench.plugin.registry import Registry
from sinobench.runs.plan import REFERENCE_CHOICES, Plan
from sinobench.runs.scoring import Scorer
from sinobench.runs.task import Task, TaskResult
from sinobench.tomography.products import resolve_device

GPU_INDEX = "SINOBENCH_WORKER_GPU"  # a local worker's GPU, among those that the client sees

_one_at_a_time = threading.Lock()  # threads share the random generators and working folder


@dataclass(frozen=True)
class PackedPlan:
    """A plan as it is sent to workers: registered records by name, and others by value.

    Attributes:
        parts: The plan's fields, pickled. They may refer to the `plugins`, which are loaded first.
        folder: The client's working folder, from which relative paths start.
        threads: For torch and numba, or None to leave the worker as it was started.
        token: Unique to a run, so that a worker reuses nothing from an earlier one.
    """

    plugins: tuple[Path, ...]
    parts: bytes = field(repr=False)
    folder: Path
    device: str
    threads: int | None
    token: uuid.UUID = field(default_factory=uuid.uuid4)

    @classmethod
    def of(cls, plan: Plan, device: str, threads: int | None) -> PackedPlan:
        methods = [choice.spec if choice.storable else choice.method for choice in plan.choices]
        registered = plan.data is plan.registry.datasets.get(plan.data.name)
        data = plan.data.name if registered else plan.data
        parts = methods, list(plan.scenarios), data, (plan.split, plan.patients, plan.sampling)
        try:
            pickled = require("cloudpickle", "cluster").dumps(parts)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise InputError(f"this run cannot be sent to workers: {describe(error)}") from error
        return cls(tuple(plan.registry.files), pickled, Path.cwd(), device, threads)


def score_task(packed: PackedPlan, task: Task) -> list[TaskResult]:
    """Score a task, refusing any method whose identity here differs from the client's."""
    with _one_at_a_time, chdir(packed.folder if packed.folder.is_dir() else os.curdir):
        _select_gpu()
        try:
            scorer = _scorer(packed)
        except InputError as error:
            raise InputError(f"the worker on {platform.node()}: {error}") from None
        results = list(_mismatches(scorer.plan, task))
        refused = {each.spec for each in results}
        if agreed := {spec: each for spec, each in task.identities.items() if spec not in refused}:
            results += scorer(replace(task, identities=agreed))
    for _, _, result in results:
        if isinstance(result, Exception):
            result.__cause__ = None  # a plugin's own exception might not unpickle
    return results


def _select_gpu() -> None:
    """Take this worker's GPU if it sees several, as it does when the main script lists them."""
    if GPU_INDEX in os.environ and torch.cuda.device_count() > 1:
        torch.cuda.set_device(int(os.environ[GPU_INDEX]))


@lru_cache(maxsize=1)
def _scorer(packed: PackedPlan) -> Scorer:
    if packed.threads:
        torch.set_num_threads(packed.threads)
    registry = Registry(packed.plugins, warn=False)  # the client has warned
    methods, scenarios, data, rest = pickle.loads(packed.parts)
    references = {choice.spec: choice for choice in REFERENCE_CHOICES}
    choices = [
        references[each] if isinstance(each, str) and each in references else registry.method(each)
        for each in methods
    ]
    plan = Plan(registry, choices, scenarios, registry.dataset(data), *rest)
    return Scorer(plan, resolve_device(packed.device))


def _mismatches(plan: Plan, task: Task) -> Iterator[TaskResult]:
    scenario = plan.scenario(task.scenario)
    for spec, theirs in task.identities.items():
        choice = plan.choice(spec)
        try:
            ours = plan.identity(choice, scenario)
            if differing := [part for part in theirs if ours.get(part) != theirs[part]]:
                raise InputError(f"it differs from the client in: {', '.join(differing)}")
        except InputError as error:
            yield task.failed(spec, InputError(f"the worker on {platform.node()}: {error}"))

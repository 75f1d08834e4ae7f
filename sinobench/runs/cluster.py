"""Sending tasks to a Dask cluster, either a new local one or an existing one."""

import asyncio
import logging
import math
import os
import signal
import sys
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from multiprocessing import resource_tracker
from typing import Any

import torch

from sinobench.errors import InputError, MethodError, describe, require
from sinobench.runs.plan import Plan
from sinobench.runs.task import Task, TaskResult
from sinobench.runs.worker import GPU_INDEX, PackedPlan, score_task

LOOPBACK = "127.0.0.1"
RESTART_SECONDS = 300.0  # how long a local cluster may be without any worker
THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
LOCAL_SETTINGS = {
    "distributed.worker.multiprocessing-method": "spawn",  # numba's threads are not fork-safe
    "distributed.worker.daemon": False,  # a method may start processes of its own
    "distributed.worker.profile.enabled": False,
    "distributed.worker.http.routes": [],
    "distributed.scheduler.http.routes": [],
    "distributed.scheduler.allowed-failures": 1,
    "distributed.deploy.lost-worker-timeout": "1000d",  # wait for a restarting worker
    "distributed.scheduler.worker-ttl": None,  # a long call may hold the GIL
}


def on_cluster(
    plan: Plan, tasks: Iterator[Task], device: str, scheduler: str | None, workers: int
) -> Generator[TaskResult]:
    """Yield results as they come, from the cluster at `scheduler` or from local `workers`."""
    require("distributed", "cluster")
    local = scheduler is None
    gpus = gpus_for(device)[:workers] if local else []
    threads = max(1, torch.get_num_threads() // (len(gpus) or workers))
    device = device.partition(":")[0] if gpus else device
    packed = PackedPlan.of(plan, device, threads if local else None)
    with connected(scheduler, gpus or [{}] * workers, threads) as client:
        yield from _submit_tasks(client, packed, tasks, RESTART_SECONDS if local else math.inf)


@contextmanager
def connected(
    scheduler: str | None, environments: list[dict[str, str]], threads: int
) -> Iterator[Any]:
    """Yield a client of the cluster at `scheduler`, or else of a new `local_cluster`."""
    distributed = require("distributed", "cluster")
    with ExitStack() as stack:
        stack.enter_context(distributed.utils.silence_logging_cmgr(logging.CRITICAL))
        if scheduler is None:
            scheduler = stack.enter_context(local_cluster(environments, threads))
        try:
            client = stack.enter_context(distributed.Client(scheduler, set_as_default=False))
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler at '{scheduler}': {describe(error)}") from error
        try:
            yield client
        except InputError:
            raise
        except Exception as error:
            cause = describe(error) if client.status == "running" else "its scheduler has gone"
            raise MethodError(f"the cluster failed: {cause}") from error


def gpus_for(device: str) -> list[dict[str, str]]:
    """For each GPU that a device name allows, list the variables that give it to a worker."""
    if not (device.startswith(("auto", "cuda")) and torch.cuda.is_available()):
        return []
    count = torch.cuda.device_count()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else list(map(str, range(count)))
    _, _, index = device.partition(":")
    indices = [int(index)] if index else range(count)
    return [{"CUDA_VISIBLE_DEVICES": names[i].strip(), GPU_INDEX: str(i)} for i in indices]


@contextmanager
def local_cluster(environments: list[dict[str, str]], threads: int) -> Iterator[str]:
    """Start a cluster with one worker for each set of variables, and yield its address."""
    import dask
    from distributed import Scheduler, SpecCluster

    limits = dict.fromkeys(THREAD_LIMITS, str(threads))
    private = {"host": LOOPBACK, "dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
    worker = {**private, "nthreads": 1, "memory_limit": 0, "silence_logs": logging.CRITICAL}
    # Replace Dask's default variables: its MALLOC_TRIM_THRESHOLD_ slows neural networks down.
    settings = LOCAL_SETTINGS | {"distributed.nanny.pre-spawn-environ": limits}
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(settings))
        stack.callback(_restore_environment, os.environ.copy())
        scheduler = {"cls": Scheduler, "options": {**private, "port": 0}}
        nanny = _nanny_class()
        nannies = {
            index: {"cls": nanny, "options": {**worker, "env": limits, "variables": environment}}
            for index, environment in enumerate(environments)
        }
        try:
            with _sigint_blocked():
                cluster = SpecCluster(nannies, scheduler, silence_logs=logging.CRITICAL)
                stack.enter_context(cluster)
        except RuntimeError as error:
            raise InputError(
                "the workers did not start. Each imports the main script, so a script must "
                'call sinobench.run under `if __name__ == "__main__":`'
            ) from error
        yield cluster.scheduler_address


def _nanny_class() -> type:
    """Make a nanny whose worker has its `variables` before it imports the main script.

    Dask sets a worker's own variables after that, when the script may have started CUDA.
    """
    from distributed import Nanny

    spawning = asyncio.Lock()  # a worker inherits them from this process, so one starts at a time

    class NannyWithVariables(Nanny):
        def __init__(self, *arguments: Any, variables: dict[str, str], **options: Any) -> None:
            super().__init__(*arguments, **options)
            self.pre_spawn_env = self.pre_spawn_env | variables

        async def instantiate(self) -> Any:
            async with spawning:
                before, starting = self.pid, asyncio.ensure_future(super().instantiate())
                while self.pid in (None, before) and not starting.done():
                    await asyncio.sleep(0.01)
            return await starting

    return NannyWithVariables


def _submit_tasks(
    client: Any, packed: PackedPlan, tasks: Iterator[Task], timeout_s: float
) -> Iterator[TaskResult]:
    """Submit one task for each worker at a time, so that later tasks omit failed methods."""
    from distributed import KilledWorker, wait

    running: dict[Any, Task] = {}
    retries: deque[Task] = deque()
    last_seen = time.monotonic()
    while True:
        if workers := len(client.nthreads()):
            last_seen = time.monotonic()
        elif time.monotonic() - last_seen > timeout_s:
            raise MethodError("its workers died and did not start again")
        room = max(1, workers) - len(running)
        while room > 0 and (task := retries.popleft() if retries else next(tasks, None)):
            running[client.submit(score_task, packed, task, pure=False)] = task
            room -= 1
        if not running:
            return
        with client.as_current(), suppress(TimeoutError):  # more workers may have joined
            wait(list(running), timeout=1, return_when="FIRST_COMPLETED")
        for future in [future for future in running if future.done()]:
            task = running.pop(future)
            try:
                yield from future.result()
            except KilledWorker:
                if len(identities := task.identities) > 1:  # retry each method alone
                    retries += (replace(task, identities={s: i}) for s, i in identities.items())
                else:
                    cause = MethodError("its worker died, again and again; is memory short?")
                    yield task.failed(next(iter(identities)), cause)


@contextmanager
def _sigint_blocked() -> Iterator[None]:
    """Hide Ctrl-C from threads and processes started in this block; the client stops them."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # starting it later would unblock the signal
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _restore_environment(before: dict[str, str]) -> None:
    """Undo the workers' variables, which Dask sets in this process too."""
    for name in os.environ.keys() - before.keys():
        del os.environ[name]
    os.environ.update(before)

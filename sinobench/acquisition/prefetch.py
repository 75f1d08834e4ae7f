"""Loading studies in other processes, so that training on a GPU need not wait for them."""

import signal
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from itertools import islice

from loky import ProcessPoolExecutor

from sinobench.contract.dataset import Dataset
from sinobench.contract.volume import Volume
from sinobench.tomography.geometry import Geometry

Key = tuple[str, Geometry]
"""A study, and the grid that it is wanted on."""


class Prefetcher:
    """Keeps `workers` processes, each started by `setup`, loading the studies that come next."""

    def __init__(self, data: Dataset, workers: int, setup: Callable[[], object]) -> None:
        self.data, self.ahead = data, 2 * workers
        self._pool = ProcessPoolExecutor(
            workers, initializer=_start, initargs=(setup,), env={"OMP_NUM_THREADS": "1"}
        )
        self._pending: dict[Key, Future[Volume]] = {}

    def load(self, key: Key, upcoming: Iterable[Key]) -> Volume:
        """Return one study. `upcoming` lists later ones in order, each once."""
        self._pending = {
            each: self._pending.get(each) or self._pool.submit(self.data.load, *each)
            for each in dict.fromkeys([key, *islice(upcoming, self.ahead)])
        }
        return self._pending.pop(key).result()


def _start(setup: Callable[[], object]) -> None:
    """Leave Ctrl-C and SIGTERM to the trainer, which still needs this step's studies to save."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    setup()

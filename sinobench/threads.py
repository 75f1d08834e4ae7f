"""Keeping OpenMP's threads from spinning on cores that other programs need.

On Linux, torch and numba share GNU OpenMP. By default a thread that waits for the others spins for
milliseconds, which keeps them off its core, and MLEM waits thousands of times a second.
"""

import ctypes
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

SPINS = 3000  # long enough that threads on an idle machine seldom sleep
CHECK_SECONDS = 0.1
BUSY_SHARE = 0.25  # of the time, spent by this process's threads in the queue for a core
THROTTLE_SECONDS = 2.0


class Throttle:
    """Makes waiting threads sleep almost at once, for a while, whenever the cores are contended.

    GNU OpenMP reads its settings only as it loads, perhaps long before sinobench. But it hardly
    spins while it has more threads than CPUs, so a team of sleeping threads throttles it.
    """

    def __init__(self) -> None:
        self.enabled = False
        self.checked, self.due, self.queued = time.monotonic(), 0.0, 0.0

    def check(self) -> None:
        """Throttle if the threads have had to queue since the last check. Call it often."""
        if not self.enabled or (now := time.monotonic()) < self.due:
            return
        queued = _seconds_queued()
        busy = queued - self.queued > BUSY_SHARE * (now - self.checked)
        # Waking a thread counts as queueing, so ignore the first reading after throttling.
        if busy and now - self.checked < THROTTLE_SECONDS:
            threading.Thread(target=_hold_spare_team, name="sinobench-spare", daemon=True).start()
            self.due = now + THROTTLE_SECONDS
        else:
            self.due = now + CHECK_SECONDS
        self.checked, self.queued = now, queued


throttle = Throttle()


def limit_spinning() -> None:
    """Shorten OpenMP's spinning, unless the user has chosen how its threads wait."""
    if sys.platform == "linux" and not os.environ.keys() & {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT"}:
        os.environ["GOMP_SPINCOUNT"] = str(SPINS)
        throttle.enabled = True


def _seconds_queued() -> float:
    """Add up how long this process's threads have been ready to run without a core."""
    nanoseconds = 0
    for path in Path("/proc/self/task").glob("*/schedstat"):
        with suppress(OSError):  # the thread has ended
            nanoseconds += int(path.read_bytes().split()[1])
    return nanoseconds / 1e9


def _hold_spare_team() -> None:
    """Start more OpenMP threads than there are CPUs. They sleep, and end when this thread does."""
    openmp = ctypes.CDLL(None)  # torch's copy is global, so numba calls it in place of its own
    if hasattr(openmp, "GOMP_parallel"):
        openmp.GOMP_parallel(openmp.omp_get_thread_num, None, (os.cpu_count() or 1) + 1, 0)
        time.sleep(THROTTLE_SECONDS)

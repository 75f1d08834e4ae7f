"""Whether a method keeps its gain on patients that did not exist when it was written.

The drop is the mean gain over a baseline on the n test patients, less that on m fresh ones. Both
come from one generator, so an honest method's drop has mean zero and the standard error

    s sqrt(1 / n + 1 / m),

where s is the standard deviation of the fresh gains. The test patients' own is not used: a
method could inflate it by memorising only some of them.
"""

from collections.abc import Sequence
from statistics import fmean, stdev

STAGES = (4, 8, 24, 48, 72)
"""The numbers of fresh patients at which to test. A method can fail only at the last."""
NEGLIGIBLE_DB = 0.5
PASS_ERRORS, FAIL_ERRORS = 1.0, 5.0  # in standard errors


def keeps_gain(test: Sequence[float], fresh: Sequence[float]) -> bool | None:
    """Test each patient's gain in dB. Return None if more fresh patients are needed."""
    if len(fresh) not in STAGES:
        return None
    drop = fmean(test) - fmean(fresh)
    error = stdev(fresh) * (1 / len(test) + 1 / len(fresh)) ** 0.5
    if len(fresh) == STAGES[-1]:
        return drop <= max(NEGLIGIBLE_DB, FAIL_ERRORS * error)
    return True if drop <= max(NEGLIGIBLE_DB, PASS_ERRORS * error) else None

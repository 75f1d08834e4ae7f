"""Whether two computations of one study agree.

Devices and processors round differently, so scores need agree only to 0.05 dB. That is 0.6 % of
an error's amplitude, which sets the tolerance of the other metrics.
"""

from collections.abc import Mapping

from sinobench.contract.metric import Metric
from sinobench.runs.records import Result, Setup

TOLERANCE_DB = 0.05
RELATIVE = 10 ** (TOLERANCE_DB / 20) - 1
NEAR_ZERO = {"%": 100 * RELATIVE, "": 1e-3}  # by unit
COUNTS_PER_SLICE = ("hot_spots", "fallbacks")


def disagreement(
    claimed: Result, found: Result, setup: Setup, metrics: Mapping[str, Metric]
) -> str | None:
    """Describe the first difference that rounding cannot explain, or return None."""
    if found.unsupported and not claimed.unsupported:
        return f"the method declines it: {found.unsupported}"
    if claimed.unsupported and not found.unsupported:
        return "it is given as unsupported, but is not"
    for fact in ("slices", "track"):
        if getattr(claimed, fact) != getattr(found, fact):
            return f"{fact} is given as {getattr(claimed, fact)}, but is {getattr(found, fact)}"
    for name, metric in metrics.items():
        given, value = claimed.metrics.get(name), found.metrics.get(name)
        if name not in setup.identity["metrics"] or given is value is None:
            continue
        if given is None or value is None:
            return f"{name} is {'missing' if given is None else 'given, but does not apply'}"
        if abs(given - value) > tolerance(metric, value, found.slices * setup.sampling.draws):
            return f"{name} is given as {given:.5g}, but is {value:.5g}"
    return None


def tolerance(metric: Metric, value: float, slices: int) -> float:
    """Return how far a mean over `slices` may differ. A counted metric may be off by one."""
    if metric.unit == "dB":
        return TOLERANCE_DB
    if metric.name in COUNTS_PER_SLICE:
        return 1.01 / slices + RELATIVE * value
    return max(RELATIVE * abs(value), NEAR_ZERO.get(metric.unit, NEAR_ZERO[""]))

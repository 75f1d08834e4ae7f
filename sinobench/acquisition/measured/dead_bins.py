"""Reading correction factors, in which each tool marks dead bins in a way of its own.

The functions here look at a sample of a file, and return a function that converts any part of it.
Its results are NaN in dead bins.
"""

from collections.abc import Callable

import numpy as np

from sinobench.errors import InputError

Converter = Callable[[np.ndarray], np.ndarray]

MARKER = 1e15  # no real factor is so large or so small. STIR marks dead bins with 1e20
SPREAD = 1e3  # how many times larger or smaller than the typical factor a live one may be
SLACK = 1e-3  # how far rounding may move a factor from 1


def efficiency_from(sample: np.ndarray) -> Converter:
    """Convert normalisation factors, which are 1 / efficiency."""
    live = _live_factors(sample)
    return lambda values: 1 / live(values)


def survival_from(sample: np.ndarray) -> Converter:
    """Convert survival probabilities, or attenuation correction factors."""
    live = _live_factors(sample, spread=1e5)  # behind a large patient, few pairs survive
    least, most = np.nanmin(live(sample)), np.nanmax(live(sample))
    inverse = most > 1 + SLACK or least >= 1 - SLACK

    def convert(values: np.ndarray) -> np.ndarray:
        survival = 1 / live(values) if inverse else live(values)
        # Lines that miss the body are 1, unless the stack wrongly holds line integrals.
        if (survival > 1 + SLACK).any() or (most < 1 - SLACK and (values == 0).any()):
            raise InputError(
                f"its values, {np.nanmin(values):.3g} to {np.nanmax(values):.3g}, are neither "
                "survival probabilities (above 0, up to 1) nor correction factors (1 or more)"
            )
        return survival

    return convert


def background_from(sample: np.ndarray) -> Converter:
    """Convert expected counts, which a marker in the normalisation may have been multiplied by."""
    return lambda values: np.where(abs(values) < MARKER, values, np.nan).astype(np.float32)


def live_sensitivity(factors: np.ndarray) -> np.ndarray:
    """Return where factors of any scale are not zero, NaN, or the reciprocal of a marker."""
    finite = np.isfinite(factors)
    return finite & (factors > factors.max(where=finite, initial=0) * 1e-12)


def _live_factors(sample: np.ndarray, spread: float = SPREAD) -> Converter:
    """Mark factors far from the median as dead. It is of distinct values, as markers are many."""
    distinct = np.unique(sample[(sample > 1 / MARKER) & (sample < MARKER)]).astype(float)
    if not len(distinct):
        raise InputError("it marks every bin as dead")
    middle = distinct[[(len(distinct) - 1) // 2, len(distinct) // 2]]
    typical = middle[abs(np.log(middle)).argmin()]
    low, high = typical / spread, typical * spread
    return lambda values: np.where((values > low) & (values < high), values, np.nan).astype("f4")


CONVERTERS: dict[str, Callable[[np.ndarray], Converter]] = {
    "attenuation": survival_from,
    "normalisation": efficiency_from,
    "background": background_from,
}

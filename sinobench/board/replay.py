"""Whether a method keeps its gain when the noise comes from a seed that it cannot know.

An entry's seed is published, so a method could replay the noise and subtract it. To an honest
method that seed is like any other, so some random seed soon gives about the same mean gain over
the patients. A method fails only if the entered gain lies a margin above those of all the seeds.

The test takes no standard deviation: the seed also places the gap, so gains are far from
Gaussian, and a method could widen their spread by doing badly on purpose. It cannot raise their
maximum in that way.
"""

from collections.abc import Sequence
from math import ceil

from sinobench.board.fresh import NEGLIGIBLE_DB

ONE_PATIENT_DB, ONE_PATIENT_SEEDS = 1.0, 96  # both fall with the square root of the patients
LEAST_SEEDS = 16
LESION_SEEDS = 12


def survives_new_seeds(entered: float, gains: Sequence[float], patients: int) -> bool | None:
    """Compare the entered gain with those of random seeds. Return None if more are needed.

    Each gain is in dB, and is a mean over all the `patients`. More patients steady that mean, so
    they need a smaller margin and fewer seeds.
    """
    margin = NEGLIGIBLE_DB + ONE_PATIENT_DB / patients**0.5
    if max(gains) >= entered - margin:
        return True
    return None if len(gains) < max(LEAST_SEEDS, ceil(ONE_PATIENT_SEEDS / patients**0.5)) else False


def keeps_lesion_score(metric: str, entered: float, found: float, patients: int) -> bool:
    """Whether a mean score with a random seed is about as good as the entered one."""
    share = 0.05 + 0.25 / patients**0.5
    if metric == "detectability":
        return found >= entered - share * max(entered, 2)
    return abs(found - 1) <= abs(entered - 1) + share
